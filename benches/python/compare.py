"""Times `sandal_db` beside pglast, sqlglot, sql-data-guard and psycopg, in one run.

python benches/python/compare.py FOLDER [--short]

FOLDER holds the built `sandal-fixture`. CORPORA names a folder with postgres-reads.jsonl; without it, our cases serve.
"""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import bound_checks
import filtered_reads
import pglast
import psycopg
from sandal_db import Guard, connect, connect_async
from timing import CASES, ROUNDS, compare_checks, load, report_reads, timed, waited

# Each round fills in another number, so no query repeats.
READS = {
    "1,000 orders": "SELECT * FROM orders WHERE id > {} ORDER BY id LIMIT 1000",
    "1,000 users (arrays, JSON)": "SELECT * FROM users WHERE id > {} ORDER BY id LIMIT 1000",
    "one row": "SELECT * FROM orders WHERE id = 1 + {}",
}


def compare_plain_checks(name: str, queries: list[str], times: int = 1) -> None:
    guard = Guard("postgres", mode="read-write")

    def check(query: str) -> object:
        verdict = guard.check(query)
        return verdict.decision, verdict.query

    compare_checks(name, queries, check, "pglast", pglast.parse_sql, times)


def compare_reads(url: str) -> None:
    with connect(url) as db, psycopg.connect(url, autocommit=True, prepare_threshold=None) as plain:

        def fetch(query: str) -> object:
            return plain.execute(query.encode()).fetchall()

        for name, shape in READS.items():
            first, *queries = map(shape.format, range(ROUNDS + 1))
            assert db.query(first).rows == fetch(first)
            report_reads(f"read: {name}", [(timed(db.query, query), timed(fetch, query)) for query in queries])


async def compare_async_reads(url: str) -> None:
    plain = await psycopg.AsyncConnection.connect(url, autocommit=True, prepare_threshold=None)
    async with connect_async(url) as db, plain:

        async def fetch(query: str) -> object:
            return await (await plain.execute(query.encode())).fetchall()

        for name, shape in READS.items():
            queries = map(shape.format, range(ROUNDS))
            pairs = [(await waited(db.query(query)), await waited(fetch(query))) for query in queries]
            report_reads(f"asyncio read: {name}", pairs)


def main() -> None:
    cases = [case for case in load(CASES) if case["tier"] not in ("invalid", "forbidden")]
    own_reads = [case["query"] for case in cases if case["tier"] == "read"]
    corpora = os.environ.get("CORPORA")
    public_reads = [case["query"] for case in load(Path(corpora, "postgres-reads.jsonl"))] if corpora else []
    reads = public_reads or own_reads
    compare_plain_checks("reads", reads)
    # Repeating a query trains the processor's branch predictor on it, as most timing tools do.
    compare_plain_checks("reads, five times in a row", reads, 5)
    compare_plain_checks("writes and DDL", [case["query"] for case in cases if case["tier"] != "read"])
    compare_plain_checks("a 60 KB read", [f"SELECT * FROM users WHERE id IN ({', '.join(map(str, range(10_000)))})"])
    command = [str(Path(sys.argv[1], "sandal-fixture")), "postgres"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as lender:
        url = lender.stdout.readline().strip() if lender.stdout else ""
        compare_reads(url)
        asyncio.run(compare_async_reads(url))
        # Only our own cases have a schema to bind to.
        bound_checks.compare(url, own_reads, public_reads)
        filtered_reads.compare(url)


if __name__ == "__main__":
    main()

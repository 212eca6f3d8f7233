"""Times `sandal_db` beside pglast and psycopg, in one run.

python benches/python/compare.py FOLDER [--short]

FOLDER holds the built `sandal-fixture`. CORPORA names a folder with postgres-reads.jsonl; without it, our cases serve.
"""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import pglast
import psycopg
from sandal_db import Guard, connect, connect_async

SHORT = "--short" in sys.argv
ROUNDS = 5 if SHORT else 300
CASES = Path(__file__).parents[2] / "tests/cases/postgres.jsonl"
READS = {
    "1,000 orders": "SELECT * FROM orders ORDER BY id LIMIT 1000",
    "1,000 users (arrays, JSON)": "SELECT * FROM users ORDER BY id LIMIT 1000",
    "one row": "SELECT * FROM orders WHERE id = 7",
}


def load(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def timed(call: Callable[[str], object], query: str, times: int = 1) -> float:
    repeats = [query] * times
    start = perf_counter()
    for each in repeats:
        call(each)
    return (perf_counter() - start) / times


def report(name: str, peer: str, ours: float, theirs: float) -> None:
    times = f"sandal {ours * 1e6:9.1f} µs   {peer:<8} {theirs * 1e6:9.1f} µs"
    print(f"{name:<44} {times}   {theirs / ours:5.2f} times as fast")


def report_reads(name: str, pairs: list[tuple[float, float]]) -> None:
    report(name, "psycopg", *map(median, zip(*pairs, strict=True)))
    report("  at best", "psycopg", *map(min, zip(*pairs, strict=True)))


def compare_checks(name: str, queries: list[str], times: int = 1) -> None:
    """Each query's best time over several passes, and then the median query."""
    guard = Guard("postgres", mode="read-write")

    def check(query: str) -> object:
        verdict = guard.check(query)
        return verdict.decision, verdict.query

    sides: list[Callable[[str], object]] = [check, pglast.parse_sql]
    passes = [[[timed(side, q, times) for q in queries] for side in sides] for _ in range(1 if SHORT else 9)]
    ours, theirs = (median(map(min, zip(*side, strict=True))) for side in zip(*passes, strict=True))
    report(f"check: {name} ({len(queries)})", "pglast", ours, theirs)


def compare_reads(url: str) -> None:
    with connect(url) as db, psycopg.connect(url, autocommit=True) as plain:

        def fetch(query: str) -> object:
            return plain.execute(query.encode()).fetchall()

        for name, query in READS.items():
            assert db.query(query).rows == fetch(query)
            report_reads(f"read: {name}", [(timed(db.query, query), timed(fetch, query)) for _ in range(ROUNDS)])


async def compare_async_reads(url: str) -> None:
    async with connect_async(url) as db, await psycopg.AsyncConnection.connect(url, autocommit=True) as plain:

        async def fetch(query: str) -> object:
            return await (await plain.execute(query.encode())).fetchall()

        async def waited(work: Awaitable[object]) -> float:
            start = perf_counter()
            await work
            return perf_counter() - start

        for name, query in READS.items():
            pairs = [(await waited(db.query(query)), await waited(fetch(query))) for _ in range(ROUNDS)]
            report_reads(f"asyncio read: {name}", pairs)


def main() -> None:
    cases = [case for case in load(CASES) if case["tier"] not in ("invalid", "forbidden")]
    corpora = os.environ.get("CORPORA")
    reads = load(Path(corpora, "postgres-reads.jsonl")) if corpora else [c for c in cases if c["tier"] == "read"]
    compare_checks("reads", [case["query"] for case in reads])
    # Repeating a query trains the processor's branch predictor on it, as most timing tools do.
    compare_checks("reads, five times in a row", [case["query"] for case in reads], 5)
    compare_checks("writes and DDL", [case["query"] for case in cases if case["tier"] != "read"])
    compare_checks("a 60 KB read", [f"SELECT * FROM users WHERE id IN ({', '.join(map(str, range(10_000)))})"])
    command = [str(Path(sys.argv[1], "sandal-fixture")), "postgres"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as lender:
        url = lender.stdout.readline().strip() if lender.stdout else ""
        compare_reads(url)
        asyncio.run(compare_async_reads(url))


if __name__ == "__main__":
    main()

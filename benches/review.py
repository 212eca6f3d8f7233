"""The review of migrations against squawk: the time for a folder of files, and each tool's false alarms and misses.

    python3 tests/servers run postgres -- PYTHON benches/review.py target/release/sandal-db SQUAWK [FOLDER]

SQUAWK is the command of the PyPI package `squawk-cli`. Without FOLDER, the times are for files made of the tests'
migrations. The server says which of those do harm: they fail, or they scan or rewrite a table under a lock that blocks
traffic. Those that drop data are left out. The review was written against these migrations, and squawk was not.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import psycopg

CASES = Path(__file__).parent.parent / "tests/guard/migrations/postgres.sql"
LEAST_SPEEDUP = 2
ROUNDS = 60
# squawk's rules that claim something other than such harm, by the start of their names.
OTHER_CLAIMS = (
    *("prefer-", "renaming-", "ban-drop-", "ban-char", "ban-create-domain", "require-enum", "require-table-schema"),
    *("require-timeout", "require-lock-timeout", "require-statement-timeout"),
    *("require-concurrent-index-deletion", "require-concurrent-partition-detach"),
)
WORK = """SELECT sum(pg_stat_get_xact_numscans(oid)), sum(pg_relation_filenode(oid)::int8) FROM before"""
BLOCKS = """SELECT FROM pg_locks JOIN before ON oid = relation WHERE pid = pg_backend_pid()
            AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')"""


def run(*command: str | Path) -> bytes:
    done = subprocess.run(command, capture_output=True, env={}, check=False)
    if done.returncode > 1:
        sys.exit(done.stderr.decode())
    return done.stdout


def timed(*command: str | Path) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def does_harm(connection: psycopg.Connection, migration: str) -> bool:
    with connection.transaction(force_rollback=True):
        before = connection.execute(WORK).fetchone()
        try:
            connection.execute(migration.encode())
        except psycopg.Error:
            return True
        return connection.execute(WORK).fetchone() != before and connection.execute(BLOCKS).fetchone() is not None


def count_mistakes(sandal: str, squawk: str, url: str, schema: str, files: list[Path]) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(schema.encode())
        connection.execute(
            "CREATE TEMP TABLE before AS SELECT oid FROM pg_class WHERE oid > 16383 AND relkind ~ '[rpm]'"
        )
        harmful = {str(file) for file in files if does_harm(connection, file.read_text())}

    def errors(*flags: str) -> set[str]:
        findings = json.loads(run(sandal, "review", "--json", "--in-transaction", *flags, *files))
        return {found["file"] for found in findings if found["severity"] == "error"}

    warnings = json.loads(run(squawk, "--reporter=json", "--assume-in-transaction", "--pg-version=18.0", *files))
    alarms = {
        "sandal-db --url": errors("--url", url),
        "sandal-db": errors(),
        "squawk": {found["file"] for found in warnings if not found["rule_name"].startswith(OTHER_CLAIMS)},
    }
    print(f"{len(files)} migrations, of which {len(harmful)} do harm")
    for tool, flagged in alarms.items():
        print(f"{tool:16} {len(flagged - harmful):3} false alarms {len(harmful - flagged):3} misses")


def write(folder: Path, scripts: list[str]) -> list[Path]:
    folder.mkdir()
    files = [folder / f"{number:04}.sql" for number in range(len(scripts))]
    for file, script in zip(files, scripts, strict=True):
        file.write_text(script + ";\n")
    return files


def main(sandal: str, squawk: str, folder: str | None = None) -> None:
    schema, lines = CASES.read_text().split("-- Each line below is one migration.\n")
    drops = ("DROP TABLE", "DROP MAT", "TRUNCATE", "ALTER TABLE t DROP s", "ALTER TABLE c DROP COLUMN")
    migrations = [line for line in lines.splitlines() if not line.startswith(drops)]
    server, name = os.environ["SANDAL_TEST_POSTGRES_URL"], f"review_{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory() as scratch, psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}".encode())
        try:
            url = urlsplit(server)._replace(path=name).geturl()
            count_mistakes(sandal, squawk, url, schema, write(Path(scratch, "cases"), migrations))
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)".encode())
        scripts = [schema.rstrip(";\n"), *(";\n".join(migrations[start::20]) for start in range(20))] * 10
        files = sorted(Path(folder).rglob("*.sql")) if folder else write(Path(scratch, "timed"), scripts)
        sides = [(sandal, "review", "--json"), (squawk, "--reporter=json")]
        rounds = [[timed(*side, *files) for side in sides] for _ in range(ROUNDS)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    print(
        f"{len(files)} files: sandal-db {ours * 1000:.1f} ms, squawk {theirs * 1000:.1f} ms, {theirs / ours:.1f} times"
    )
    sys.exit(theirs / ours < LEAST_SPEEDUP)


if __name__ == "__main__":
    main(*sys.argv[1:])

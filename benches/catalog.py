"""What a large database costs: the first query, with and without data rules, and the whole schema.

    python3 tests/servers run postgres mysql mariadb -- PYTHON benches/catalog.py target/release/sandal-db [OBJECTS]

Each figure is the best of several runs of the command, from its start to its exit. Half the objects are views.
"""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg
import pymysql  # type: ignore[import-untyped]

QUERY = "SELECT id FROM v0"
RULES = '[access]\ndeny_columns = ["*.ssn"]\n'
# The first query on the large database may take this many times as long as on the small one.
MOST_GROWTH = 2
Run = Callable[[str], object]


@contextmanager
def session(url: str) -> Iterator[Run]:
    """Gives a function that runs one statement."""
    parts = urlsplit(url)
    if parts.scheme == "postgres":
        with psycopg.connect(url, autocommit=True) as postgres:
            yield lambda statement: postgres.execute(statement.encode())
        return
    login = {"user": parts.username, "password": parts.password or "", "database": parts.path[1:] or None}
    with pymysql.connect(host=parts.hostname, port=parts.port or 3306, autocommit=True, **login) as mysql:
        yield mysql.cursor().execute


@contextmanager
def database(server: str, objects: int) -> Iterator[str]:
    """Gives the URL of a new database with that many tables and views."""
    name = f"bench_{uuid.uuid4().hex[:8]}"
    url = urlsplit(server)._replace(path=f"/{name}").geturl()
    with session(server) as admin:
        admin(f"CREATE DATABASE {name}")
        try:
            with session(url) as run:
                for n in range(objects // 2):
                    key = f"FOREIGN KEY (parent) REFERENCES t{n // 10} (id)"
                    run(f"CREATE TABLE t{n} (id int PRIMARY KEY, parent int, name varchar(20), ssn varchar(9), {key})")
                    run(f"CREATE VIEW v{n} AS SELECT id, name FROM t{n}")
            yield url
        finally:
            admin(f"DROP DATABASE {name}")


def milliseconds(command: list[str], runs: int) -> float:
    """The best time of a command that must succeed."""
    times = []
    with tempfile.TemporaryDirectory() as home:
        for _ in range(runs):
            start = time.perf_counter()
            subprocess.run(command, env={"HOME": home}, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
            times.append(time.perf_counter() - start)
    return min(times) * 1e3


def main(binary: str, objects: int) -> int:
    """Prints a line for each server that the environment names, and fails if one misses the target."""
    misses = 0
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as policy:
        print(RULES, file=policy, flush=True)
        for kind in ("postgres", "mysql", "mariadb"):
            if server := os.environ.get(f"SANDAL_TEST_{kind.upper()}_URL"):
                with database(server, 2) as url:
                    small = milliseconds([binary, "query", url, QUERY], 9)
                with database(server, objects) as url:
                    large = milliseconds([binary, "query", url, QUERY], 9)
                    ruled = milliseconds([binary, "query", url, QUERY, "--policy", policy.name], 2)
                    whole = milliseconds([binary, "schema", url], 1)
                holds = large <= small * MOST_GROWTH
                misses += not holds
                print(
                    f"{'ok  ' if holds else 'MISS'} {kind:9}first query {small:.0f} ms with 2 objects,"
                    f" {large:.0f} ms with {objects}; under data rules {ruled:.0f} ms; whole schema {whole:.0f} ms",
                    flush=True,
                )
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int([*sys.argv, "10000"][2])) if sys.argv[1:] else __doc__)

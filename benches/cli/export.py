"""Times `sandal-db query --all --csv` beside psql's `\\copy` on PostgreSQL, and measures its memory on Linux."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TABLE = """CREATE TABLE events AS
    SELECT n AS id, n % 5000 AS user_id, (ARRAY['paid', 'void', 'shipped'])[1 + n % 3] AS status,
           (n % 100000 / 100.0)::numeric(12, 2) AS total, md5(n::text) AS reference,
           CASE WHEN n % 4 = 0 THEN 'leave it at the door, please' END AS note,
           timestamptz '2026-01-01' + n * interval '1 second' AS placed_at
    FROM generate_series(1, {rows}) n"""
QUERY = "SELECT * FROM events"


def run(command: list[str], home: str, rows: int) -> tuple[float, float]:
    """The seconds that an export takes, and its peak memory in MiB."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        with subprocess.Popen(command, env={"HOME": home, "PATH": os.environ["PATH"]}, stdout=output) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        if status != 0 or sum(1 for _ in output) != rows + 1:
            sys.exit(f"{command[0]} did not export {rows} rows")
    return seconds, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--fixture", default="target/debug/sandal-fixture", help="lends a PostgreSQL database")
    parser.add_argument("--psql", default="psql")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    lender = subprocess.Popen([options.fixture, "postgres"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with lender, tempfile.TemporaryDirectory() as home:
        url = f"{next(iter(lender.stdout or [])).strip()}?sslmode=disable"
        psql = [options.psql, "--no-psqlrc", "--quiet", url]
        subprocess.run([*psql, "-c", TABLE.format(rows=options.rows), "-c", "VACUUM ANALYZE events"], check=True)
        commands = {
            "sandal-db": [str(options.binary.resolve()), "query", url, QUERY, "--all", "--csv", "--timeout", "10min"],
            "psql": [*psql, "-c", f"\\copy ({QUERY}) TO STDOUT CSV HEADER"],
        }
        rounds = [{name: run(command, home, options.rows) for name, command in commands.items()} for _ in range(5)]
    seconds = {name: statistics.median(each[name][0] for each in rounds) for name in commands}
    for name in commands:
        print(f"{name:<10} {seconds[name]:6.2f} s {max(each[name][1] for each in rounds):6.1f} MiB")
    print(f"{options.rows:,} rows take {seconds['sandal-db'] / seconds['psql']:.2f} times as long as with psql")


if __name__ == "__main__":
    main()

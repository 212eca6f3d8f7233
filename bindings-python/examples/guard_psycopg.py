"""Guards a psycopg connection that the application already has, with its usual `%s` placeholders.

python guard_psycopg.py postgres://localhost/shop
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import psycopg
from sandal_db import Guard

guard = Guard("postgres", mode="read-write", placeholders="pyformat")


def read(connection: psycopg.Connection, sql: str, params: Sequence[Any] = ()) -> tuple[list[tuple[Any, ...]], bool]:
    """The rows of a read, and whether its limit left any out. A refusal's text can go back to the model."""
    verdict = guard.check(sql)
    if verdict.query_plus_one is None:
        raise PermissionError(str(verdict))
    rows = connection.execute(verdict.query_plus_one.encode(), params).fetchall()
    kept = rows[: verdict.row_limit]
    return kept, len(kept) < len(rows)


def write(connection: psycopg.Connection, sql: str, params: Sequence[Any], approve: Callable[[int], bool]) -> int:
    """Counts an update or delete, asks a person, and rolls back if it changes more rows than they saw."""
    verdict = guard.check(sql)
    if verdict.query_if_approved is None or verdict.tier != "mutation" or not verdict.dry_run:
        raise PermissionError(str(verdict))
    seen = 0
    for count in verdict.dry_run:
        seen += connection.execute(count.query.encode(), [params[at] for at in count.params]).fetchall()[0][0]
    if not approve(seen):
        return 0
    with connection.transaction():
        changed = connection.execute(verdict.query_if_approved.encode(), params).rowcount
        if changed > seen:
            raise PermissionError(f"it would change {changed} rows, but {seen} were approved")
    return changed


def main(url: str) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        rows, was_cut = read(connection, "SELECT id FROM users WHERE status = %s", ["active"])
        print(len(rows), "rows, and more exist" if was_cut else "rows")
        try:
            read(connection, "SELECT pg_read_file(%s)", ["postgresql.conf"])
        except PermissionError as error:
            print(error)
        sql = "UPDATE users SET status = %s WHERE id <= %s"
        print(write(connection, sql, ["dormant", 3], lambda rows: input(f"Change {rows} rows? ") == "y"), "changed")


if __name__ == "__main__":
    main(sys.argv[1])

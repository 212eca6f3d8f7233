"""Guards a psycopg connection that the application already has, with its usual `%s` placeholders.

python guard_psycopg.py postgres://localhost/shop
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import psycopg
from sandal_db import BlockedError, Guard

guard = Guard("postgres", mode="read-write", placeholders="pyformat")


def read(connection: psycopg.Connection, sql: str, params: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    """Runs a read with its limit. Anything else raises an error whose text can go back to the model."""
    return connection.execute(guard.enforce(sql).encode(), params).fetchall()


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
        print(len(read(connection, "SELECT id FROM users WHERE status = %s", ["active"])), "rows")
        try:
            read(connection, "SELECT pg_read_file(%s)", ["postgresql.conf"])
        except BlockedError as error:
            print(error)
        sql = "UPDATE users SET status = %s WHERE id <= %s"
        print(write(connection, sql, ["dormant", 3], lambda rows: input(f"Change {rows} rows? ") == "y"), "changed")


if __name__ == "__main__":
    main(sys.argv[1])

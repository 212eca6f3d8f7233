"""Checks and reads under access rules, masks and tenants."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg
import sqlglot
from sandal_db import Connection, Guard, connect
from sql_data_guard import verify_sql  # type: ignore[import-untyped]
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema
from timing import ROUNDS, SHORT, compare_checks, report_reads, timed

LARGE_TABLE = 100_000 if SHORT else 10_000_000
TENANT_ROWS = 1000


def accepted(queries: list[str], *sides: Callable[[str], object]) -> list[str]:
    """A side that gives up early would look fast, so only the queries that every side accepts are timed."""
    kept = []
    for query in queries:
        with suppress(Exception):
            if all(side(query) for side in sides):
                kept.append(query)
    return kept


def compare_bound_checks(db: Connection, reads: list[str]) -> None:
    guard = Guard("postgres", catalog=db.catalog(), access={"deny_columns": ["*.password_hash"]})
    columns = {table.name: {column.name: "text" for column in table.columns} for table in db.schema().tables}
    schema = MappingSchema(dict(columns), dialect="postgres")

    def check(query: str) -> object:
        verdict = guard.check(query)
        return verdict.query and verdict.tables

    def qualified(query: str) -> object:
        return qualify(sqlglot.parse_one(query, dialect="postgres"), schema=schema, dialect="postgres")

    assert not sqlglot.parser.__file__.endswith(".py"), "sqlglot is not compiled; install sqlglot[c]"
    compare_checks("bound, with access rules", accepted(reads, check, qualified), check, "sqlglot", qualified)


def compare_tenant_checks(db: Connection, reads: list[str]) -> None:
    """Each user is a tenant, who owns their own row and their orders."""
    tables, owners = db.schema().tables, {"users": "id", "orders": "user_id"}
    shared = [table.name for table in tables if table.kind == "table" and table.name not in owners]
    guard = Guard("postgres", catalog=db.catalog(), tenancy={"tables": owners, "shared": shared})
    config: dict[str, Any] = {
        "tables": [
            {"table_name": table.name, "columns": [column.name for column in table.columns]}
            | ({"restrictions": [{"column": owners[table.name], "value": 7}]} if table.name in owners else {})
            for table in tables
        ]
    }

    def check(query: str) -> object:
        return guard.check(query, tenant=7).query

    def verified(query: str) -> object:
        return verify_sql(query, config, "postgres")["fixed"]

    governed = [query for query in reads if owners.keys() & set(guard.check(query, tenant=7).tables)]
    compare_checks("with a tenant filter", accepted(governed, check, verified), check, "sql-data-guard", verified)


def compare_filtered_reads(url: str) -> None:
    """Each round is another tenant's, and the driver's query is filtered by hand."""
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as plain:
        plain.execute(
            f"""CREATE UNLOGGED TABLE contacts AS
                SELECT i AS id, i / {TENANT_ROWS} AS tenant_id, 'Contact ' || i AS name, i || '@example.test' AS email,
                       '+1555' || 1000000 + i AS phone, timestamptz '2024-01-01' + i * interval '1 s' AS created_at
                FROM generate_series(0, {LARGE_TABLE - 1}) i;
                ALTER TABLE contacts ADD PRIMARY KEY (id);
                CREATE INDEX ON contacts (tenant_id); ANALYZE contacts""".encode()
        )

        def fetch(query: str) -> list[Any]:
            return plain.execute(query.encode()).fetchall()

        masks: Any = {"contacts.email": "token", "contacts.phone": "last4"}
        with connect(url, access={"masks": masks}, tenancy={"column": "tenant_id"}) as db:
            pages, points = [], []
            for tenant in range(ROUNDS):
                view, mine = db.with_context(tenant=tenant), f"tenant_id = {tenant}"
                page, point = "SELECT * FROM contacts {} LIMIT 1000", f"SELECT * FROM contacts WHERE id = {tenant}007"
                pages.append((timed(view.query, page.format("")), timed(fetch, page.format(f"WHERE {mine}"))))
                points.append((timed(view.query, point), timed(fetch, f"{point} AND {mine}")))
            assert [len(view.query(query).rows) for query in (page.format(""), point)] == [TENANT_ROWS, 1]
            assert "Index Scan" in str(view.explain(point).plan), "the point read does not use its index"
        report_reads("read: 1,000 rows, masked and filtered", pages)
        report_reads(f"read: one of {LARGE_TABLE:,} rows, by its index", points)


def compare(url: str, reads: list[str]) -> None:
    logging.disable()
    with connect(url) as db:
        compare_bound_checks(db, reads)
        compare_tenant_checks(db, reads)
    compare_filtered_reads(url)

"""Reads under masks and a tenant."""

from typing import Any

import psycopg
from sandal_db import connect
from timing import ROUNDS, SHORT, report_reads, timed

LARGE_TABLE = 100_000 if SHORT else 10_000_000
TENANT_ROWS = 1000


def compare(url: str) -> None:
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

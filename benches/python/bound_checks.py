"""Checks that are bound to a catalog, under access rules and under a tenant filter."""

import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlglot
from sandal_db import Guard, connect
from sql_data_guard import verify_sql  # type: ignore[import-untyped]
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import traverse_scope
from sqlglot.schema import MappingSchema
from timing import compare_checks


@dataclass
class Workload:
    name: str
    reads: list[str]
    catalog: dict[str, Any]
    columns: dict[str, list[str]]
    """The columns of each table and view, as the peers take them."""
    owners: dict[str, str]
    """The tenant column of each table that has one."""
    shared: list[str]


def own_workload(url: str, reads: list[str]) -> Workload:
    """Each user of the shop is a tenant, who owns their own row and their orders."""
    with connect(url) as db:
        tables, owners = db.schema().tables, {"users": "id", "orders": "user_id"}
        columns = {table.name: [column.name for column in table.columns] for table in tables}
        shared = [table.name for table in tables if table.kind == "table" and table.name not in owners]
        return Workload("own cases", reads, db.catalog(), columns, owners, shared)


def public_workload(reads: list[str], catalog: dict[str, Any]) -> Workload:
    """These reads come with no schema, so each table gets the columns that they name, a secret and a tenant."""
    named: dict[str, set[str]] = defaultdict(set)
    for query in reads:
        with suppress(SqlglotError):
            for table, column in named_columns(query):
                named[table].add(column)
    columns = {table: sorted(names | {"password_hash", "tenant_id"}) for table, names in named.items()}
    tables = [
        {
            "name": {"schema": "public", "name": table},
            "kind": "table",
            "columns": [{"name": name, "type": "text", "nullable": True} for name in names],
        }
        for table, names in columns.items()
    ]
    owners = dict.fromkeys(columns, "tenant_id")
    return Workload("public reads", reads, catalog | {"tables": tables}, columns, owners, [])


def named_columns(query: str) -> list[tuple[str, str]]:
    """The columns whose table the query alone tells, apart from the server's own tables."""
    found = []
    for scope in traverse_scope(normalize_identifiers(sqlglot.parse_one(query, dialect="postgres"), "postgres")):
        only = next(iter(scope.sources)) if len(scope.sources) == 1 else ""
        for column in scope.columns:
            table = scope.sources.get(column.table or only)
            if isinstance(table, exp.Table) and table.name and not table.db and not table.name.startswith("pg_"):
                found.append((table.name, column.name))
    return found


def accepted(queries: list[str], *sides: Callable[[str], object]) -> list[str]:
    """A side that gives up early would look fast, so only the queries that every side accepts are timed."""
    kept = []
    for query in queries:
        with suppress(Exception):
            if all(side(query) for side in sides):
                kept.append(query)
    return kept


def compare_under_access_rules(work: Workload) -> None:
    guard = Guard("postgres", catalog=work.catalog, access={"deny_columns": ["*.password_hash"]})
    schema = MappingSchema(
        {table: dict.fromkeys(names, "text") for table, names in work.columns.items()}, dialect="postgres"
    )

    def check(query: str) -> object:
        verdict = guard.check(query)
        return verdict.query and verdict.tables

    def qualified(query: str) -> object:
        return qualify(sqlglot.parse_one(query, dialect="postgres"), schema=schema, dialect="postgres")

    assert not sqlglot.parser.__file__.endswith(".py"), "sqlglot is not compiled; install sqlglot[c]"
    compare_checks(f"access rules, {work.name}", accepted(work.reads, check, qualified), check, "sqlglot", qualified)


def compare_under_a_tenant(work: Workload) -> None:
    guard = Guard("postgres", catalog=work.catalog, tenancy={"tables": work.owners, "shared": work.shared})

    def rule(table: str) -> dict[str, object]:
        restrictions = {"restrictions": [{"column": work.owners[table], "value": 7}]} if table in work.owners else {}
        return {"table_name": table, "columns": work.columns[table], **restrictions}

    # The peer reads all its rules for each query, so it gets only those of the query's own tables.
    named = {query: work.columns.keys() & guard.check(query, tenant=7).tables for query in work.reads}
    configs = {query: {"tables": list(map(rule, tables))} for query, tables in named.items()}

    def check(query: str) -> object:
        return guard.check(query, tenant=7).query

    def verified(query: str) -> object:
        return verify_sql(query, configs[query], "postgres")["fixed"]

    governed = accepted([query for query in work.reads if named[query] & work.owners.keys()], check, verified)
    compare_checks(f"tenant filter, {work.name}", governed, check, "sql-data-guard", verified)


def compare(url: str, own_reads: list[str], public_reads: list[str]) -> None:
    logging.disable()
    own = own_workload(url, own_reads)
    for work in [public_workload(public_reads, own.catalog), own] if public_reads else [own]:
        compare_under_access_rules(work)
        compare_under_a_tenant(work)

#!/usr/bin/env python3
"""Writes the lists of built-in functions in this folder from the catalogs of real servers.

It reads the test servers' variables, and needs a recent `sqlite3` on the path:

    python3 tests/servers run -- python3 core/data/generate.py

What a catalog cannot tell stands in `reviewed.toml`.
"""

import os
import re
import subprocess
import textwrap
import tomllib
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import psycopg
import pymongo
import pymysql

HERE = Path(__file__).resolve().parent
REVIEWED = tomllib.loads((HERE / "reviewed.toml").read_text("utf-8"))
HEADER = "# Written by generate.py from real servers and reviewed.toml. Do not edit.\n"

Flags = dict[str, set[str]]

POSTGRES_SERVERS = ("POSTGRES12", "POSTGRES15", "POSTGRES")
POSTGRES_FUNCTIONS = """
    SELECT proname, provolatile = 'v', prokind = 'a',
           pronargs - pronargdefaults <= 1 AND coalesce(aggkind, 'n') = 'n' AND prokind <> 'w'
               AND proargtypes[0]::regtype::text IN ('record', '"any"', 'anyelement', 'anynonarray', 'anycompatible')
    FROM pg_proc LEFT JOIN pg_aggregate ON aggfnoid = pg_proc.oid
    WHERE pronamespace IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
      AND NOT 'internal'::regtype = ANY (proargtypes) AND prorettype::regtype::text !~ 'internal|trigger|handler'
    UNION ALL
    SELECT typname, false, false, false FROM pg_type
    WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype = 'b' AND typname !~ '^_'
"""
POSTGRES_CATALOGS = """
    SELECT relname FROM pg_class WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind IN ('r', 'v')
"""
MYSQL_FUNCTIONS = """
    SELECT topic.name, category.name LIKE 'Aggregate%'
    FROM mysql.help_topic topic JOIN mysql.help_category category USING (help_category_id)
    WHERE category.name REGEXP 'Functions|Operators|Constructors|GTID|XML'
      AND category.name NOT REGEXP 'Internal|Loadable|Enterprise'
"""


def url(server: str) -> str:
    return os.environ[f"SANDAL_TEST_{server}_URL"]


def postgres_rows(server: str, query: str) -> list[tuple[Any, ...]]:
    with psycopg.connect(url(server)) as connection:
        return connection.execute(query).fetchall()


def mysql_rows(server: str, query: str) -> Iterable[tuple[Any, ...]]:
    parts = urlsplit(url(server))
    login = {"user": parts.username, "password": unquote(parts.password or "")}
    with pymysql.connect(host=parts.hostname, port=parts.port or 3306, **login) as connection:
        cursor = connection.cursor()
        cursor.execute(query)
        yield from cursor.fetchall()


def postgres() -> Flags:
    """The newest server that has a function describes it."""
    functions: Flags = {}
    for server in POSTGRES_SERVERS:
        own: Flags = defaultdict(set)
        for name, *holds in postgres_rows(server, POSTGRES_FUNCTIONS):
            own[name] |= {flag for flag, held in zip(("volatile", "aggregate", "row"), holds, strict=True) if held}
        functions |= own
    return functions


def mysql() -> Flags:
    functions: Flags = defaultdict(set)
    mariadb = mysql_rows("MARIADB", "SELECT function, false FROM information_schema.sql_functions")
    for topic, is_aggregate in (*mysql_rows("MYSQL", MYSQL_FUNCTIONS), *mariadb):
        if name := re.fullmatch(r"(\w+)( function)?", topic.lower().replace("\\", "")):
            functions[name[1]] |= {"aggregate"} if is_aggregate else set()
    return functions


def sqlite() -> Flags:
    query = "SELECT name, min(type = 'w') FROM pragma_function_list WHERE builtin AND name GLOB '[a-z]*' GROUP BY 1"
    rows = subprocess.run(["sqlite3", ":memory:", query], capture_output=True, text=True, check=True).stdout.split()
    return {name: {"aggregate"} if window == "1" else set() for name, window in (row.split("|") for row in rows)}


def mongodb() -> Flags:
    client: Any = pymongo.MongoClient(url("MONGODB"))
    counters = client.admin.command("serverStatus")["metrics"]["operatorCounters"]
    groups = (counters[kind] for kind in ("expressions", "groupAccumulators", "windowAccumulators"))
    return {name: set() for group in groups for name in group if not name.startswith("$_")}


def wrap(names: Iterable[str]) -> str:
    return textwrap.fill(" ".join(sorted(names)), 120, break_long_words=False) + "\n"


def write(engine: str, kind: str, found: Flags) -> None:
    """A volatile function is harmless only if the review says so; any other, unless the review says otherwise."""
    reviewed = {verdict: patterns.split() for verdict, patterns in REVIEWED[engine].items()}
    unlisted: Flags = {name: set() for patterns in reviewed.values() for name in patterns if "*" not in name}
    sections = defaultdict(list)
    for name, flags in (unlisted | found).items():
        matches = (verdict for verdict, patterns in reviewed.items() if any(fnmatchcase(name, p) for p in patterns))
        verdict = next(matches, "internal-function" if "volatile" in flags else "harmless")
        sections[" ".join([verdict, *sorted(flags)])].append(name)
    body = "".join(f"[{heading}]\n{wrap(names)}" for heading, names in sorted(sections.items()))
    (HERE / f"{engine}-{kind}.txt").write_text(HEADER + body, "utf-8")


if __name__ == "__main__":
    write("postgres", "functions", postgres())
    write("mysql", "functions", mysql())
    write("sqlite", "functions", sqlite())
    write("mongodb", "operators", mongodb())
    catalogs = {name for server in POSTGRES_SERVERS for (name,) in postgres_rows(server, POSTGRES_CATALOGS)}
    (HERE / "postgres-catalogs.txt").write_text(wrap(catalogs), "utf-8")

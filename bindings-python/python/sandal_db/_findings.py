"""The parts of a verdict."""

import json
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Dialect = Literal["postgres", "mysql", "sqlite", "mongodb"]
Decision = Literal["allow", "confirm", "block"]
Tier = Literal["read", "write", "structural", "mutation", "destructive", "wipe", "admin", "forbidden", "invalid"]


class Span(NamedTuple):
    """A range of the query: `query[span.start : span.end]`."""

    start: int
    end: int


class Lock(NamedTuple):
    """The table lock that a schema change takes, and what must wait while it is held."""

    mode: str
    blocks: str


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that the guard noticed: what it is, where, and what to write instead."""

    rule: str
    message: str
    hint: str
    span: Span | None = None
    suggestion: str | None = None
    lock: Lock | None = None


@dataclass(frozen=True, slots=True)
class DryRun:
    """A read that counts the rows that a write selects in one table."""

    table: str
    query: str
    params: list[int]
    """The positions, among the write's parameters, of those that this query takes."""


class ScriptStatement(NamedTuple):
    """One statement of a script, from its first word to its last."""

    text: str
    span: Span
    complete: bool
    """False if the script ends inside one of its strings, comments, brackets or bodies."""


def findings(text: str) -> list[Finding]:
    def finding(span: Any = None, lock: Any = None, **fields: Any) -> Finding:
        return Finding(span=span and Span(**span), lock=lock and Lock(**lock), **fields)

    return [finding(**fields) for fields in json.loads(text)]


def dry_runs(text: str) -> list[DryRun]:
    return [DryRun(**fields) for fields in json.loads(text)]

"""What reads, previews and writes give back."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ._errors import UsageError
from ._native import Verdict

if TYPE_CHECKING:
    from ._native import _Reply


class Column(NamedTuple):
    """A column of a result, with the engine's name for its type."""

    name: str
    type: str


class ServerWarning(NamedTuple):
    """Something that the server said about a statement that did not fail, such as that it cut a value."""

    level: Literal["note", "warning"]
    code: str
    """The SQLSTATE, or MySQL's number."""
    message: str | None
    """None under rules that close data, since it may quote a value."""


class TableRows(NamedTuple):
    """A number of rows of one table."""

    table: str
    rows: int


@dataclass(repr=False)
class Rows:
    """Bounded rows. Iterating gives each row."""

    columns: list[Column]
    """MongoDB results have none."""
    rows: list[Any]
    """Tuples in column order, or dicts for MongoDB."""
    notice: str | None
    """A sentence for the reader, if rows were left out."""
    warnings: list[ServerWarning]
    """What the server warned of. A warning may mean that a value is not the true one."""

    @property
    def truncated(self) -> bool:
        """Whether the limit on rows or bytes left any out."""
        return self.notice is not None

    def dicts(self) -> list[dict[str, Any]]:
        """Each row as a dict. Raises `UsageError` if two columns share a name, since one would be lost."""
        if not self.columns:
            return list(self.rows)
        names = [column.name for column in self.columns]
        name, times = Counter(names).most_common(1)[0]
        if times > 1:
            raise UsageError(f"{times} columns are called `{name}`; give each an alias")
        return [dict(zip(names, row, strict=True)) for row in self.rows]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.rows)

    def __repr__(self) -> str:
        names = f" of ({', '.join(column.name for column in self.columns)})" if self.columns else ""
        cautions = (", truncated" if self.truncated else "") + (", with warnings" if self.warnings else "")
        return f"<{type(self).__name__} {len(self.rows)} rows{names}{cautions}>"


@dataclass(repr=False)
class QueryResult(Rows):
    """The answer to a read."""

    verdict: Verdict
    """Why it was allowed, and what ran."""


@dataclass(repr=False)
class Outcome(Rows):
    """What a write did. Its rows are those that it returned."""

    verdict: Verdict
    status: Literal["applied", "precondition_failed", "already_applied"]
    """Always `applied`, except for a domain tool."""
    affected: int | None
    """The rows that the statement changed, or for a failed precondition, would have changed."""
    cascades: list[TableRows]
    """The rows that foreign keys changed besides."""

    def __repr__(self) -> str:
        return f"<Outcome {self.status}, affected={self.affected}, cascades={dict(self.cascades)}>"


@dataclass(frozen=True, repr=False)
class Preview:
    """What a write would do. `str()` gives what to show the person who approves it."""

    id: str
    query: str
    verdict: Verdict
    """With the threshold applied."""
    needs_approval: bool
    phrase: str | None
    """What the person must type, if anything."""
    affected: int | None
    """The rows that it selects, inserts or destroys, without cascades."""
    cascades: list[TableRows]
    """The rows that foreign keys would change besides."""
    lost: list[TableRows]
    """The rows that a DROP or TRUNCATE would destroy."""
    ceiling: int | None
    """The most rows that an approval allows in all, unless it names another number."""
    uncounted: bool
    """Its rows could not all be counted, so an approval must name a ceiling or accept that there is none."""
    atomic: bool
    """A failure undoes all of it."""
    triggers: list[str]
    notes: list[str]
    sample: Rows
    """A few of the rows at stake."""
    _text: str
    _stored: str

    def to_json(self) -> str:
        """What `load_preview` reads back, in any process. It holds the parameters and the sample, so keep it safe."""
        return self._stored

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Preview {self.verdict.tier}, affected={self.affected}, needs_approval={self.needs_approval}>"


@dataclass(frozen=True)
class Explanation:
    """How the engine would run a statement."""

    verdict: Verdict
    cost: float | None
    """The planner's estimate, in its own units. SQLite and MongoDB have none."""
    plan: Any = field(repr=False)
    truncated: bool
    """Whether `max_bytes` left part of the plan out."""


def details(reply: _Reply) -> Any:
    fields = json.loads(reply[0] or "{}")
    for name in fields.keys() & {"cascades", "lost"}:
        fields[name] = [TableRows(**count) for count in fields[name]]
    return fields


def rows(reply: _Reply) -> tuple[list[Column], list[Any], str | None, list[ServerWarning]]:
    columns, values, notice, warnings = reply[2]
    warned = [ServerWarning(**fields) for fields in json.loads(warnings)] if warnings else []
    return list(map(Column._make, columns)), values, notice, warned


def query_result(reply: _Reply) -> QueryResult:
    return QueryResult(*rows(reply), reply[1])


def explanation(reply: _Reply) -> Explanation:
    return Explanation(reply[1], **details(reply))


def outcome(reply: _Reply) -> Outcome:
    return Outcome(*rows(reply), reply[1], **details(reply))


def preview(reply: _Reply) -> Preview:
    fields = details(reply)
    text, stored = fields.pop("text"), fields.pop("stored")
    return Preview(verdict=reply[1], sample=Rows(*rows(reply)), _text=text, _stored=stored, **fields)


def outcome_or_preview(reply: _Reply) -> Outcome | Preview:
    return outcome(reply) if "status" in details(reply) else preview(reply)

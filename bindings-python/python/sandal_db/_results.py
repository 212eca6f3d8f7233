"""What reads, previews and writes give back."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

from . import _records
from ._errors import UsageError
from ._generated import (
    Column,
    ExplanationDetails,
    LedgerEntry,
    OutcomeDetails,
    PreviewDetails,
    SchemaDetails,
    ServerWarning,
)
from ._native import Handle, Verdict

if TYPE_CHECKING:
    from ._native import _Reply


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
class Outcome(OutcomeDetails, Rows):
    """What a write did. Its rows are those that it returned."""

    verdict: Verdict

    def __repr__(self) -> str:
        return f"<Outcome {self.status}, affected={self.affected}, cascades={dict(self.cascades)}>"


@dataclass(frozen=True, repr=False)
class Preview(PreviewDetails):
    """What a write would do. `str()` gives what to show the person who approves it."""

    verdict: Verdict
    """With the threshold applied."""
    sample: Rows
    """A few of the rows at stake."""
    _handle: Handle = field(compare=False)

    def to_json(self) -> str:
        """What `load_preview` reads back, in any process. It holds the parameters and the sample, so keep it safe."""
        return self._handle.stored()

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Preview {self.verdict.tier}, affected={self.affected}, needs_approval={self.needs_approval}>"


@dataclass(frozen=True, repr=False)
class Explanation(ExplanationDetails):
    """How the engine would run a statement."""

    verdict: Verdict

    def __repr__(self) -> str:
        return f"<Explanation cost={self.cost}>"


@dataclass(frozen=True, repr=False)
class Schema(SchemaDetails):
    """The tables of a database. `str()` gives the compact text form for prompts."""

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Schema of {len(self.tables)} tables>"


def details(reply: _Reply) -> Any:
    return json.loads(reply[0] or "{}")


def fields(kind: type, reply: _Reply) -> dict[str, Any]:
    return _records.fields(kind, details(reply))


def rows(reply: _Reply) -> tuple[list[Column], list[Any], str | None, list[ServerWarning]]:
    columns, values, notice, warnings = reply[2]
    return list(map(Column._make, columns)), values, notice, _records.listed(ServerWarning, warnings)


def query_result(reply: _Reply) -> QueryResult:
    return QueryResult(*rows(reply), reply[1])


def explanation(reply: _Reply) -> Explanation:
    return Explanation(verdict=reply[1], **fields(ExplanationDetails, reply))


def schema(reply: _Reply) -> Schema:
    return Schema(**fields(SchemaDetails, reply))


def outcome(reply: _Reply) -> Outcome:
    return Outcome(*rows(reply), verdict=reply[1], **fields(OutcomeDetails, reply))


def preview(reply: _Reply) -> Preview:
    sample, handle = Rows(*rows(reply)), cast(Handle, reply[4])
    return Preview(verdict=reply[1], sample=sample, _handle=handle, **fields(PreviewDetails, reply))


def tool_result(reply: _Reply) -> Outcome | Preview:
    return preview(reply) if reply[4] else outcome(reply)


def entry(reply: _Reply) -> LedgerEntry:
    return LedgerEntry(**fields(LedgerEntry, reply))


def entries(reply: _Reply) -> list[LedgerEntry]:
    return _records.listed(LedgerEntry, reply[0])

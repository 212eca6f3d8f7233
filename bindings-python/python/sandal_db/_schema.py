"""What a database holds, as far as the access rules let a caller see it."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Field:
    """A column of a table, or a field of a collection."""

    name: str
    reference: str
    """How a query names it: quoted only where it must be."""
    type: str
    nullable: bool
    comment: str | None
    default: str | None
    identity: Literal["always", "by default"] | None
    generated: str | None
    """The expression that it is computed from."""
    labels: list[str]
    """The labels of its enum."""
    mask: dict[str, Any] | None
    """How it is masked: its `show` and `lookup`."""


@dataclass(frozen=True, slots=True)
class ForeignKey:
    """Columns that refer to the `references` of another `table`."""

    columns: list[str]
    table: str
    references: list[str]
    on_delete: str


@dataclass(frozen=True, slots=True)
class Index:
    """An index other than the primary key's."""

    name: str
    columns: list[str]
    unique: bool
    predicate: str | None
    """The condition of a partial index."""


@dataclass(frozen=True, slots=True, repr=False)
class Table:
    """A table, view or collection."""

    schema: str | None
    name: str
    reference: str
    """How a query names it: qualified and quoted only where it must be."""
    kind: Literal["table", "view", "materialized_view", "collection"]
    comment: str | None
    rows: int | None
    """The engine's estimate."""
    columns: list[Field]
    primary_key: list[str]
    foreign_keys: list[ForeignKey]
    indexes: list[Index]
    checks: list[str]
    read_only: bool

    def __repr__(self) -> str:
        return f"<Table {self.reference}({', '.join(column.name for column in self.columns)})>"


@dataclass(frozen=True, repr=False)
class Schema:
    """The tables of a database. `str()` gives the compact text form for prompts."""

    tables: list[Table]
    server: str
    functions: list[str]
    """The database's own functions that a query may call."""
    _text: str

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Schema of {len(self.tables)} tables>"


def schema(details: Any) -> Schema:
    parts = {"columns": Field, "foreign_keys": ForeignKey, "indexes": Index}
    for table in details["tables"]:
        table.update({name: [kind(**fields) for fields in table[name]] for name, kind in parts.items()})
    tables = [Table(**table) for table in details["tables"]]
    return Schema(tables, details["server"], details["functions"], details["text"])

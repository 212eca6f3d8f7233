"""A DB-API 2.0 (PEP 249) connection behind the guard, for libraries such as pandas.

A result that the limits would cut raises `TruncatedError`, since such a library would take it for the whole. Writes
wait until `commit`, which previews them together and applies all or none.
"""

from __future__ import annotations

import copy
import datetime
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from . import _base, _blocking, _errors
from ._params import Params
from ._results import Preview, Rows
from ._settings import Approval, PolicySource

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

apilevel = "2.0"
threadsafety = 1
paramstyle = "pyformat"

Overflow = Literal["raise", "truncate", "stream"]
Approver = Callable[[Preview], Approval | Literal[False] | None]


class Warning(UserWarning):
    """What the server or the guard warned of, such as a column that was left out. It is issued through `warnings`."""


class Error(_errors.SandalError):
    """The base of this module's errors. Each has the `code`, `hint`, `sqlstate` and `verdict` of its cause."""


class InterfaceError(Error):
    """The connection or cursor is closed, or has no rows to give."""


class DatabaseError(Error):
    """The guard or the database refused the statement."""


class DataError(DatabaseError):
    """A value is out of range, or of the wrong type."""


class OperationalError(DatabaseError):
    """The connection failed, a limit was reached, or a write was not approved."""


class IntegrityError(DatabaseError):
    """A write would break a constraint."""


class InternalError(DatabaseError):
    """Sandal itself failed."""


class ProgrammingError(DatabaseError):
    """The statement is wrong, or the guard blocks it."""


class NotSupportedError(DatabaseError):
    """This interface cannot do that."""


class TruncatedError(OperationalError):
    """The limit on rows or bytes would have left rows out of the result."""

    code = "truncated"


BY_CODE: dict[str, type[Error]] = {
    "internal": InternalError,
    "blocked": ProgrammingError,
    "invalid_argument": ProgrammingError,
    "config": InterfaceError,
}
BY_SQLSTATE: dict[str, type[Error]] = {"22": DataError, "23": IntegrityError, "SQLITE_CONSTRAINT": IntegrityError}


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except _errors.SandalError as cause:
        kind = BY_CODE.get(cause.code, OperationalError)
        if cause.code == "database":
            state = cause.sqlstate or ""
            kind = BY_SQLSTATE.get(state) or BY_SQLSTATE.get(state[:2], ProgrammingError)
        error = kind(*cause.args)
        vars(error).update(vars(cause), code=cause.code)
        raise error from cause


def connect(
    source: _base.Url | _blocking.Connection,
    policy: PolicySource = None,
    *,
    overflow: Overflow = "raise",
    approve: Approver | None = None,
    autocommit: bool = False,
    **options: Unpack[_base.Options],
) -> Connection:
    """Connects as `sandal_db.connect` does, or wraps a connection that it gave, which then stays open.

    Args:
        overflow: What a result over the limits does. It raises `TruncatedError`, is cut with `truncate`, or is read
            whole, a batch at a time, with `stream`.
        approve: Shows a preview to a person, and returns their `Approval`, or None if they decline.
        autocommit: Runs each write at once, which is the only way to get its `rowcount` and the rows that it returns.
    """
    if overflow not in ("raise", "truncate", "stream"):
        raise InterfaceError("`overflow` must be `raise`, `truncate` or `stream`")
    with _translating():
        if not isinstance(source, _blocking.Connection):
            db = _blocking.connect(source, policy, **options)
        elif policy is not None or options:
            raise InterfaceError("a connection keeps its own policy and options; pass those to `sandal_db.connect`")
        else:
            db = source.with_context()
    if db.dialect == "mongodb":
        db.close()
        raise NotSupportedError("MongoDB's documents are not rows; use `sandal_db.connect`")
    db._placeholders = "pyformat"
    return Connection(db, overflow, approve, autocommit)


class Connection:
    """What `connect` gives. As a context manager it commits, or rolls back after an error, and then closes."""

    def __init__(self, db: _blocking.Connection, overflow: Overflow, approve: Approver | None, autocommit: bool):
        self.db = db
        """The Sandal connection underneath."""
        self.overflow = overflow
        self.approve = approve
        self.autocommit = autocommit
        self.closed = False
        self._writes: list[tuple[str, Params]] = []

    def cursor(self) -> Cursor:
        self._require_open()
        return Cursor(self)

    def commit(self) -> None:
        """Previews the waiting writes, asks for approval if they need it, and applies all of them or none."""
        self._require_open()
        writes, self._writes = self._writes, []
        if writes:
            _warn(self._write(writes)[0])

    def rollback(self) -> None:
        """Forgets the waiting writes. None of them has run."""
        self._writes = []

    def close(self) -> None:
        self.rollback()
        self.closed = True
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        try:
            if kind is None and not self.closed:
                self.commit()
        finally:
            self.close()

    def _require_open(self) -> None:
        if self.closed:
            raise InterfaceError("the connection is closed")

    def _write(self, steps: list[tuple[str, Params]]) -> tuple[Rows, int | None]:
        with _translating():
            preview = self.db.preview(steps)
            approval = None
            if preview.needs_approval and self.approve:
                approval = self.approve(preview) or None
                if approval is None:
                    self.db.decline(preview)
                    declined = OperationalError("the person declined, so nothing was changed")
                    declined.code = "declined"
                    raise declined
            outcome = self.db.execute(preview, approval)
            return outcome, outcome.affected


class Description(NamedTuple):
    """One column of a result. Its `type_code` is the engine's name for the type."""

    name: str
    type_code: str
    display_size: None = None
    internal_size: None = None
    precision: None = None
    scale: None = None
    null_ok: None = None


class Cursor:
    """Runs statements, and gives their rows as tuples."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self.description: list[Description] | None = None
        self.rowcount = -1
        self.lastrowid = None
        self.truncated = False
        """Whether rows were left out, which only `overflow="truncate"` allows."""
        self.closed = False
        self._rows: Iterator[Any] = iter(())

    def execute(self, query: str, params: Params | None = None) -> Self:
        """Runs a read at once. A write is judged at once, and runs at `commit` unless `autocommit` is set."""
        return self._run([(query, ())] if params is None else [_step(query, params)])

    def executemany(self, query: str, each: Iterable[Params]) -> Self:
        """Runs a write for each set of parameters, all under one approval."""
        return self._run([_step(query, params) for params in each])

    def fetchone(self) -> Any:
        return next(iter(self.fetchmany(1)), None)

    def fetchmany(self, size: int | None = None) -> list[Any]:
        return self._fetch(self.arraysize if size is None else size)

    def fetchall(self) -> list[Any]:
        return self._fetch(None)

    def close(self) -> None:
        self._forget()
        self.closed = True

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as PEP 249 allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as PEP 249 allows."""

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fetchone, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, steps: list[tuple[str, Params]]) -> Self:
        connection = self.connection
        connection._require_open()
        if self.closed:
            raise InterfaceError("the cursor is closed")
        self._forget()
        if not steps:
            return self
        with _translating():
            verdict = connection.db._check(*steps[0])
            if verdict.decision == "block":
                # This raises, and leaves the refusal in the audit log.
                connection.db.query(*steps[0])
            is_read = verdict.tier == "read"
            if is_read and len(steps) > 1:
                raise ProgrammingError("`executemany` is for writes; run each read with `execute`")
            if connection._writes and (is_read or connection.autocommit):
                raise NotSupportedError(
                    "earlier writes wait for `commit`, so this statement would not see them\n"
                    "hint: commit or roll back first, or connect with `autocommit=True`"
                )
            if is_read and verdict:
                for finding in verdict.findings:
                    warnings.warn(f"{finding.message} [{finding.rule}]", Warning, stacklevel=3)
                self._read(*steps[0])
            elif is_read or connection.autocommit:
                rows, affected = connection._write(steps)
                self._hold(rows)
                self.rowcount = -1 if affected is None else affected
            else:
                # The caller may change its list or dict before the commit.
                connection._writes += copy.deepcopy(steps)
        return self

    def _read(self, query: str, params: Params) -> None:
        if self.connection.overflow != "stream":
            result = self.connection.db.query(query, params)
            self._hold(result)
            self.rowcount = len(result.rows)
            return
        stream = self.connection.db.stream(query, params)
        self.description = [Description(*column) for column in stream.columns]
        self._rows = itertools.chain.from_iterable(map(_warn, stream.batches()))

    def _hold(self, result: Rows) -> None:
        if result.truncated and self.connection.overflow != "truncate":
            error = TruncatedError(f"{result.notice}\nhint: {TRUNCATED_HINT}")
            error.hint = TRUNCATED_HINT
            raise error
        self.description = [Description(*column) for column in result.columns] or None
        self.truncated = result.truncated
        self._rows = iter(_warn(result))

    def _fetch(self, count: int | None) -> list[Any]:
        if self.description is None:
            raise InterfaceError("there are no rows to fetch: the last statement returned none, or waits for `commit`")
        with _translating():
            return list(itertools.islice(self._rows, count))

    def _forget(self) -> None:
        self.description, self.rowcount, self.truncated, self._rows = None, -1, False, iter(())


TRUNCATED_HINT = 'add a LIMIT, or have the host raise the limits or connect with `overflow="stream"` or `"truncate"`'


def _step(query: str, params: Params) -> tuple[str, Params]:
    """As in psycopg and PyMySQL, `%%` is one sign even if the list of parameters is empty."""
    return query if params else query.replace("%%", "%"), params


def _warn(result: Rows) -> list[Any]:
    for level, code, message in result.warnings:
        if level == "warning":
            warnings.warn(f"server warning {code}: {message or 'its text is withheld'}", Warning, stacklevel=2)
    return result.rows


class TypeGroup:
    """Equals the `type_code` of each column whose type starts with one of these names."""

    def __init__(self, *names: str) -> None:
        self.names = names

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, str) and other.startswith(self.names) and other != "interval")

    def __hash__(self) -> int:
        return hash(self.names)


STRING = TypeGroup("text", "varchar", "char", "bpchar", "name", "enum", "tinytext", "mediumtext", "longtext")
BINARY = TypeGroup("bytea", "blob", "binary", "varbinary", "tinyblob", "mediumblob", "longblob")
NUMBER = TypeGroup("int", "tinyint", "smallint", "mediumint", "bigint", "float", "double", "real", "numeric", "decimal")
DATETIME = TypeGroup("date", "time")
ROWID = TypeGroup("tid", "oid")

Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
Binary = bytes
DateFromTicks = datetime.date.fromtimestamp
TimestampFromTicks = datetime.datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    return TimestampFromTicks(ticks).time()

"""The blocking connection."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _base, _results
from ._generated import LedgerEntry
from ._guard import Guard
from ._native import Verdict
from ._params import Params, Query
from ._results import Explanation, Outcome, Preview, QueryResult, Schema
from ._settings import Approval, PolicySource
from ._stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


def connect(url: _base.Url, policy: PolicySource = None, **options: Unpack[_base.Options]) -> Connection:
    """Connects to a database behind a guard. The default policy allows only reads.

    Args:
        url: `postgres://…`, `mysql://…`, `mongodb://…`, or the path of a SQLite file.
        policy: The path of a TOML file, or a dict with its keys. Any of those keys may also be a keyword.
        audit: A file for JSON lines, or a function that takes each `AuditRecord`. If it raises, the call is refused.
        context: Who is asking; see `Context`.
        pool_size: The most connections open at once. The default is 10.
        connect_timeout: Seconds that opening a connection may take. The default is 10.
        schema_ttl: Seconds for which the schema is cached. The default is 60.
        key: The secret behind masks' tokens and sealed undo data. The default is the variable `SANDAL_KEY`.
        ledger: Where writes are recorded: a SQLite file, or a PostgreSQL URL. The default is this connection's memory.
    """
    connection = Connection(url, policy, options)
    connection._run({"connect": {}})
    return connection


class Connection(_base.Base):
    """A pool of connections behind a guard, which threads can share. `connect` makes one.

    Calls release the GIL, and Ctrl-C cancels the query on the server. Every refusal or failure is a `SandalError`.
    """

    def query(self, query: Query, params: Params = ()) -> QueryResult:
        """Runs a read, bounded in rows, bytes and time. Raises `BlockedError` if the guard refuses it."""
        return _results.query_result(self._run(self._statement("query", query, params)))

    def stream(self, query: Query, params: Params = ()) -> Stream:
        """Runs a read with no cap on its rows or bytes, and gives them as they arrive. Never offer this to a model.

        Every other rule of the policy holds, and its `timeout` covers the whole read.
        """
        return Stream(self, self._run(self._statement("stream", query, params)))

    def check(self, query: Query) -> Verdict:
        """The verdict of a guard that knows this database's functions and views. Nothing runs."""
        return self._check(query, ())

    def _check(self, query: Query, params: Params) -> Verdict:
        return self._run(self._statement("check", query, params))[1]

    def explain(self, query: Query, params: Params = ()) -> Explanation:
        """The plan and cost of a read or a change to rows. Nothing runs."""
        return _results.explanation(self._run(self._statement("explain", query, params)))

    def preview(self, write: _base.Write, params: Params = (), **options: Unpack[_base.WriteOptions]) -> Preview:
        """Finds what a write would change, with reads alone.

        Args:
            write: One statement, or a list of steps that run under one approval, all or none. A step is a query, or
                `(query, params)`.
            rehearse: Runs the write and rolls it back, for exact numbers. Triggers fire, so never let a model choose.
            no_undo: Keeps none of its rows for undo, as when they are being erased for good.
            reason: Why it is wanted, for whoever approves it.
        """
        return _results.preview(self._run(self._preview(write, params, options)))

    def preview_script(self, script: str, **options: Unpack[_base.WriteOptions]) -> Preview:
        """Previews the statements of a script as steps. The script may start with BEGIN and end with COMMIT."""
        return _results.preview(self._run(_base.writing("preview_script", script=script, options=options)))

    def load_preview(self, json: str) -> Preview:
        """Reads back `Preview.to_json()`. Raises `ApprovalError` if it was altered or is for another database."""
        return _results.preview(self._run(_base.writing("load_preview", stored=json)))

    def rehearse(self, preview: Preview) -> Preview:
        """A new preview of the same write, for which it is run and rolled back."""
        return _results.preview(self._run(_base.writing("rehearse"), _base.handle_of(preview)))

    def execute(self, preview: Preview, approval: Approval | None = None) -> Outcome:
        """Runs a previewed write, once, on the rows that were previewed. With no approval, the policy must allow it.

        `ExceededError` and `StalePreviewError` mean that nothing was changed. Each has a new `preview` to approve.
        """
        return _results.outcome(
            self._run(_base.writing("execute", approval=_base.consent(approval)), _base.handle_of(preview))
        )

    def decline(self, preview: Preview, reason: str = "the person declined") -> None:
        """Records that a person did not approve a preview. It can then no longer be executed."""
        self._run(_base.writing("decline", reason=reason), _base.handle_of(preview))

    def undo(self, id: str) -> Preview:
        """The preview of the write that restores an outcome's rows. Raises `UndoConflictError` if any has changed."""
        return _results.preview(self._run(_base.writing("undo", id=id)))

    def park(self, preview: Preview) -> None:
        """Leaves a write in the ledger, for a person to answer later."""
        self._run(_base.writing("park"), _base.handle_of(preview))

    def recall(self, id: str) -> Preview:
        """The preview of a parked write, for `execute`. It runs for its own requester, and under both policies."""
        return _results.preview(self._run(_base.writing("recall", id=id)))

    def decline_parked(self, id: str, *, by: str, reason: str | None = None) -> None:
        """Declines a parked write. The agent that asks for its status is given the reason."""
        self._run(_base.writing("decline_parked", id=id, by=by, reason=reason))

    def status(self, id: str, *, wait: float = 0) -> LedgerEntry:
        """One write of the ledger. While it is pending or running, this waits up to `wait` seconds for its end."""
        return _results.entry(self._run(_base.writing("status", id=id, wait=wait)))

    def writes(self, **filters: Unpack[_base.Listing]) -> list[LedgerEntry]:
        """The writes of this database and tenant in the ledger, the newest first. `limit` is 100 unless set."""
        return _results.entries(self._run(_base.listing(filters)))

    def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, idempotency_key: str | None = None
    ) -> Outcome | Preview:
        """Calls one of the policy's domain tools. If a person must approve, it gives a `Preview` for `execute`."""
        return _results.tool_result(self._run(_base.tool_call(name, arguments, idempotency_key)))

    def schema(self, search: str | None = None, *, refresh: bool = False) -> Schema:
        """The tables that the policy opens, or those that match any word of `search`, best first."""
        return _results.schema(self._run({"schema": {"search": search, "refresh": refresh}}))

    def catalog(self) -> dict[str, Any]:
        """What `sandal-db schema --catalog` prints, for a `Guard`. It names closed tables and columns too."""
        return dict(_results.details(self._run({"catalog": {}})))

    def guard(self) -> Guard:
        """A guard for your own driver, with this policy, the catalog as it is now, and this context's tenant."""
        return self._guard(self._run({"knowledge": {}}))

    def close(self) -> None:
        """Waits for running calls, then closes every connection."""
        if self._can_close():
            self._run({"close": {}})
            self._closed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

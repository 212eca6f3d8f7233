"""The asyncio connection."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any

from . import _base, _results
from ._generated import LedgerEntry
from ._guard import Guard
from ._native import Verdict
from ._params import Params, Query
from ._results import Explanation, Outcome, Preview, QueryResult, Schema
from ._settings import Approval, PolicySource
from ._stream import AsyncStream

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


def connect_async(url: _base.Url, policy: PolicySource = None, **options: Unpack[_base.Options]) -> AsyncConnection:
    """The same as `connect`, for asyncio: `await` the result, or enter it with `async with`.

    `audit` may also be an async function, which runs on the event loop. A plain one runs on another thread.
    """
    return AsyncConnection(url, policy, options)


class AsyncConnection(_base.Base):
    """`Connection` for asyncio, which tasks can share. Cancelling a task cancels its query on the server."""

    async def query(self, query: Query, params: Params = ()) -> QueryResult:
        """Runs a bounded read; see `Connection.query`."""
        return _results.query_result(await self._await(self._statement("query", query, params)))

    async def stream(self, query: Query, params: Params = ()) -> AsyncStream:
        """Gives every row of a read; see `Connection.stream`."""
        return AsyncStream(self, await self._await(self._statement("stream", query, params)))

    async def check(self, query: Query) -> Verdict:
        """Gives a verdict and runs nothing; see `Connection.check`."""
        return (await self._await(self._statement("check", query, ())))[1]

    async def explain(self, query: Query, params: Params = ()) -> Explanation:
        """Gives a plan and its cost; see `Connection.explain`."""
        return _results.explanation(await self._await(self._statement("explain", query, params)))

    async def preview(self, write: _base.Write, params: Params = (), **options: Unpack[_base.WriteOptions]) -> Preview:
        """Finds what a write would change; see `Connection.preview`."""
        return _results.preview(await self._await(self._preview(write, params, options)))

    async def preview_script(self, script: str, **options: Unpack[_base.WriteOptions]) -> Preview:
        """Previews the statements of a script; see `Connection.preview_script`."""
        return _results.preview(await self._await(_base.writing("preview_script", script=script, options=options)))

    async def load_preview(self, json: str) -> Preview:
        """Reads back `Preview.to_json()`; see `Connection.load_preview`."""
        return _results.preview(await self._await(_base.writing("load_preview", stored=json)))

    async def rehearse(self, preview: Preview) -> Preview:
        """Runs a write and rolls it back; see `Connection.rehearse`."""
        return _results.preview(await self._await(_base.writing("rehearse"), _base.handle_of(preview)))

    async def execute(self, preview: Preview, approval: Approval | None = None) -> Outcome:
        """Runs a previewed write, once; see `Connection.execute`."""
        return _results.outcome(
            await self._await(_base.writing("execute", approval=_base.consent(approval)), _base.handle_of(preview))
        )

    async def decline(self, preview: Preview, reason: str = "the person declined") -> None:
        """Records that a person did not approve; see `Connection.decline`."""
        await self._await(_base.writing("decline", reason=reason), _base.handle_of(preview))

    async def undo(self, id: str) -> Preview:
        """Previews the undoing of a write; see `Connection.undo`."""
        return _results.preview(await self._await(_base.writing("undo", id=id)))

    async def park(self, preview: Preview) -> None:
        """Leaves a write in the ledger; see `Connection.park`."""
        await self._await(_base.writing("park"), _base.handle_of(preview))

    async def recall(self, id: str) -> Preview:
        """Gives the preview of a parked write; see `Connection.recall`."""
        return _results.preview(await self._await(_base.writing("recall", id=id)))

    async def decline_parked(self, id: str, *, by: str, reason: str | None = None) -> None:
        """Declines a parked write; see `Connection.decline_parked`."""
        await self._await(_base.writing("decline_parked", id=id, by=by, reason=reason))

    async def status(self, id: str, *, wait: float = 0) -> LedgerEntry:
        """Gives one write of the ledger; see `Connection.status`."""
        return _results.entry(await self._await(_base.writing("status", id=id, wait=wait)))

    async def writes(self, **filters: Unpack[_base.Listing]) -> list[LedgerEntry]:
        """Lists the writes in the ledger; see `Connection.writes`."""
        return _results.entries(await self._await(_base.listing(filters)))

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, idempotency_key: str | None = None
    ) -> Outcome | Preview:
        """Calls a domain tool; see `Connection.call_tool`."""
        return _results.tool_result(await self._await(_base.tool_call(name, arguments, idempotency_key)))

    async def schema(self, search: str | None = None, *, refresh: bool = False) -> Schema:
        """Lists the open tables; see `Connection.schema`."""
        return _results.schema(await self._await({"schema": {"search": search, "refresh": refresh}}))

    async def catalog(self) -> dict[str, Any]:
        """Reads the whole catalog; see `Connection.catalog`."""
        return dict(_results.details(await self._await({"catalog": {}})))

    async def guard(self) -> Guard:
        """Gives a guard that knows this database; see `Connection.guard`."""
        return self._guard(await self._await({"knowledge": {}}))

    async def close(self) -> None:
        """Waits for running calls, then closes every connection."""
        if self._can_close():
            await self._await({"close": {}})
            self._closed()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._await({"connect": {}})
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

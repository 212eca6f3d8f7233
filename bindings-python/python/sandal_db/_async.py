"""The asyncio connection."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any

from . import _base, _results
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

    async def preview(self, query: Query, params: Params = ()) -> Preview:
        """Counts what a write would change; see `Connection.preview`."""
        return _results.preview(await self._await(self._statement("preview", query, params)))

    async def load_preview(self, json: str) -> Preview:
        """Reads back `Preview.to_json()`; see `Connection.load_preview`."""
        return _results.preview(await self._await({"load_preview": {"stored": json}}))

    async def execute(self, preview: Preview, approval: Approval | None = None) -> Outcome:
        """Runs a previewed write, once; see `Connection.execute`."""
        return _results.outcome(
            await self._await({"execute": {"approval": _base.consent(approval)}}, _base.handle_of(preview))
        )

    async def decline(self, preview: Preview, reason: str = "the person declined") -> None:
        """Records that a person did not approve; see `Connection.decline`."""
        await self._await({"decline": {"reason": reason}}, _base.handle_of(preview))

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None, *, idempotency_key: str | None = None
    ) -> Outcome | Preview:
        """Calls a domain tool; see `Connection.call_tool`."""
        return _results.outcome_or_preview(await self._await(_base.tool_call(name, arguments, idempotency_key)))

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

"""Every row of a read, a batch at a time."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

from . import _results
from ._base import Base
from ._errors import ConnectionFailedError, UsageError
from ._results import Rows

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._native import _Reply


class Reader:
    def __init__(self, connection: Base, reply: _Reply) -> None:
        first = Rows(*_results.rows(reply))
        self.verdict = reply[1]
        """Why it was allowed, and what runs."""
        self.columns = first.columns
        """MongoDB results have none."""
        self.warnings = list(first.warnings)
        """What the server warned of. The list is complete once the last row has been read."""
        self._connection = connection
        self._handle = reply[4]
        self._first: Rows | None = first

    def _begin(self) -> Rows:
        """A second pass would find nothing, and could be taken for an empty result."""
        first, self._first = self._first, None
        if first is None:
            raise UsageError("a stream can be read once; run the query again")
        return first

    def _batch(self, reply: _Reply) -> Rows | None:
        if reply[0]:
            self._handle = None
            return None
        _, rows, _, warnings = _results.rows(reply)
        self.warnings += warnings
        return Rows(self.columns, rows, None, warnings)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of ({', '.join(column.name for column in self.columns)})>"


class Stream(Reader):
    """Iterating gives each row. It holds one of the pool's connections until it ends, is closed or is dropped."""

    def batches(self) -> Iterator[Rows]:
        """The rows in the batches in which they arrive."""
        batch: Rows | None = self._begin()
        try:
            while batch is not None:
                yield batch
                batch = self._batch(self._connection._run({"next_batch": {}}, self._handle))
        finally:
            self._handle = None

    def close(self) -> None:
        """Cancels the read, unless it has ended."""
        handle, self._handle, self._first = self._handle, None, None
        if handle:
            with contextlib.suppress(ConnectionFailedError):
                self._connection._run({"end_stream": {}}, handle)

    def __iter__(self) -> Iterator[Any]:
        for batch in self.batches():
            yield from batch.rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncStream(Reader):
    """`Stream` for asyncio."""

    async def batches(self) -> AsyncIterator[Rows]:
        """The rows in the batches in which they arrive."""
        batch: Rows | None = self._begin()
        try:
            while batch is not None:
                yield batch
                batch = self._batch(await self._connection._await({"next_batch": {}}, self._handle))
        finally:
            self._handle = None

    async def close(self) -> None:
        """Cancels the read, unless it has ended."""
        handle, self._handle, self._first = self._handle, None, None
        if handle:
            with contextlib.suppress(ConnectionFailedError):
                await self._connection._await({"end_stream": {}}, handle)

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for batch in self.batches():
            for row in batch.rows:
                yield row

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

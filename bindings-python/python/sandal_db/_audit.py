"""The audit callback."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable
from typing import TYPE_CHECKING

from ._generated import AuditRecord

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# A write holds its locks while it waits, so a coroutine that never ends must not hold them for ever.
ANSWER_WITHIN_SECONDS = 30


class Sink:
    """Calls the callback for the native module, and sees a coroutine through on the connection's event loop."""

    def __init__(self, callback: Callable[[AuditRecord], object]) -> None:
        self.callback = callback
        self.loop: AbstractEventLoop | None = None

    def __call__(self, record: str) -> None:
        result = self.callback(json.loads(record))
        if inspect.iscoroutine(result):
            import asyncio

            if self.loop is None:
                result.close()
                raise TypeError("an async audit callback needs `connect_async`")
            asyncio.run_coroutine_threadsafe(result, self.loop).result(ANSWER_WITHIN_SECONDS)

    def close(self) -> None:
        """Lets go of the callback. The collector cannot see a cycle that passes through the native module."""

        def refuse(_: AuditRecord) -> None:
            raise ValueError("the connection is closed")

        self.callback = refuse

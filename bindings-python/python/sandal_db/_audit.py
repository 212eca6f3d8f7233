"""The audit callback."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, TypedDict

from ._findings import Decision, Tier

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

# A write holds its locks while it waits, so a coroutine that never ends must not hold them for ever.
ANSWER_WITHIN_SECONDS = 30


class AuditRecord(TypedDict):
    """One line of the audit log. It holds no values, rows or secrets."""

    time: str
    operation: str
    outcome: str
    requester: str | None
    tenant: str | None
    tool: str | None
    client: str | None
    model: str | None
    prompt_version: str | None
    contract_version: str
    trace_id: str | None
    role: str | None
    target: str
    fingerprint: str | None
    query: str | None
    tier: Tier | None
    decision: Decision | None
    rule: str | None
    preview: str | None
    approver: str | None
    rows: int | None
    cascaded: int | None
    duration_ms: float
    sqlstate: str | None
    truncated: bool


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

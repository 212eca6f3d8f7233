"""The agent tools, as plain definitions for any framework."""

from __future__ import annotations

import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from . import _results
from ._async import AsyncConnection
from ._base import Base, Request, consent, run, wait
from ._blocking import Connection
from ._errors import UsageError
from ._native import Session
from ._params import plain
from ._results import Preview
from ._settings import Approval

Answer = Approval | Literal["later", False] | None


@dataclass(frozen=True, repr=False)
class Definition:
    name: str
    description: str
    input_schema: dict[str, Any]
    """The JSON Schema of its arguments."""
    strict_schema: dict[str, Any]
    """The same for strict function calling: every argument is required, and the optional ones may be null."""
    output_schema: dict[str, Any]
    """The JSON Schema of its result, whether the call succeeds or not."""
    annotations: dict[str, bool]
    """Whether it is `read_only`, `destructive` and `idempotent`."""
    _toolkit: Toolkit = field(compare=False)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}({', '.join(self.input_schema['properties'])})>"


class Tool(Definition):
    """A tool for a model: its name, description and JSON Schema, and a call that takes the model's arguments."""

    def call(self, /, **arguments: Any) -> str:
        """Gives a JSON object for the model. A refusal raises nothing: it has `error` and `findings`."""
        return self._toolkit.call(self.name, arguments)

    __call__ = call


class AsyncTool(Definition):
    """`Tool` for asyncio."""

    async def call(self, /, **arguments: Any) -> str:
        """Gives a JSON object for the model; see `Tool.call`."""
        return await self._toolkit.call_async(self.name, arguments)

    __call__ = call


def tools(
    connections: Connection | Mapping[str, Connection], *, approve: Callable[[Preview], Answer] | None = None
) -> list[Tool]:
    """The tools of the MCP server, and the policy's domain tools.

    `connections` is one connection, or several by name. `approve` shows a preview to a person. It returns their
    `Approval`, None if they decline, or `"later"` to park the write in the ledger. It is called again if the write
    went stale meanwhile. Without it only what the policy allows unasked runs.
    """
    toolkit = Toolkit(connections, approve)
    return [Tool(**fields, _toolkit=toolkit) for fields in json.loads(toolkit.session.describe())]


def async_tools(
    connections: AsyncConnection | Mapping[str, AsyncConnection],
    *,
    approve: Callable[[Preview], Answer | Awaitable[Answer]] | None = None,
) -> list[AsyncTool]:
    """The same as `tools`, for asyncio. `approve` may be an async function."""
    toolkit = Toolkit(connections, approve)
    return [AsyncTool(**fields, _toolkit=toolkit) for fields in json.loads(toolkit.session.describe())]


class Toolkit:
    def __init__(self, connections: Base | Mapping[str, Base], approve: Callable[[Preview], Any] | None) -> None:
        named = connections if isinstance(connections, Mapping) else {"default": connections}
        if not all(isinstance(connection, Base) for connection in named.values()):
            raise UsageError("the tools take a connection, or a dict of them by name")
        self.session = Session.tools([(name, connection._session) for name, connection in named.items()])
        self.connections = list(named.values())
        self.approve = approve

    def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        reply = run(self.session, invocation(name, arguments), self.connections)
        while token := reply[3]:
            answer: object = "cancelled"
            try:
                answer = encoded(self.approve(_results.preview(reply))) if self.approve else "unavailable"
            finally:
                # Even if `approve` raised, the waiting write is let go and its end is audited.
                reply = run(self.session, resumption(token, answer), self.connections)
        return str(_results.details(reply)["output"])

    async def call_async(self, name: str, arguments: Mapping[str, Any]) -> str:
        reply = await wait(self.session, invocation(name, arguments), self.connections)
        while token := reply[3]:
            answer: object = "cancelled" if self.approve else "unavailable"
            try:
                if self.approve:
                    said = self.approve(_results.preview(reply))
                    answer = encoded(await said if inspect.isawaitable(said) else said)
            finally:
                reply = await wait(self.session, resumption(token, answer), self.connections)
        return str(_results.details(reply)["output"])


def invocation(name: str, arguments: Mapping[str, Any]) -> Request:
    return {"call": {"name": name, "arguments": json.dumps(arguments, default=plain)}}


def encoded(said: Answer) -> object:
    if said == "later":
        return said
    return "declined" if said is None or said is False else {"approved": consent(said)}


def resumption(token: str, answer: object) -> Request:
    return {"resume": {"token": token, "answer": answer}}

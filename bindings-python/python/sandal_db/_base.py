"""What the blocking and the asyncio connection share: everything but the waiting."""

from __future__ import annotations

import atexit
import copy
import json
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypedDict

from . import _params, _sqlite
from ._audit import Sink
from ._errors import ConfigError, SandalError, UsageError
from ._generated import AuditRecord, Context, Dialect, Policy, WriteState
from ._guard import Guard, restored
from ._native import Handle, Session
from ._results import Preview
from ._settings import Approval, PolicySource, policy_json, settings_json, with_text_values

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._native import _Reply

Request = dict[str, Any]
Write = _params.Query | Sequence[_params.Query | tuple[_params.Query, _params.Params]]
Url = str | os.PathLike[str]


class Options(Policy, total=False):
    audit: Callable[[AuditRecord], object] | str | os.PathLike[str] | None
    context: Context
    pool_size: int
    connect_timeout: float
    schema_ttl: float
    key: str | None
    ledger: Url | None


class WriteOptions(TypedDict, total=False):
    rehearse: bool
    no_undo: bool
    reason: str | None


class Listing(TypedDict, total=False):
    state: WriteState
    requester: str
    table: str
    since: datetime
    until: datetime
    limit: int | None
    offset: int


SETTINGS = Options.__annotations__.keys() - Policy.__annotations__.keys() - {"audit"}


class Base:
    dialect: Dialect
    """`postgres`, `mysql`, `sqlite` or `mongodb`."""
    target: str
    """The URL or path, with no password."""

    def __init__(self, url: Url, policy: PolicySource, options: Options) -> None:
        if not isinstance(url, (str, os.PathLike)):
            raise ConfigError(f"the URL must be a str or a path, not `{type(url).__name__}`")
        keywords: dict[str, Any] = dict(options)
        settings = {name: keywords.pop(name, None) for name in SETTINGS}
        audit = keywords.pop("audit", None)
        self._sink = Sink(audit) if callable(audit) else None
        settings["audit_file"] = None if self._sink else audit
        settings["context"] = with_text_values(settings["context"])
        settings["sqlite_process"] = _sqlite.launcher()
        self._session = Session(os.fspath(url), policy_json(policy, keywords), settings_json(settings), self._sink)
        self._owner: Base | None = None
        self._was_interrupted = False
        self._placeholders: str | None = None
        vars(self).update(json.loads(self._session.describe()))

    def with_context(self, **context: Unpack[Context]) -> Self:
        """The same database for another caller. It shares this connection's pool, and closing it does nothing."""
        view = copy.copy(self)
        view._session = self._session.with_context(settings_json(with_text_values(context)))
        view._owner = self._owner or self
        return view

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dialect} {self.target}>"

    def _statement(self, action: str, query: _params.Query, params: _params.Params) -> Request:
        return {action: _params.statement(self.dialect, query, params, self._placeholders)}

    def _preview(self, write: Write, params: _params.Params, options: WriteOptions) -> Request:
        steps: list[Sequence[Any]]
        if not isinstance(write, (list, tuple)):
            steps = [(write, params)]
        elif params:
            raise UsageError("give each step its own parameters, as `(query, params)`")
        else:
            steps = [step if isinstance(step, (list, tuple)) else (step, ()) for step in write]
        if any(len(step) != 2 for step in steps):
            raise UsageError("a step is a query, or `(query, params)`")
        statements = [_params.statement(self.dialect, query, values, self._placeholders) for query, values in steps]
        return writing("preview", steps=statements, options=options)

    def _guard(self, knowledge: _Reply) -> Guard:
        return restored(Guard, self.dialect, json.loads(self._session.policy()), knowledge[0] or "{}")

    def _can_close(self) -> bool:
        return self._owner is None and not self._session.is_inherited()

    def _closed(self) -> None:
        atexit.unregister(self._linger)
        if self._sink:
            self._sink.close()

    def _interrupted(self) -> None:
        """A cancellation travels to the server in the background, so the process must not exit ahead of it."""
        owner = self._owner or self
        if not owner._was_interrupted:
            owner._was_interrupted = True
            atexit.register(owner._linger)

    def _linger(self) -> None:
        if self._can_close():
            self._session.run(_params.dumps({"close": {"within_ms": 2000}}), None)

    def _run(self, request: Request, handle: Handle | None = None) -> _Reply:
        return run(self._session, request, (self,), handle)

    def _await(self, request: Request, handle: Handle | None = None) -> Awaitable[_Reply]:
        return wait(self._session, request, (self,), handle)


def run(session: Session, request: Request, connections: Sequence[Base], handle: Handle | None = None) -> _Reply:
    try:
        return session.run(_params.dumps(request), handle)
    except (KeyboardInterrupt, SystemExit):
        for connection in connections:
            connection._interrupted()
        raise


async def wait(session: Session, request: Request, connections: Sequence[Base], handle: Handle | None = None) -> _Reply:
    # Programs that never await do not pay for these imports.
    import asyncio

    import sandal_db._loops as loops

    loop = asyncio.get_running_loop()
    for connection in connections:
        if connection._sink:
            connection._sink.loop = loop
    try:
        return await loops.call(loop, session, _params.dumps(request), handle)
    except SandalError:
        raise
    except BaseException:
        for connection in connections:
            connection._interrupted()
        raise


def handle_of(preview: Preview) -> Handle:
    if not isinstance(preview, Preview):
        raise UsageError(f"expected what `preview` or `load_preview` returned, not `{type(preview).__name__}`")
    return preview._handle


def consent(approval: Approval | None) -> Mapping[str, Any]:
    if not isinstance(approval, Approval | None):
        raise UsageError(f"an approval must be `Approval(by=...)`, not `{type(approval).__name__}`")
    return vars(approval) if approval else {}


def writing(call: str, /, **fields: Any) -> Request:
    return {"write": {call: fields}}


def tool_call(name: str, arguments: Mapping[str, Any] | None, idempotency_key: str | None) -> Request:
    return writing("call_tool", name=name, arguments=arguments or {}, idempotency_key=idempotency_key)


def listing(filters: Listing) -> Request:
    fields = {name: value.timestamp() if isinstance(value, datetime) else value for name, value in filters.items()}
    return writing("list", **{"limit": 100, **fields})

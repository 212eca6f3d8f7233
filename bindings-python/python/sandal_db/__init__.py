"""A guardrail between AI agents and PostgreSQL, MySQL, SQLite and MongoDB.

>>> Guard("postgres").check("SELECT * FROM users").query
'SELECT * FROM users LIMIT 100'

`Guard` only checks. `connect` and `connect_async` also run bounded reads, and writes held to their preview.
"""

from ._async import AsyncConnection, connect_async
from ._audit import AuditRecord
from ._blocking import Connection, connect
from ._errors import (
    ApprovalError,
    AuditError,
    BlockedError,
    ConfigError,
    ConnectionFailedError,
    DatabaseError,
    ExceededError,
    OutcomeUnknownError,
    QueryTimeoutError,
    SandalError,
    UsageError,
)
from ._findings import Decision, Dialect, DryRun, Finding, Lock, ScriptStatement, Span, Tier
from ._guard import Guard
from ._native import Verdict, __version__, idempotency_table
from ._results import Column, Explanation, Outcome, Preview, QueryResult, Rows, ServerWarning, TableRows
from ._schema import Field, ForeignKey, Index, Schema, Table
from ._settings import Approval, Context, Policy
from ._tools import AsyncTool, Tool, async_tools, tools

__all__ = [
    "Approval",
    "ApprovalError",
    "AsyncConnection",
    "AsyncTool",
    "AuditError",
    "AuditRecord",
    "BlockedError",
    "Column",
    "ConfigError",
    "Connection",
    "ConnectionFailedError",
    "Context",
    "DatabaseError",
    "Decision",
    "Dialect",
    "DryRun",
    "ExceededError",
    "Explanation",
    "Field",
    "Finding",
    "ForeignKey",
    "Guard",
    "Index",
    "Lock",
    "Outcome",
    "OutcomeUnknownError",
    "Policy",
    "Preview",
    "QueryResult",
    "QueryTimeoutError",
    "Rows",
    "SandalError",
    "Schema",
    "ScriptStatement",
    "ServerWarning",
    "Span",
    "Table",
    "TableRows",
    "Tier",
    "Tool",
    "UsageError",
    "Verdict",
    "__version__",
    "async_tools",
    "connect",
    "connect_async",
    "idempotency_table",
    "tools",
]

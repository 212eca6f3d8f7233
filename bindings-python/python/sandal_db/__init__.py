"""A guardrail between AI agents and PostgreSQL, MySQL, SQLite and MongoDB.

>>> Guard("postgres").check("SELECT * FROM users").query
'SELECT * FROM users LIMIT 100'

`Guard` only checks. `connect` and `connect_async` also run bounded reads, and writes held to their preview.
"""

from ._async import AsyncConnection, connect_async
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
    StalePreviewError,
    UndoConflictError,
    UsageError,
)
from ._generated import (
    AuditRecord,
    Change,
    Column,
    Context,
    Decision,
    Dialect,
    DryRun,
    Field,
    Finding,
    ForeignKey,
    Index,
    LedgerEntry,
    Lock,
    Mask,
    Policy,
    ReviewFinding,
    Sample,
    ScriptStatement,
    ServerWarning,
    Span,
    Table,
    TableRows,
    Tier,
    WriteState,
)
from ._guard import Guard
from ._native import Verdict, __version__, idempotency_table
from ._results import Explanation, Outcome, Preview, QueryResult, Rows, Schema
from ._settings import Approval
from ._stream import AsyncStream, Stream
from ._tools import AsyncTool, Tool, async_tools, tools

__all__ = [
    "Approval",
    "ApprovalError",
    "AsyncConnection",
    "AsyncStream",
    "AsyncTool",
    "AuditError",
    "AuditRecord",
    "BlockedError",
    "Change",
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
    "LedgerEntry",
    "Lock",
    "Mask",
    "Outcome",
    "OutcomeUnknownError",
    "Policy",
    "Preview",
    "QueryResult",
    "QueryTimeoutError",
    "ReviewFinding",
    "Rows",
    "Sample",
    "SandalError",
    "Schema",
    "ScriptStatement",
    "ServerWarning",
    "Span",
    "StalePreviewError",
    "Stream",
    "Table",
    "TableRows",
    "Tier",
    "Tool",
    "UndoConflictError",
    "UsageError",
    "Verdict",
    "WriteState",
    "__version__",
    "async_tools",
    "connect",
    "connect_async",
    "idempotency_table",
    "tools",
]

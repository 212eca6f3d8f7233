# Generated from the Rust types by bridge/src/types. Do not edit.
# ruff: noqa: E501
# fmt: off

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict
from uuid import UUID


class AuditRecord(TypedDict):
    """One line of the audit log. Later releases only add fields."""
    time: str
    """When it was written, in RFC 3339 form."""
    operation: str
    """`query`, `explain`, `preview`, `execute`, `schema`, `connect`, `role` or `doctor`."""
    outcome: str
    """`ok`, `started`, `cancelled`, `precondition_failed`, `already_applied`, or the code of the error."""
    requester: str | None
    """From the context."""
    tenant: str | None
    """From the context."""
    tool: str | None
    """From the context, or the name of the domain tool."""
    client: str | None
    """From the context."""
    model: str | None
    """From the context."""
    prompt_version: str | None
    """From the context."""
    contract_version: str
    """From the context, or else Sandal's version."""
    trace_id: str | None
    """From the context. It ties the record to the host's own logs and traces."""
    role: str | None
    """The PostgreSQL role of the context."""
    target: str
    """The database, with no password."""
    fingerprint: str | None
    """The verdict's fingerprint."""
    query: str | None
    """The query without its values and comments."""
    tier: Tier | None
    """The verdict's tier."""
    decision: Decision | None
    """The verdict's decision."""
    rule: str | None
    """The id of the rule that blocked the operation."""
    preview: str | None
    """The id of the preview, which ties a write's records together."""
    approver: str | None
    """Who approved the write."""
    rows: int | None
    """The rows returned, counted or changed."""
    cascaded: int | None
    """The rows that foreign keys change besides."""
    duration_ms: float
    """How long it had taken, in milliseconds."""
    sqlstate: str | None
    """The server's SQLSTATE or error code."""
    truncated: bool
    """Whether rows were left out of the result."""


@dataclass(frozen=True)
class DryRun:
    """A read-only query that counts rows."""
    table: str
    """The table that the counted rows belong to."""
    query: str
    """The query. It yields one number; for MongoDB, `{n}` or nothing for zero."""
    params: list[int]
    """The zero-based positions, among the caller's parameters, of those that it takes."""


@dataclass(frozen=True)
class Finding:
    """One thing that the guard noticed: what it is, where, and what to write instead."""
    rule: str
    """The rule's id."""
    message: str
    """One lower-case line that says what the operation does."""
    hint: str
    """What to do about it."""
    span: Span | None = field(default=None, kw_only=True)
    """The text that caused it."""
    suggestion: str | None = field(default=None, kw_only=True)
    """Safer SQL. Several steps are separated by `;` and a new line, and are sent one at a time."""
    lock: Lock | None = field(default=None, kw_only=True)
    """The table lock that a schema change takes."""


class Lock(NamedTuple):
    """A table lock, and what must wait while it is held."""
    mode: str
    """The engine's name for it, such as `ACCESS EXCLUSIVE`."""
    blocks: str
    """`reads and writes`, `writes` or `other schema changes`."""


@dataclass(frozen=True)
class ReviewFinding:
    """One thing that the review of a migration noticed."""
    line: int
    """The line on which the statement starts, counted from 1."""
    rule: str
    """The rule's id."""
    severity: Severity
    """How grave it is."""
    message: str
    """What the statement does."""
    hint: str
    """What to do about it."""
    suggestion: str | None = field(default=None, kw_only=True)
    """Safer SQL. Several steps are separated by `;` and a new line, and each needs a transaction of its own."""
    table: str | None = field(default=None, kw_only=True)
    """The table that it is about."""
    lock: Lock | None = field(default=None, kw_only=True)
    """The lock on that table. For MySQL, its mode is a clause such as `ALGORITHM=INPLACE, LOCK=NONE`."""


class Span(NamedTuple):
    """A range of the query, in UTF-8 bytes."""
    start: int
    """The first byte."""
    end: int
    """The byte after the last."""


@dataclass(frozen=True)
class Change:
    """What a write does to the rows of one table, for one reason."""
    table: str
    """The table. One that the access rules close, or that the engine cannot name, is described in brackets."""
    action: ChangeAction
    """What happens to its rows."""
    cause: Cause
    """Why."""
    rows: int
    """How many rows."""
    step: int | None = field(default=None, kw_only=True)
    """In a write of several statements, the number of the one that does it, from 1."""
    sample: list[Sample]
    """Up to five of the rows, with closed columns left out and masks applied."""


class Column(NamedTuple):
    """A column of a result."""
    name: str
    """Its name, which need not be unique."""
    type: str
    """The engine's name for its type, such as `int8`."""


@dataclass(frozen=True)
class ExplanationDetails:
    """How the engine would run a statement."""
    plan: Any
    """The engine's plan."""
    cost: float | None
    """The planner's estimate, in its own units. SQLite and MongoDB have none."""
    truncated: bool
    """Whether `max_bytes` left part of the plan out."""


@dataclass(frozen=True)
class Field:
    """A column of a table, or a field of a collection."""
    name: str
    """Its name."""
    reference: str
    """How a query names it: quoted only where it must be."""
    type: str
    """Its type, as the engine spells it."""
    nullable: bool
    """Whether it may be null or missing."""
    comment: str | None
    """Its comment."""
    default: str | None
    """Its default, as SQL."""
    identity: str | None
    """`always` or `by default`, if the engine numbers it."""
    generated: str | None
    """The expression that it is computed from, or `(expression)` if that names a closed column."""
    labels: list[str]
    """The labels of its enum, in order."""
    mask: Mask | None
    """How it is masked."""


@dataclass(frozen=True)
class ForeignKey:
    """A foreign key."""
    columns: list[str]
    """The referring columns."""
    table: str
    """The `Table::reference` of the table that they refer to."""
    references: list[str]
    """The columns that they refer to."""
    on_delete: str
    """What deleting the parent does: `cascade`, `set null`, `set default`, `restrict` or `no action`."""


@dataclass(frozen=True)
class Impact:
    """What a `Preview` found."""
    affected: int | None
    """The rows that the statements select, insert or destroy, without cascades."""
    changes: list[Change]
    """Which rows of which tables would change, how, and why."""
    cascades: list[TableRows]
    """The rows that foreign keys would delete or update besides, in each table that has any."""
    lost: list[TableRows]
    """The rows that DDL would destroy, or destroy values of, in each table that has any."""
    ceiling: int | None
    """The most rows that the statements and their foreign keys may change, unless an approval names another number."""
    trigger_rows: int
    """The most rows that triggers may update or delete besides."""
    pinned: bool
    """It updates or deletes rows, and an approval holds only for those very rows, by key."""
    uncounted: bool
    """It changes rows that could not all be counted, so an approval must name a ceiling or accept that there is none."""
    atomic: bool
    """A failure undoes all of it."""
    undoable: bool
    """It can be undone after it has been committed."""
    rehearsed: bool
    """It was run and rolled back, so its numbers are measured."""
    expires: str
    """Until when it can be approved, in RFC 3339 form."""
    triggers: list[str]
    """The triggers that would fire, as `name on table`."""
    notes: list[str]
    """What else a person should know before approving."""


@dataclass(frozen=True)
class Index:
    """An index."""
    name: str
    """Its name."""
    columns: list[str]
    """Its keys: each a column's name, or else an expression."""
    unique: bool
    """Whether it is unique."""
    predicate: str | None
    """The condition of a partial index."""


@dataclass(frozen=True)
class LedgerEntry:
    """One write in the `Ledger`. Times are in RFC 3339 form."""
    id: str
    """The id of its preview."""
    state: WriteState
    """Where it stands."""
    running: bool
    """Its state is `unknown` only because it has not had the time to end."""
    target: str
    """Its database, with no login."""
    query: str
    """Its statements. Once it is answered, they have no values or comments."""
    params: list[Any]
    """Its parameters, until it is answered."""
    requester: str | None
    """Who asked."""
    tenant: str | None
    """For which tenant."""
    approver: str | None
    """Who approved or declined it."""
    reason: str | None
    """Why the requester wanted it, in their own words."""
    answer: str | None
    """Why it was declined, or failed."""
    created: str
    """When it was previewed."""
    answered: str | None
    """When it was approved or declined."""
    expires: str
    """Until when it can be approved."""
    tier: Tier
    """The tier of its verdict."""
    phrase: str | None
    """What an approver must type, while it is pending."""
    findings: list[str]
    """What the guard noticed, while it is pending."""
    affected: int | None
    """The rows that its statements changed, or would change."""
    left_out: int
    """The rows that had come to match since its preview, and were left alone."""
    undoable: bool
    """The ledger holds the rows that an undo needs."""
    undoes: str | None
    """The write that this one undoes."""
    replaced_by: str | None
    """The preview that was made when this one went stale or was exceeded."""
    changes: list[Change]
    """What it changed, or would change. The samples go with the undo data."""
    preview: Impact | None
    """Its preview, while it is pending."""


@dataclass(frozen=True)
class Mask:
    """How a masked column is shown and searched: `"hidden"`, or `{ show = "token", lookup = true }`."""
    show: Show
    """What stands in for a value."""
    lookup: bool
    """A filter may test it for a value that the caller already knows."""


@dataclass
class OutcomeDetails:
    """What a write did."""
    id: str
    """The id of its preview, by which `undo` finds it."""
    status: Status
    """Always `applied`, except for a domain tool."""
    affected: int | None
    """The rows that the statements changed, or for a failed precondition, would have changed."""
    left_out: int
    """The rows that had come to match since the preview, and were left alone."""
    cascades: list[TableRows]
    """The rows that foreign keys changed besides."""
    changes: list[Change]
    """Which rows of which tables changed, how, and why."""
    undoable: bool
    """The ledger holds the rows that an undo needs."""


@dataclass(frozen=True)
class PreviewDetails:
    """What a write would do."""
    id: str
    """Names it in approvals, in the audit log and in the ledger."""
    query: str
    """Its statements, as one text."""
    steps: list[str]
    """Each of its statements."""
    needs_approval: bool
    """Whether a person must approve it."""
    phrase: str | None
    """What the person must type, if anything."""
    requester: str | None
    """Who asked for it."""
    tenant: str | None
    """For which tenant."""
    reason: str | None
    """Why the requester wants it, in their own words."""
    undoes: str | None
    """The id of the write that it undoes."""
    affected: int | None
    """The rows that the statements select, insert or destroy, without cascades."""
    changes: list[Change]
    """Which rows of which tables would change, how, and why."""
    cascades: list[TableRows]
    """The rows that foreign keys would delete or update besides, in each table that has any."""
    lost: list[TableRows]
    """The rows that DDL would destroy, or destroy values of, in each table that has any."""
    ceiling: int | None
    """The most rows that the statements and their foreign keys may change, unless an approval names another number."""
    trigger_rows: int
    """The most rows that triggers may update or delete besides."""
    pinned: bool
    """It updates or deletes rows, and an approval holds only for those very rows, by key."""
    uncounted: bool
    """It changes rows that could not all be counted, so an approval must name a ceiling or accept that there is none."""
    atomic: bool
    """A failure undoes all of it."""
    undoable: bool
    """It can be undone after it has been committed."""
    rehearsed: bool
    """It was run and rolled back, so its numbers are measured."""
    expires: str
    """Until when it can be approved, in RFC 3339 form."""
    triggers: list[str]
    """The triggers that would fire, as `name on table`."""
    notes: list[str]
    """What else a person should know before approving."""
    text: str
    """What to show the person."""


@dataclass(frozen=True)
class Sample:
    """One row of a `Change`. An update shows the columns that it assigns, and long values are cut short."""
    key: dict[str, Any]
    """The columns of its key, as far as they are known and open."""
    before: dict[str, Any] | None
    """Its values before the write, unless it is new."""
    after: dict[str, Any] | None
    """Its values after the write, unless it is deleted. A value that only the write itself can tell is left out."""


@dataclass(frozen=True)
class SchemaDetails:
    """What a database holds, as far as the access rules let a caller see it."""
    server: str
    """The server's product and version."""
    tables: list[Table]
    """In order of schema, then name."""
    functions: list[str]
    """The database's own functions that a query may call, such as `tax(numeric) -> numeric`. Those of extensions follow, by name alone."""
    text: str
    """The compact form for prompts."""


class ScriptStatement(NamedTuple):
    """One statement of a script."""
    text: str
    """From its first word to its last, without the semicolon."""
    span: Span
    """Where the script has that text."""
    complete: bool
    """False if the script ends inside one of its strings, comments, brackets or bodies."""


class ServerWarning(NamedTuple):
    """A warning from the server. `Display` gives it as one line."""
    level: WarningLevel
    """How much it matters, in the server's view."""
    code: str
    """PostgreSQL's SQLSTATE, or MySQL's error number."""
    message: str | None
    """The server's text. It may quote values, so it is withheld when the policy has data rules."""


@dataclass(frozen=True)
class Table:
    """A table, view or collection. `Display` gives its compact text form."""
    schema: str | None
    """Its PostgreSQL schema, or its database in MySQL."""
    name: str
    """Its own name."""
    reference: str
    """How a query names it: qualified and quoted only where it must be."""
    kind: TableKind
    """Its kind."""
    comment: str | None
    """Its comment."""
    rows: int | None
    """The engine's estimate of its rows."""
    columns: list[Field]
    """Its columns. For MongoDB, the fields seen in a sample, with nested ones as dotted paths."""
    primary_key: list[str]
    """The columns of its primary key."""
    foreign_keys: list[ForeignKey]
    """Its foreign keys."""
    indexes: list[Index]
    """Its indexes, other than the primary key's."""
    checks: list[str]
    """The conditions of its CHECK constraints, or its MongoDB validator."""
    read_only: bool
    """The policy lets other tables be written, and not this one."""


class TableRows(NamedTuple):
    """A number of rows of one table."""
    table: str
    """The table."""
    rows: int
    """Its rows."""


class Access(TypedDict, total=False):
    """What can be named. `*` in a pattern stands for any run of characters."""
    schemas: Collection[str]
    """The open schemas (databases, in MySQL and SQLite). All are open if unset."""
    tables: Collection[str]
    """The open tables, as `table` or `schema.table`. All are open if unset."""
    deny_tables: Collection[str]
    """Tables that are closed whatever else is open."""
    deny_columns: Collection[str]
    """Closed columns, as `column`, `table.column` or `schema.table.column`; for MongoDB, `collection.path`."""
    functions: Collection[str]
    """Functions that are harmless, besides the built-ins."""
    write_tables: Collection[str]
    """The tables that can be written. All open tables can if it is unset."""
    masks: Mapping[str, MaskRule]
    """How each masked column is shown, by the same patterns as `deny_columns`."""
    may_be_absent: Collection[str]
    """The rules that are meant as written, although they match nothing and a near name exists."""


class Budget(TypedDict, total=False):
    """A number of rows in a stretch of time."""
    rows: int
    """The rows."""
    per: str | timedelta
    """The stretch, which ends now."""


class Context(TypedDict, total=False):
    """Who is asking. It comes from the host, never from the model."""
    requester: str
    """The person or service on whose behalf the call is made."""
    tenant: str | int | UUID
    """Their tenant. Where the policy has `tenancy`, only its rows can be reached."""
    tool: str
    """The tool or command that makes the call."""
    client: str
    """The name that the calling program gives itself, such as an MCP client's. Nothing but the audit log uses it."""
    model: str
    """The model that wrote the query."""
    prompt_version: str
    """The version of the prompt that it was given."""
    contract_version: str
    """The version of the host's tool contract. Audit records default it to Sandal's version."""
    trace_id: str
    """The id of the host's trace or request, which ties audit records to its own logs."""
    role: str
    """A PostgreSQL role to take for this transaction only. Other engines refuse a call that names one."""
    settings: Mapping[str, str | int | UUID]
    """PostgreSQL settings for this transaction only, such as the `app.tenant_id` of a row-level security policy."""
    unmasked: bool
    """They are a person who may see masked values."""


class Decisions(TypedDict, total=False):
    """A decision for each tier, in place of the table's. From `destructive` on, `allow` is an error."""
    read: Decision
    write: Decision
    structural: Decision
    mutation: Decision
    destructive: Decision
    wipe: Decision
    admin: Decision
    forbidden: Decision
    invalid: Decision


class DomainTool(TypedDict, total=False):
    """A read or a write that an operator wrote. It runs even while free-form writes are blocked."""
    description: str
    """What it does, for the model."""
    statement: str
    """One read, one insert, or one filtered update or delete. SQL names an argument as `:name`, and MongoDB as `{"$param": "name"}`. It is empty if the tool has `steps`."""
    steps: Collection[str]
    """Several writes in place of `statement`, which run in order, all or none."""
    rows: RowRange
    """How many rows it must change, in all. Any other number rolls it back. A read has none."""
    trusted: bool
    """It may use denied and masked columns in its filter and assignments. Its results are masked all the same."""
    approval: bool
    """Whether a person must approve each call of a write. True unless set."""
    dialect: Dialect
    """The engine that the statement is for. If unset, it must be sound on at least one."""
    arguments: Mapping[str, ToolArgument]
    """Its arguments, by name."""


class Limits(TypedDict, total=False):
    """Bounds on queries and results."""
    default_rows: int
    """The rows that a read with no limit gets. `max_rows` caps it."""
    max_rows: int
    """The most rows that any read gets."""
    max_bytes: int
    """The most bytes in one result."""
    max_query_bytes: int
    """The longest query, in bytes."""
    timeout: str | timedelta
    """How long a statement may run."""
    lock_timeout: str | timedelta
    """How long a statement may wait for a lock."""
    ddl_timeout: str | timedelta
    """How long approved DDL and maintenance may run."""
    max_cost: float
    """The highest planner's estimate that may run."""
    pinned_rows: int
    """The most rows that a write can be pinned to, and undone for."""
    trigger_rows: int
    """How many rows triggers may update or delete for each previewed row."""
    preview_for: str | timedelta
    """How long a preview can be approved."""
    undo_for: str | timedelta
    """How long the rows that an undo needs are kept."""
    unasked: Budget
    """The most that one requester changes with no approval. There is no such bound unless it is set."""


class Policy(TypedDict, total=False):
    """What may run, on what, and within which limits. Every key is optional, and the default allows only reads."""
    mode: Mode
    """Whether anything but reads can run."""
    threshold: int
    """A mutation of more rows than this is dangerous, and always needs approval."""
    strict: bool
    """Blocks the `wipe` and `admin` tiers. Without it, both need approval."""
    allow_full_wipe: bool
    """Lets a person approve the `wipe` and `admin` tiers."""
    allow_admin: bool
    """Lets a person approve the `admin` tier."""
    placeholders: Placeholders
    """How SQL parameters are written."""
    decisions: Decisions
    """Overrides of the decision table."""
    limits: Limits
    """Bounds on queries and results."""
    access: Access
    """What can be named."""
    tenancy: Tenancy
    """Whose rows are whose. Without it, nothing is filtered."""
    tools: Mapping[str, DomainTool]
    """Writes that the operator wrote, by name."""


class Tenancy(TypedDict, total=False):
    """Whose rows are whose."""
    column: str
    """The column or field that holds the tenant, in every table that has it."""
    shared: Collection[str]
    """The tables that every tenant reads, and none writes."""
    setting: str
    """A PostgreSQL setting that is given the tenant in each transaction, for row-level security."""
    type: ArgumentType
    """The type of the tenant in MongoDB; `string` unless set."""
    tables: Mapping[str, TenantRule]
    """The tables that find their tenant in another way."""


class ToolArgument(TypedDict, total=False):
    """One argument of a `Tool`."""
    type: ArgumentType
    """Its type; `string` unless set."""
    description: str
    """What it means, for the model."""
    choices: Collection[Any]
    """The only values that it may take. An identifier must have some."""
    minimum: float
    """The smallest number."""
    maximum: float
    """The largest number."""
    max_length: int
    """The most characters."""
    optional: bool
    """It may be left out, and is then null."""
    context: ContextValue
    """The host supplies it, and the model can neither see nor set it."""


Decision: TypeAlias = Literal["allow", "confirm", "block"]
"""What the policy says about an operation, from most to least permissive."""
Severity: TypeAlias = Literal["note", "warning", "error"]
"""How grave a `ReviewFinding` is."""
Tier: TypeAlias = Literal["read", "write", "structural", "mutation", "destructive", "wipe", "admin", "forbidden", "invalid"]
"""The risk of an operation, from least to most. An operation takes the highest tier that any part of it reaches."""
Cause: TypeAlias = Literal["statement", "foreign_key", "trigger"]
"""Why a row changes."""
ChangeAction: TypeAlias = Literal["insert", "update", "delete"]
"""What happens to a row."""
Show: TypeAlias = Literal["hidden", "token", "last4"]
"""What stands in for a masked value, from least to most telling."""
Status: TypeAlias = Literal["applied", "precondition_failed", "already_applied"]
"""How a write ended, when it did not end in an error."""
TableKind: TypeAlias = Literal["table", "view", "materialized_view", "collection"]
"""What kind of thing a `Table` is."""
WarningLevel: TypeAlias = Literal["note", "warning"]
"""How much a `Warning` matters."""
WriteState: TypeAlias = Literal["pending", "declined", "expired", "applied", "failed", "unknown", "undone"]
"""Where a write stands."""
ArgumentType: TypeAlias = Literal["string", "integer", "number", "decimal", "boolean", "timestamp", "uuid", "object_id", "identifier"]
"""The type of an `Argument`."""
ContextValue: TypeAlias = Literal["requester", "tenant"]
"""A value of the caller's context."""
Dialect: TypeAlias = Literal["postgres", "mysql", "sqlite", "mongodb"]
"""A query language."""
Mode: TypeAlias = Literal["read-only", "read-write"]
"""Whether anything but reads can run."""
Placeholders: TypeAlias = Literal["native", "pyformat", "named", "format"]
"""How SQL parameters are written, named as in Python's DB-API. Rewrites and counts keep the style."""
MaskRule: TypeAlias = Show | Mapping[str, Any]
"""How a masked column is shown and searched: `"hidden"`, or `{ show = "token", lookup = true }`."""
RowRange: TypeAlias = int | Mapping[str, Any]
"""A number of rows: `1`, or `{ min = 1, max = 10 }`."""
TenantRule: TypeAlias = str | Mapping[str, Any]
"""How one table finds the tenant of a row."""

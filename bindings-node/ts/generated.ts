// Generated from the Rust types by bridge/src/types. Do not edit.

/** One line of the audit log. Later releases only add fields. */
export interface AuditRecord {
  /** When it was written, in RFC 3339 form. */
  time: string
  /** `query`, `explain`, `preview`, `execute`, `schema`, `connect`, `role` or `doctor`. */
  operation: string
  /** `ok`, `started`, `cancelled`, `precondition_failed`, `already_applied`, or the code of the error. */
  outcome: string
  /** From the context. */
  requester: string | null
  /** From the context. */
  tenant: string | null
  /** From the context, or the name of the domain tool. */
  tool: string | null
  /** From the context. */
  client: string | null
  /** From the context. */
  model: string | null
  /** From the context. */
  prompt_version: string | null
  /** From the context, or else Sandal's version. */
  contract_version: string
  /** From the context. It ties the record to the host's own logs and traces. */
  trace_id: string | null
  /** The PostgreSQL role of the context. */
  role: string | null
  /** The database, with no password. */
  target: string
  /** The verdict's fingerprint. */
  fingerprint: string | null
  /** The query without its values and comments. */
  query: string | null
  /** The verdict's tier. */
  tier: Tier | null
  /** The verdict's decision. */
  decision: Decision | null
  /** The id of the rule that blocked the operation. */
  rule: string | null
  /** The id of the preview, which ties a write's records together. */
  preview: string | null
  /** Who approved the write. */
  approver: string | null
  /** The rows returned, counted or changed. */
  rows: number | null
  /** The rows that foreign keys change besides. */
  cascaded: number | null
  /** How long it had taken, in milliseconds. */
  duration_ms: number
  /** The server's SQLSTATE or error code. */
  sqlstate: string | null
  /** Whether rows were left out of the result. */
  truncated: boolean
}

/** What the policy says about an operation, from most to least permissive. */
export type Decision = 'allow' | 'confirm' | 'block'

/** A read-only query that counts rows. */
export interface DryRun {
  /** The table that the counted rows belong to. */
  table: string
  /** The query. It yields one number; for MongoDB, `{n}` or nothing for zero. */
  query: string
  /** The zero-based positions, among the caller's parameters, of those that it takes. */
  params: Array<number>
}

/** One thing that the guard noticed: what it is, where, and what to write instead. */
export interface Finding {
  /** The rule's id. */
  rule: string
  /** One lower-case line that says what the operation does. */
  message: string
  /** What to do about it. */
  hint: string
  /** The text that caused it. */
  span?: Span
  /** Safer SQL. Several steps are separated by `;` and a new line, and are sent one at a time. */
  suggestion?: string
  /** The table lock that a schema change takes. */
  lock?: Lock
}

/** A table lock, and what must wait while it is held. */
export interface Lock {
  /** The engine's name for it, such as `ACCESS EXCLUSIVE`. */
  mode: string
  /** `reads and writes`, `writes` or `other schema changes`. */
  blocks: string
}

/** One thing that the review of a migration noticed. */
export interface ReviewFinding {
  /** The line on which the statement starts, counted from 1. */
  line: number
  /** The rule's id. */
  rule: string
  /** How grave it is. */
  severity: Severity
  /** What the statement does. */
  message: string
  /** What to do about it. */
  hint: string
  /** Safer SQL. Several steps are separated by `;` and a new line, and each needs a transaction of its own. */
  suggestion?: string
  /** The table that it is about. */
  table?: string
  /** The lock on that table. For MySQL, its mode is a clause such as `ALGORITHM=INPLACE, LOCK=NONE`. */
  lock?: Lock
}

/** How grave a `ReviewFinding` is. */
export type Severity = 'note' | 'warning' | 'error'

/** A range of the query, in UTF-8 bytes. */
export interface Span {
  /** The first byte. */
  start: number
  /** The byte after the last. */
  end: number
}

/** The risk of an operation, from least to most. An operation takes the highest tier that any part of it reaches. */
export type Tier = 'read' | 'write' | 'structural' | 'mutation' | 'destructive' | 'wipe' | 'admin' | 'forbidden' | 'invalid'

/** What an operation is, and whether it may run. */
export interface VerdictJson {
  decision: Decision
  tier: Tier
  unbounded: boolean
  dangerous: boolean
  phrase: string | null
  query: string | null
  row_limit: number | null
  limited: boolean
  query_if_approved: string | null
  dry_run: Array<DryRun>
  tables: Array<string>
  fingerprint: string
  findings: Array<Finding>
}

/** Why a row changes. */
export type Cause = 'statement' | 'foreign_key' | 'trigger'

/** What a write does to the rows of one table, for one reason. */
export interface Change {
  /** The table. One that the access rules close, or that the engine cannot name, is described in brackets. */
  table: string
  /** What happens to its rows. */
  action: ChangeAction
  /** Why. */
  cause: Cause
  /** How many rows. */
  rows: number
  /** In a write of several statements, the number of the one that does it, from 1. */
  step?: number
  /** Up to five of the rows, with closed columns left out and masks applied. */
  sample: Array<Sample>
}

/** What happens to a row. */
export type ChangeAction = 'insert' | 'update' | 'delete'

/** A column of a result. */
export interface Column {
  /** Its name, which need not be unique. */
  name: string
  /** The engine's name for its type, such as `int8`. */
  type: string
}

/** How the engine would run a statement. */
export interface ExplanationDetails {
  /** The engine's plan. */
  plan: unknown
  /** The planner's estimate, in its own units. SQLite and MongoDB have none. */
  cost: number | null
  /** Whether `max_bytes` left part of the plan out. */
  truncated: boolean
}

/** A column of a table, or a field of a collection. */
export interface Field {
  /** Its name. */
  name: string
  /** How a query names it: quoted only where it must be. */
  reference: string
  /** Its type, as the engine spells it. */
  type: string
  /** Whether it may be null or missing. */
  nullable: boolean
  /** Its comment. */
  comment: string | null
  /** Its default, as SQL. */
  default: string | null
  /** `always` or `by default`, if the engine numbers it. */
  identity: string | null
  /** The expression that it is computed from, or `(expression)` if that names a closed column. */
  generated: string | null
  /** The labels of its enum, in order. */
  labels: Array<string>
  /** How it is masked. */
  mask: Mask | null
}

/** A foreign key. */
export interface ForeignKey {
  /** The referring columns. */
  columns: Array<string>
  /** The `Table::reference` of the table that they refer to. */
  table: string
  /** The columns that they refer to. */
  references: Array<string>
  /** What deleting the parent does: `cascade`, `set null`, `set default`, `restrict` or `no action`. */
  onDelete: string
}

/** What a `Preview` found. */
export interface Impact {
  /** The rows that the statements select, insert or destroy, without cascades. */
  affected: number | null
  /** Which rows of which tables would change, how, and why. */
  changes: Array<Change>
  /** The rows that foreign keys would delete or update besides, in each table that has any. */
  cascades: Array<TableRows>
  /** The rows that DDL would destroy, or destroy values of, in each table that has any. */
  lost: Array<TableRows>
  /** The most rows that the statements and their foreign keys may change, unless an approval names another number. */
  ceiling: number | null
  /** The most rows that triggers may update or delete besides. */
  triggerRows: number
  /** It updates or deletes rows, and an approval holds only for those very rows, by key. */
  pinned: boolean
  /** It changes rows that could not all be counted, so an approval must name a ceiling or accept that there is none. */
  uncounted: boolean
  /** A failure undoes all of it. */
  atomic: boolean
  /** It can be undone after it has been committed. */
  undoable: boolean
  /** It was run and rolled back, so its numbers are measured. */
  rehearsed: boolean
  /** Until when it can be approved, in RFC 3339 form. */
  expires: string
  /** The triggers that would fire, as `name on table`. */
  triggers: Array<string>
  /** What else a person should know before approving. */
  notes: Array<string>
}

/** An index. */
export interface Index {
  /** Its name. */
  name: string
  /** Its keys: each a column's name, or else an expression. */
  columns: Array<string>
  /** Whether it is unique. */
  unique: boolean
  /** The condition of a partial index. */
  predicate: string | null
}

/** One write in the `Ledger`. Times are in RFC 3339 form. */
export interface LedgerEntry {
  /** The id of its preview. */
  id: string
  /** Where it stands. */
  state: WriteState
  /** Its state is `unknown` only because it has not had the time to end. */
  running: boolean
  /** Its database, with no login. */
  target: string
  /** Its statements. Once it is answered, they have no values or comments. */
  query: string
  /** Its parameters, until it is answered. */
  params: Array<unknown>
  /** Who asked. */
  requester: string | null
  /** For which tenant. */
  tenant: string | null
  /** Who approved or declined it. */
  approver: string | null
  /** Why the requester wanted it, in their own words. */
  reason: string | null
  /** Why it was declined, or failed. */
  answer: string | null
  /** When it was previewed. */
  created: string
  /** When it was approved or declined. */
  answered: string | null
  /** Until when it can be approved. */
  expires: string
  /** The tier of its verdict. */
  tier: Tier
  /** What an approver must type, while it is pending. */
  phrase: string | null
  /** What the guard noticed, while it is pending. */
  findings: Array<string>
  /** The rows that its statements changed, or would change. */
  affected: number | null
  /** The rows that had come to match since its preview, and were left alone. */
  leftOut: number
  /** The ledger holds the rows that an undo needs. */
  undoable: boolean
  /** The write that this one undoes. */
  undoes: string | null
  /** The preview that was made when this one went stale or was exceeded. */
  replacedBy: string | null
  /** What it changed, or would change. The samples go with the undo data. */
  changes: Array<Change>
  /** Its preview, while it is pending. */
  preview: Impact | null
}

/** How a masked column is shown and searched: `"hidden"`, or `{ show = "token", lookup = true }`. */
export interface Mask {
  /** What stands in for a value. */
  show: Show
  /** A filter may test it for a value that the caller already knows. */
  lookup: boolean
}

/** What a write did. */
export interface OutcomeDetails {
  /** The id of its preview, by which `undo` finds it. */
  id: string
  /** Always `applied`, except for a domain tool. */
  status: Status
  /** The rows that the statements changed, or for a failed precondition, would have changed. */
  affected: number | null
  /** The rows that had come to match since the preview, and were left alone. */
  leftOut: number
  /** The rows that foreign keys changed besides. */
  cascades: Array<TableRows>
  /** Which rows of which tables changed, how, and why. */
  changes: Array<Change>
  /** The ledger holds the rows that an undo needs. */
  undoable: boolean
}

/** What a write would do. */
export interface PreviewDetails {
  /** Names it in approvals, in the audit log and in the ledger. */
  id: string
  /** Its statements, as one text. */
  query: string
  /** Each of its statements. */
  steps: Array<string>
  /** Whether a person must approve it. */
  needsApproval: boolean
  /** What the person must type, if anything. */
  phrase: string | null
  /** Who asked for it. */
  requester: string | null
  /** For which tenant. */
  tenant: string | null
  /** Why the requester wants it, in their own words. */
  reason: string | null
  /** The id of the write that it undoes. */
  undoes: string | null
  /** The rows that the statements select, insert or destroy, without cascades. */
  affected: number | null
  /** Which rows of which tables would change, how, and why. */
  changes: Array<Change>
  /** The rows that foreign keys would delete or update besides, in each table that has any. */
  cascades: Array<TableRows>
  /** The rows that DDL would destroy, or destroy values of, in each table that has any. */
  lost: Array<TableRows>
  /** The most rows that the statements and their foreign keys may change, unless an approval names another number. */
  ceiling: number | null
  /** The most rows that triggers may update or delete besides. */
  triggerRows: number
  /** It updates or deletes rows, and an approval holds only for those very rows, by key. */
  pinned: boolean
  /** It changes rows that could not all be counted, so an approval must name a ceiling or accept that there is none. */
  uncounted: boolean
  /** A failure undoes all of it. */
  atomic: boolean
  /** It can be undone after it has been committed. */
  undoable: boolean
  /** It was run and rolled back, so its numbers are measured. */
  rehearsed: boolean
  /** Until when it can be approved, in RFC 3339 form. */
  expires: string
  /** The triggers that would fire, as `name on table`. */
  triggers: Array<string>
  /** What else a person should know before approving. */
  notes: Array<string>
  /** What to show the person. */
  text: string
}

/** One row of a `Change`. An update shows the columns that it assigns, and long values are cut short. */
export interface Sample {
  /** The columns of its key, as far as they are known and open. */
  key: Record<string, unknown>
  /** Its values before the write, unless it is new. */
  before: Record<string, unknown> | null
  /** Its values after the write, unless it is deleted. A value that only the write itself can tell is left out. */
  after: Record<string, unknown> | null
}

/** What a database holds, as far as the access rules let a caller see it. */
export interface SchemaDetails {
  /** The server's product and version. */
  server: string
  /** In order of schema, then name. */
  tables: Array<Table>
  /** The database's own functions that a query may call, such as `tax(numeric) -> numeric`. Those of extensions follow, by name alone. */
  functions: Array<string>
  /** The compact form for prompts. */
  text: string
}

/** One statement of a script. */
export interface ScriptStatement {
  /** From its first word to its last, without the semicolon. */
  text: string
  /** Where the script has that text. */
  span: Span
  /** False if the script ends inside one of its strings, comments, brackets or bodies. */
  complete: boolean
}

/** A warning from the server. `Display` gives it as one line. */
export interface ServerWarning {
  /** How much it matters, in the server's view. */
  level: WarningLevel
  /** PostgreSQL's SQLSTATE, or MySQL's error number. */
  code: string
  /** The server's text. It may quote values, so it is withheld when the policy has data rules. */
  message: string | null
}

/** What stands in for a masked value, from least to most telling. */
export type Show = 'hidden' | 'token' | 'last4'

/** How a write ended, when it did not end in an error. */
export type Status = 'applied' | 'precondition_failed' | 'already_applied'

/** A table, view or collection. `Display` gives its compact text form. */
export interface Table {
  /** Its PostgreSQL schema, or its database in MySQL. */
  schema: string | null
  /** Its own name. */
  name: string
  /** How a query names it: qualified and quoted only where it must be. */
  reference: string
  /** Its kind. */
  kind: TableKind
  /** Its comment. */
  comment: string | null
  /** The engine's estimate of its rows. */
  rows: number | null
  /** Its columns. For MongoDB, the fields seen in a sample, with nested ones as dotted paths. */
  columns: Array<Field>
  /** The columns of its primary key. */
  primaryKey: Array<string>
  /** Its foreign keys. */
  foreignKeys: Array<ForeignKey>
  /** Its indexes, other than the primary key's. */
  indexes: Array<Index>
  /** The conditions of its CHECK constraints, or its MongoDB validator. */
  checks: Array<string>
  /** The policy lets other tables be written, and not this one. */
  readOnly: boolean
}

/** What kind of thing a `Table` is. */
export type TableKind = 'table' | 'view' | 'materialized_view' | 'collection'

/** A number of rows of one table. */
export interface TableRows {
  /** The table. */
  table: string
  /** Its rows. */
  rows: number
}

/** How much a `Warning` matters. */
export type WarningLevel = 'note' | 'warning'

/** Where a write stands. */
export type WriteState = 'pending' | 'declined' | 'expired' | 'applied' | 'failed' | 'unknown' | 'undone'

/** What can be named. `*` in a pattern stands for any run of characters. */
export interface Access {
  /** The open schemas (databases, in MySQL and SQLite). All are open if unset. */
  schemas?: ReadonlyArray<string>
  /** The open tables, as `table` or `schema.table`. All are open if unset. */
  tables?: ReadonlyArray<string>
  /** Tables that are closed whatever else is open. */
  denyTables?: ReadonlyArray<string>
  /** Closed columns, as `column`, `table.column` or `schema.table.column`; for MongoDB, `collection.path`. */
  denyColumns?: ReadonlyArray<string>
  /** Functions that are harmless, besides the built-ins. */
  functions?: ReadonlyArray<string>
  /** The tables that can be written. All open tables can if it is unset. */
  writeTables?: ReadonlyArray<string>
  /** How each masked column is shown, by the same patterns as `deny_columns`. */
  masks?: Record<string, MaskRule>
  /** The rules that are meant as written, although they match nothing and a near name exists. */
  mayBeAbsent?: ReadonlyArray<string>
}

/** The type of an `Argument`. */
export type ArgumentType = 'string' | 'integer' | 'number' | 'decimal' | 'boolean' | 'timestamp' | 'uuid' | 'object_id' | 'identifier'

/** A number of rows in a stretch of time. */
export interface Budget {
  /** The rows. */
  rows: number
  /** The stretch, which ends now. */
  per: string
}

/** Who is asking. It comes from the host, never from the model. */
export interface Context {
  /** The person or service on whose behalf the call is made. */
  requester?: string
  /** Their tenant. Where the policy has `tenancy`, only its rows can be reached. */
  tenant?: string
  /** The tool or command that makes the call. */
  tool?: string
  /** The name that the calling program gives itself, such as an MCP client's. Nothing but the audit log uses it. */
  client?: string
  /** The model that wrote the query. */
  model?: string
  /** The version of the prompt that it was given. */
  promptVersion?: string
  /** The version of the host's tool contract. Audit records default it to Sandal's version. */
  contractVersion?: string
  /** The id of the host's trace or request, which ties audit records to its own logs. */
  traceId?: string
  /** A PostgreSQL role to take for this transaction only. Other engines refuse a call that names one. */
  role?: string
  /** PostgreSQL settings for this transaction only, such as the `app.tenant_id` of a row-level security policy. */
  settings?: Record<string, string>
  /** They are a person who may see masked values. */
  unmasked?: boolean
}

/** A value of the caller's context. */
export type ContextValue = 'requester' | 'tenant'

/** A decision for each tier, in place of the table's. From `destructive` on, `allow` is an error. */
export interface Decisions {
  read?: Decision
  write?: Decision
  structural?: Decision
  mutation?: Decision
  destructive?: Decision
  wipe?: Decision
  admin?: Decision
  forbidden?: Decision
  invalid?: Decision
}

/** A query language. */
export type Dialect = 'postgres' | 'mysql' | 'sqlite' | 'mongodb'

/** A read or a write that an operator wrote. It runs even while free-form writes are blocked. */
export interface DomainTool {
  /** What it does, for the model. */
  description: string
  /** One read, one insert, or one filtered update or delete. SQL names an argument as `:name`, and MongoDB as `{"$param": "name"}`. It is empty if the tool has `steps`. */
  statement?: string
  /** Several writes in place of `statement`, which run in order, all or none. */
  steps?: ReadonlyArray<string>
  /** How many rows it must change, in all. Any other number rolls it back. A read has none. */
  rows?: RowRange
  /** It may use denied and masked columns in its filter and assignments. Its results are masked all the same. */
  trusted?: boolean
  /** Whether a person must approve each call of a write. True unless set. */
  approval?: boolean
  /** The engine that the statement is for. If unset, it must be sound on at least one. */
  dialect?: Dialect
  /** Its arguments, by name. */
  arguments?: Record<string, ToolArgument>
}

/** Bounds on queries and results. */
export interface Limits {
  /** The rows that a read with no limit gets. `max_rows` caps it. */
  defaultRows?: number
  /** The most rows that any read gets. */
  maxRows?: number
  /** The most bytes in one result. */
  maxBytes?: number
  /** The longest query, in bytes. */
  maxQueryBytes?: number
  /** How long a statement may run. */
  timeout?: string
  /** How long a statement may wait for a lock. */
  lockTimeout?: string
  /** How long approved DDL and maintenance may run. */
  ddlTimeout?: string
  /** The highest planner's estimate that may run. */
  maxCost?: number
  /** The most rows that a write can be pinned to, and undone for. */
  pinnedRows?: number
  /** How many rows triggers may update or delete for each previewed row. */
  triggerRows?: number
  /** How long a preview can be approved. */
  previewFor?: string
  /** How long the rows that an undo needs are kept. */
  undoFor?: string
  /** The most that one requester changes with no approval. There is no such bound unless it is set. */
  unasked?: Budget
}

/** How a masked column is shown and searched: `"hidden"`, or `{ show = "token", lookup = true }`. */
export type MaskRule = Show | { show: Show; lookup?: boolean }

/** Whether anything but reads can run. */
export type Mode = 'read-only' | 'read-write'

/** How SQL parameters are written, named as in Python's DB-API. Rewrites and counts keep the style. */
export type Placeholders = 'native' | 'pyformat' | 'named' | 'format'

/** What may run, on what, and within which limits. Every key is optional, and the default allows only reads. */
export interface Policy {
  /** Whether anything but reads can run. */
  mode?: Mode
  /** A mutation of more rows than this is dangerous, and always needs approval. */
  threshold?: number
  /** Blocks the `wipe` and `admin` tiers. Without it, both need approval. */
  strict?: boolean
  /** Lets a person approve the `wipe` and `admin` tiers. */
  allowFullWipe?: boolean
  /** Lets a person approve the `admin` tier. */
  allowAdmin?: boolean
  /** How SQL parameters are written. */
  placeholders?: Placeholders
  /** Overrides of the decision table. */
  decisions?: Decisions
  /** Bounds on queries and results. */
  limits?: Limits
  /** What can be named. */
  access?: Access
  /** Whose rows are whose. Without it, nothing is filtered. */
  tenancy?: Tenancy
  /** Writes that the operator wrote, by name. */
  tools?: Record<string, DomainTool>
}

/** A number of rows: `1`, or `{ min = 1, max = 10 }`. */
export type RowRange = number | { min: number; max: number }

/** Whose rows are whose. */
export interface Tenancy {
  /** The column or field that holds the tenant, in every table that has it. */
  column?: string
  /** The tables that every tenant reads, and none writes. */
  shared?: ReadonlyArray<string>
  /** A PostgreSQL setting that is given the tenant in each transaction, for row-level security. */
  setting?: string
  /** The type of the tenant in MongoDB; `string` unless set. */
  type?: ArgumentType
  /** The tables that find their tenant in another way. */
  tables?: Record<string, TenantRule>
}

/** How one table finds the tenant of a row. */
export type TenantRule = string | { via: string }

/** One argument of a `Tool`. */
export interface ToolArgument {
  /** Its type; `string` unless set. */
  type?: ArgumentType
  /** What it means, for the model. */
  description?: string
  /** The only values that it may take. An identifier must have some. */
  choices?: ReadonlyArray<unknown>
  /** The smallest number. */
  minimum?: number
  /** The largest number. */
  maximum?: number
  /** The most characters. */
  maxLength?: number
  /** It may be left out, and is then null. */
  optional?: boolean
  /** The host supplies it, and the model can neither see nor set it. */
  context?: ContextValue
}

/** What became of asking a person. */
export type Answer = 'declined' | 'cancelled' | 'later' | 'unavailable' | { approved: unknown }

/** A request to one database. One that acts on a preview or a stream comes with its `Handle`. */
export type DatabaseRequest = { connect: Record<string, never> } | { check: Statement } | { query: Statement } | { stream: Statement } | { next_batch: Record<string, never> } | { end_stream: Record<string, never> } | { explain: Statement } | { write: WriteCall } | { schema: { search?: string; refresh: boolean } } | { catalog: Record<string, never> } | { knowledge: Record<string, never> } | { close: { within_ms?: number } }

/** Times are in seconds since 1970. */
export interface Listing {
  state?: WriteState
  requester?: string
  table?: string
  since?: number
  until?: number
  limit?: number
  offset?: number
}

/** The values of a statement's parameters. */
export type Params = { listed: Array<unknown> } | { named: Record<string, unknown> }

export interface Statement {
  query: string
  params: Params
  /** A style of placeholders, in place of the policy's. */
  placeholders?: Placeholders
  /** The caller gave this text, and not a document, so spans can index it. */
  written: boolean
}

/** A request to the agent tools. */
export type ToolRequest = { call: { name: string; arguments: string } } | { resume: { token: string; answer: Answer } }

/** A step in the life of a write, or a look at the ledger. */
export type WriteCall = { preview: { steps: Array<Statement>; options: WriteOptions } } | { preview_script: { script: string; options: WriteOptions } } | { load_preview: { stored: string } } | { rehearse: Record<string, never> } | { execute: { approval: unknown } } | { decline: { reason: string } } | { call_tool: { name: string; arguments: Record<string, unknown>; idempotency_key?: string } } | { park: Record<string, never> } | { recall: { id: string } } | { decline_parked: { id: string; by: string; reason?: string } } | { undo: { id: string } } | { status: { id: string; wait: number } } | { list: Listing }

export interface WriteOptions {
  rehearse?: boolean
  no_undo?: boolean
  reason?: string
}

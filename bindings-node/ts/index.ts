/**
 * A guardrail between AI agents and PostgreSQL, MySQL, SQLite and MongoDB. `Guard` only checks. `connect` also runs
 * bounded reads, and writes held to their preview.
 */

export { Connection, connect, idempotencyTable } from './connection.js'
export type { CallOptions, ConnectOptions, PreviewOptions, Step, WritesOptions } from './connection.js'
export {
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
} from './errors.js'
export type { ErrorCode } from './errors.js'
export type {
  Access,
  AuditRecord,
  Change,
  Column,
  Decision,
  Dialect,
  DomainTool,
  DryRun,
  Field,
  Finding,
  ForeignKey,
  Index,
  LedgerEntry,
  Limits,
  Mask,
  Policy,
  ReviewFinding,
  Sample,
  ScriptStatement,
  ServerWarning,
  Table,
  TableRows,
  Tenancy,
  Tier,
  ToolArgument,
  VerdictJson,
  WriteState,
} from './generated.js'
export { Guard } from './guard.js'
export type { CheckOptions, Count, GuardOptions } from './guard.js'
export type { Param, Params, Query } from './params.js'
export { Preview } from './preview.js'
export type { Explanation, Outcome, QueryResult, Schema } from './results.js'
export type { Document, Row, Rows, Value } from './rows.js'
export type { Approval, Context, PolicySource, Tenant } from './settings.js'
export { RowStream } from './stream.js'
export { tools } from './tools.js'
export type { Tool, ToolsOptions } from './tools.js'
export { Verdict } from './verdict.js'

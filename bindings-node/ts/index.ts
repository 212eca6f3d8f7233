/**
 * A guardrail between AI agents and PostgreSQL, MySQL, SQLite and MongoDB. `Guard` only checks. `connect` also runs
 * bounded reads, and writes held to their preview.
 */

export { Connection, connect, idempotencyTable } from './connection.js'
export type { CallOptions, ConnectOptions } from './connection.js'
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
  UsageError,
} from './errors.js'
export type { ErrorCode } from './errors.js'
export { Guard } from './guard.js'
export type { CheckOptions, Count, GuardOptions } from './guard.js'
export type { Param, Params, Query } from './params.js'
export { Preview } from './preview.js'
export type {
  Explanation,
  Field,
  ForeignKey,
  Index,
  Outcome,
  QueryResult,
  Schema,
  Table,
  TableRows,
} from './results.js'
export type { Column, Document, Row, Rows, ServerWarning, Value } from './rows.js'
export type { Access, Approval, Context, DomainTool, Limits, Policy, PolicySource, ToolArgument } from './settings.js'
export type { AuditRecord } from './audit.js'
export { tools } from './tools.js'
export type { Tool, ToolsOptions } from './tools.js'
export { Verdict } from './verdict.js'
export type { Decision, Dialect, DryRun, Finding, ScriptStatement, Tier, VerdictJson } from './verdict.js'

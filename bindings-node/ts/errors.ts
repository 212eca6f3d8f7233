/** The errors, and which code throws which. */

import type { Preview } from './preview.js'
import { Verdict } from './verdict.js'

/** Why an operation did not happen. The codes stay the same in every release. */
export type ErrorCode = keyof typeof CLASSES

/** A refusal or a failure. Its `message` gives the cause and what to do about it, fit to hand back to a model. */
export class SandalError extends Error {
  /** Why it happened. */
  readonly code: ErrorCode
  /** What to do instead. */
  declare readonly hint?: string
  /** The server's SQLSTATE, or the error code of SQLite or MongoDB. */
  declare readonly sqlstate?: string
  /** The verdict, if the operation got as far as having one. */
  declare readonly verdict?: Verdict
  /** The write as it stands now, if it exceeded its approval or went stale. Approve this one to go on. */
  declare readonly preview?: Preview

  constructor(code: ErrorCode, message: string) {
    super(message)
    this.code = code
  }

  override get name(): string {
    return this.constructor.name
  }
}

/** An argument does not fit, or the call is of the wrong kind for the statement. */
export class UsageError extends SandalError {}

/** A bad URL, policy or option. */
export class ConfigError extends UsageError {}

/** Sandal refused the operation, or rolled it back. */
export class BlockedError extends SandalError {}

/** The write would have changed more rows than were approved, so it changed none. */
export class ExceededError extends BlockedError {
  declare readonly approved: number
  declare readonly actual: number
}

/** A value that the write would overwrite has changed since the preview, so it changed nothing. */
export class StalePreviewError extends BlockedError {}

/** The write cannot be undone: its rows have changed since, or are not kept. */
export class UndoConflictError extends BlockedError {}

/** The write has no valid approval, or its preview was altered, has expired or has been answered. */
export class ApprovalError extends SandalError {}

/** The audit record could not be written, so the operation was refused. */
export class AuditError extends SandalError {}

/** The database failed, or refused the statement. */
export class DatabaseError extends SandalError {}

/** The server could not be reached, refused the login, or went away. */
export class ConnectionFailedError extends DatabaseError {}

/** The statement ran out of time, or waited too long for a lock. */
export class QueryTimeoutError extends DatabaseError {}

/** The connection died at a point where the write may or may not have been applied. */
export class OutcomeUnknownError extends DatabaseError {}

const CLASSES = {
  config: ConfigError,
  invalid_argument: UsageError,
  blocked: BlockedError,
  too_costly: BlockedError,
  idempotency_conflict: BlockedError,
  exceeded: ExceededError,
  stale_preview: StalePreviewError,
  undo_conflict: UndoConflictError,
  not_found: UsageError,
  preview_expired: ApprovalError,
  needs_approval: ApprovalError,
  declined: ApprovalError,
  preview_mismatch: ApprovalError,
  preview_used: ApprovalError,
  audit: AuditError,
  connection: ConnectionFailedError,
  timeout: QueryTimeoutError,
  outcome_unknown: OutcomeUnknownError,
  database: DatabaseError,
  internal: SandalError,
}

/** @internal */
export function badArgument(message: string): UsageError {
  return new UsageError('invalid_argument', message)
}

/** @internal Names a value's type for a message, and never its content. */
export function typeOf(value: unknown): string {
  return `\`${value === null ? 'null' : typeof value === 'object' ? (value.constructor?.name ?? 'object') : typeof value}\``
}

/** @internal Makes an error of the addon one of the classes above. */
export function translated(error: unknown): unknown {
  if (error instanceof SandalError) return error
  const { code, message } = error as { code?: string; message: string }
  // The addon gives its own failures this status. A panic is a generic failure, and the rest are arguments' types.
  if (code === 'GenericFailure') return new SandalError('internal', 'sandal failed internally')
  if (code !== 'Unknown') return badArgument(`bad argument: ${code}`)
  return failureFrom(message)
}

/** @internal */
export function failureFrom(json: string): SandalError {
  const failure: { details: string; verdict: string | null } = JSON.parse(json)
  const {
    text,
    message: _,
    ...fields
  }: { code: ErrorCode; text: string; message: string } = JSON.parse(failure.details)
  const typed = new (CLASSES[fields.code] ?? SandalError)(fields.code, text)
  return Object.assign(typed, fields, failure.verdict === null ? {} : { verdict: new Verdict(failure.verdict) })
}

/** @internal */
export function attempt<T>(call: () => T): T {
  try {
    return call()
  } catch (error) {
    throw translated(error)
  }
}

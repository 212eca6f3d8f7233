/** A database behind a guard. */

import { Auditor } from './audit.js'
import { ConfigError, attempt, badArgument, typeOf } from './errors.js'
import type { AuditRecord, DatabaseRequest, Dialect, LedgerEntry, Policy } from './generated.js'
import type { WriteCall, WriteOptions, WriteState } from './generated.js'
import { Guard } from './guard.js'
import { type Handle, type Session, native, sqliteProcess } from './native.js'
import { type Params, type Query, isPlain, statement, toJson } from './params.js'
import { Preview } from './preview.js'
import { type Reply, send } from './request.js'
import { type Explanation, type Outcome, type QueryResult, type Schema, camelKeys } from './results.js'
import type { Row } from './rows.js'
import { type Approval, type Context, type PolicySource } from './settings.js'
import { consent, contextKeys, pathOf, policyJson } from './settings.js'
import { RowStream } from './stream.js'
import { Verdict } from './verdict.js'

/** What every call takes. */
export interface CallOptions {
  /** Cancels the work on the server, and rejects with the signal's reason. */
  signal?: AbortSignal
}

/** One statement of several: a query, or a query with its parameters. */
export type Step = Query | readonly [query: Query, params: Params]

/** How a write is previewed. */
export interface PreviewOptions extends CallOptions {
  /** Runs the write and rolls it back, for exact numbers. Triggers fire, so never let a model choose. */
  rehearse?: boolean
  /** Keeps none of its rows for undo, as when they are being erased for good. */
  noUndo?: boolean
  /** Why it is wanted, for whoever approves it. */
  reason?: string
}

/** Which writes to list. Whatever is unset selects all. */
export interface WritesOptions extends CallOptions {
  state?: WriteState
  requester?: string
  table?: string
  since?: Date
  until?: Date
  /** The default is 100. */
  limit?: number
  offset?: number
}

/** How to connect. Any key of a policy may be given here too, and goes over `policy`. */
export interface ConnectOptions extends Policy, CallOptions {
  /** A policy, or the path of its TOML file. The default allows only reads. */
  policy?: PolicySource
  /** A file for JSON lines, or a function that takes each record. If it throws or rejects, the call is refused. */
  audit?: string | URL | ((record: AuditRecord) => unknown)
  context?: Context
  /** The most connections open at once. The default is 10. */
  poolSize?: number
  /** How long opening a connection may take. The default is 10,000. */
  connectTimeoutMs?: number
  /** How long the schema is cached. The default is 60,000. */
  schemaTtlMs?: number
  /** The secret behind masks' tokens and sealed undo data. The default is the variable `SANDAL_KEY`. */
  key?: string
  /** Where writes are recorded: a SQLite file, or a PostgreSQL URL. The default is this connection's memory. */
  ledger?: string | URL
}

/** Connects to `postgres://…`, `mysql://…`, `mongodb://…`, or the path of a SQLite file. */
export async function connect(url: string, options: ConnectOptions = {}): Promise<Connection> {
  if (typeof url !== 'string') throw new ConfigError('config', `the URL must be a string, not ${typeOf(url)}`)
  if (!isPlain(options as unknown)) {
    throw new ConfigError('config', `the options must be an object such as \`{ policy }\`, not ${typeOf(options)}`)
  }
  const { policy, audit, context, poolSize, connectTimeoutMs, schemaTtlMs, key, ledger, signal, ...keys } = options
  const seconds = (milliseconds?: number) => milliseconds && milliseconds / 1000
  const auditor = typeof audit === 'function' ? new Auditor(audit) : undefined
  const settings = toJson({
    audit_file: typeof audit === 'function' ? undefined : audit && pathOf(audit),
    context: contextKeys(context),
    pool_size: poolSize,
    connect_timeout: seconds(connectTimeoutMs),
    schema_ttl: seconds(schemaTtlMs),
    key,
    ledger: ledger instanceof URL && ledger.protocol === 'file:' ? pathOf(ledger) : ledger,
    sqlite_process: sqliteProcess,
  })
  const source = policyJson(policy, keys)
  const session = attempt(() => new native.Session(url, source, settings, auditor?.sink))
  await send(session, { connect: {} }, signal)
  return new Connection(session, { auditor })
}

/** The statement that creates the table where domain tools record their idempotency keys. */
export function idempotencyTable(dialect: Dialect): string {
  return attempt(() => native.idempotencyTable(dialect))
}

/**
 * A pool of connections behind a guard. `connect` makes one.
 *
 * Every refusal or failure rejects with a `SandalError`. While it is idle it does not keep the process alive.
 */
export class Connection {
  readonly dialect: Dialect
  /** The URL or path, with no password. */
  readonly target: string

  readonly #session: Session
  /** What closing must let go of. A view of another connection has none. */
  readonly #owned: { auditor?: Auditor } | undefined

  /** @internal */
  constructor(session: Session, owned?: { auditor?: Auditor }) {
    const { dialect, target } = JSON.parse(session.describe())
    this.dialect = dialect
    this.target = target
    this.#session = session
    this.#owned = owned
  }

  /** @internal */
  static sessionOf(connection: unknown): Session {
    if (connection instanceof Connection) return connection.#session
    throw badArgument(`expected what \`await connect()\` gave, not ${typeOf(connection)}`)
  }

  /** Runs a read, bounded in rows, bytes and time. Rejects with `BlockedError` if the guard refuses it. */
  async query<R = Row>(query: Query, params: Params = [], options?: CallOptions): Promise<QueryResult<R>> {
    const reply = await this.#send({ query: statement(this.dialect, query, params) }, options)
    return Object.assign(reply.rows, { verdict: new Verdict(reply.verdict) }) as QueryResult<R>
  }

  /**
   * Runs a read with no cap on its rows or bytes, and gives them as they arrive. Never offer this to a model. Every
   * other rule of the policy holds, and its `timeout` covers the whole read.
   */
  async stream<R = Row>(query: Query, params: Params = [], options?: CallOptions): Promise<RowStream<R>> {
    const reply = await this.#send({ stream: statement(this.dialect, query, params) }, options)
    return new RowStream(this.#session, reply, new Verdict(reply.verdict), options?.signal)
  }

  /** The verdict of a guard that knows this database's functions and views. Nothing runs. */
  async check(query: Query, options?: CallOptions): Promise<Verdict> {
    return new Verdict((await this.#send({ check: statement(this.dialect, query, []) }, options)).verdict)
  }

  /** The plan and cost of a read or a change to rows. Nothing runs. */
  async explain(query: Query, params: Params = [], options?: CallOptions): Promise<Explanation> {
    const { details, verdict } = await this.#send({ explain: statement(this.dialect, query, params) }, options)
    return { ...(details as Explanation), verdict: new Verdict(verdict) }
  }

  /**
   * Finds what a write would change, with reads alone. An array of steps runs under one approval, all or none. A step
   * is a query, or `[query, params]`.
   */
  preview<R = Row>(query: Query, params?: Params, options?: PreviewOptions): Promise<Preview<R>>
  preview<R = Row>(steps: readonly Step[], options?: PreviewOptions): Promise<Preview<R>>
  async preview<R>(write: Query | readonly Step[], ...rest: unknown[]): Promise<Preview<R>> {
    const [steps, options] = Array.isArray(write) ? [write, rest[0]] : [[[write, rest[0] ?? []]], rest[1]]
    const statements = steps.map((step) => {
      const [query, params = [], ...extra] = Array.isArray(step) ? step : [step]
      if (extra.length > 0) throw badArgument('a step is a query, or `[query, params]`')
      return statement(this.dialect, query, params)
    })
    const [signal, writeOptions] = previewOptions(options as PreviewOptions | undefined)
    return new Preview(await this.#write({ preview: { steps: statements, options: writeOptions } }, signal))
  }

  /** Previews the statements of a script as steps. The script may start with BEGIN and end with COMMIT. */
  async previewScript(script: string, options?: PreviewOptions): Promise<Preview> {
    const [signal, writeOptions] = previewOptions(options)
    return new Preview(await this.#write({ preview_script: { script, options: writeOptions } }, signal))
  }

  /** Reads back `preview.serialize()`. Rejects with `ApprovalError` if it was altered or is for another database. */
  async loadPreview(json: string, options?: CallOptions): Promise<Preview> {
    return new Preview(await this.#write({ load_preview: { stored: json } }, signalOf(options)))
  }

  /** A new preview of the same write, for which it is run and rolled back. */
  async rehearse<R>(preview: Preview<R>, options?: CallOptions): Promise<Preview<R>> {
    return new Preview(await this.#write({ rehearse: {} }, signalOf(options), Preview.handleOf(preview)))
  }

  /**
   * Runs a previewed write, once, on the rows that were previewed. With no approval, the policy must allow it.
   * `ExceededError` and `StalePreviewError` mean that nothing was changed. Each has a new `preview` to approve.
   */
  async execute<R = Row>(preview: Preview<unknown>, approval?: Approval, options?: CallOptions): Promise<Outcome<R>> {
    const call = { execute: { approval: consent(approval) } }
    return outcome(await this.#write(call, signalOf(options), Preview.handleOf(preview)))
  }

  /** Records that a person did not approve a preview. It can then no longer be executed. */
  async decline(preview: Preview<unknown>, reason = 'the person declined'): Promise<void> {
    await this.#write({ decline: { reason } }, undefined, Preview.handleOf(preview))
  }

  /** The preview of the write that restores an outcome's rows. Rejects with `UndoConflictError` if any has changed. */
  async undo(id: string, options?: CallOptions): Promise<Preview> {
    return new Preview(await this.#write({ undo: { id } }, signalOf(options)))
  }

  /** Leaves a write in the ledger, for a person to answer later. */
  async park(preview: Preview<unknown>, options?: CallOptions): Promise<void> {
    await this.#write({ park: {} }, signalOf(options), Preview.handleOf(preview))
  }

  /** The preview of a parked write, for `execute`. It runs for its own requester, and under both policies. */
  async recall(id: string, options?: CallOptions): Promise<Preview> {
    return new Preview(await this.#write({ recall: { id } }, signalOf(options)))
  }

  /** Declines a parked write. The agent that asks for its status is given the reason. */
  async declineParked(id: string, options: CallOptions & { by: string; reason?: string }): Promise<void> {
    const call = { decline_parked: { id, by: options?.by, reason: options?.reason } }
    await this.#write(call, signalOf(options, 'by', 'reason'))
  }

  /** One write of the ledger. While it is pending or running, this waits up to `waitMs` for its end. */
  async status(id: string, options?: CallOptions & { waitMs?: number }): Promise<LedgerEntry> {
    const call = { status: { id, wait: (options?.waitMs ?? 0) / 1000 } }
    return camelKeys((await this.#write(call, signalOf(options, 'waitMs'))).details)
  }

  /** The writes of this database and tenant in the ledger, the newest first. */
  async writes({ signal, since, until, ...filters }: WritesOptions = {}): Promise<LedgerEntry[]> {
    const seconds = (time?: Date) => time && Number(time) / 1000
    const list = { limit: 100, ...filters, since: seconds(since), until: seconds(until) }
    return camelKeys((await this.#write({ list }, signal)).details)
  }

  /** Calls one of the policy's domain tools. If a person must approve, it gives a `Preview` for `execute`. */
  async callTool(
    name: string,
    args: Record<string, unknown> = {},
    options?: CallOptions & { idempotencyKey?: string },
  ): Promise<Outcome | Preview> {
    const call = { call_tool: { name, arguments: args, idempotency_key: options?.idempotencyKey } }
    const reply = await this.#write(call, signalOf(options, 'idempotencyKey'))
    return reply.handle ? new Preview(reply) : outcome(reply)
  }

  /** The tables that the policy opens, or those that match any word of `search`, best first. */
  async schema(options?: CallOptions & { search?: string; refresh?: boolean }): Promise<Schema> {
    const request = { schema: { search: options?.search, refresh: options?.refresh ?? false } }
    return camelKeys((await this.#send(request, options, 'search', 'refresh')).details)
  }

  /** What `sandal-db schema --catalog` prints, for a `Guard`. It names closed tables and columns too. */
  async catalog(options?: CallOptions): Promise<object> {
    return (await this.#send({ catalog: {} }, options)).details as object
  }

  /** A guard for your own driver, with this policy, the catalog as it is now, and this context's tenant. */
  async guard(options?: CallOptions): Promise<Guard> {
    type Knowledge = { catalog: { json: string }; tenant: string | null; unmasked: boolean }
    const { catalog, tenant, unmasked } = (await this.#send({ knowledge: {} }, options)).details as Knowledge
    const known = { catalog: JSON.parse(catalog.json), tenant: tenant ?? undefined, unmasked }
    return new Guard(this.dialect, JSON.parse(this.#session.policy()), known)
  }

  /** The same database for another caller. It shares this connection's pool, and closing it does nothing. */
  withContext(context: Context): Connection {
    const json = toJson(contextKeys(context))
    return new Connection(attempt(() => this.#session.withContext(json)))
  }

  /** Waits for running calls, then closes every connection. */
  async close(): Promise<void> {
    if (!this.#owned) return
    await this.#send({ close: {} })
    this.#owned.auditor?.close()
  }

  /** For `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  #send(request: DatabaseRequest, options?: CallOptions, ...others: string[]): Promise<Reply> {
    return send(this.#session, request, signalOf(options, ...others))
  }

  #write(write: WriteCall, signal?: AbortSignal, handle?: Handle): Promise<Reply> {
    return send(this.#session, { write }, signal, handle)
  }
}

/** A misspelt `idempotencyKey` or `signal` must not be dropped in silence. */
function signalOf(options: CallOptions | undefined, ...others: string[]): AbortSignal | undefined {
  if (options === undefined) return undefined
  const known = ['signal', ...others]
  if (!isPlain(options as unknown) || Object.keys(options).some((key) => !known.includes(key))) {
    throw badArgument(`the options of this call are an object with at most \`${known.join('`, `')}\``)
  }
  return options.signal
}

function previewOptions(options: PreviewOptions | undefined): [AbortSignal | undefined, WriteOptions] {
  const signal = signalOf(options, 'rehearse', 'noUndo', 'reason')
  return [signal, { rehearse: options?.rehearse, no_undo: options?.noUndo, reason: options?.reason }]
}

function outcome<R>({ details, verdict, rows }: Reply): Outcome<R> {
  return Object.assign(rows, camelKeys(details), { verdict: new Verdict(verdict) }) as Outcome<R>
}

/** Every row of a read, a batch at a time. */

import { ConnectionFailedError, badArgument } from './errors.js'
import type { Column, ServerWarning } from './generated.js'
import type { Handle, Session } from './native.js'
import { type Reply, send } from './request.js'
import { type Row, Rows } from './rows.js'
import type { Verdict } from './verdict.js'

/** `for await` gives each row. It holds one of the pool's connections until the loop ends or it is closed. */
export class RowStream<R = Row> {
  /** Why it was allowed, and what runs. */
  readonly verdict: Verdict
  /** MongoDB results have none. */
  readonly columns: Column[]
  /** What the server warned of. The list is complete once the last row has been read. */
  readonly warnings: ServerWarning[]

  readonly #session: Session
  readonly #signal: AbortSignal | undefined
  #handle: Handle | undefined
  #first: Rows<R> | undefined

  /** @internal */
  constructor(session: Session, { rows, handle }: Reply, verdict: Verdict, signal?: AbortSignal) {
    this.verdict = verdict
    this.columns = rows.columns
    this.warnings = [...rows.warnings]
    this.#session = session
    this.#signal = signal
    this.#handle = handle ?? undefined
    this.#first = rows as Rows<R>
  }

  /** The rows in the batches in which they arrive. */
  async *batches(): AsyncGenerator<Rows<R>, void> {
    const first = this.#first
    // A second pass would find nothing, and could be taken for an empty result.
    if (!first) throw badArgument('a stream can be read once; run the query again')
    this.#first = undefined
    try {
      yield first
      for (;;) {
        const { details, rows } = await send(this.#session, { next_batch: {} }, this.#signal, this.#handle)
        if (details) return
        this.warnings.push(...rows.warnings)
        yield new Rows(this.columns, rows.rows as R[], null, rows.warnings)
      }
    } finally {
      await this.close()
    }
  }

  /** Cancels the read, unless it has ended. */
  async close(): Promise<void> {
    const handle = this.#handle
    this.#handle = this.#first = undefined
    if (!handle) return
    await send(this.#session, { end_stream: {} }, undefined, handle).catch((error) => {
      if (!(error instanceof ConnectionFailedError)) throw error
    })
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<R, void> {
    for await (const { rows } of this.batches()) yield* rows
  }

  /** For `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }
}

/** The audit callback. */

import { typeOf } from './errors.js'
import type { AuditRecord } from './generated.js'
import type { Sink } from './native.js'

/** @internal Calls the callback for the addon, and tells it whether the record was written. */
export class Auditor {
  #callback: ((record: AuditRecord) => unknown) | undefined

  constructor(callback: (record: AuditRecord) => unknown) {
    this.#callback = callback
  }

  readonly sink: Sink = async (record, receipt) => {
    try {
      const callback = this.#callback
      if (!callback) return receipt.settle('the connection is closed')
      await callback(JSON.parse(record))
      receipt.settle()
    } catch (error) {
      // Only the type is reported, since the error may go on to a model and its text may hold a secret.
      receipt.settle(`the callback threw ${typeOf(error)}`)
    }
  }

  /** Lets go of the callback. The collector cannot see a cycle that passes through the addon. */
  close(): void {
    this.#callback = undefined
  }
}

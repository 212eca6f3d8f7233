/** The guard alone, for applications that bring their own driver. */

import { attempt, badArgument, translated } from './errors.js'
import { type NativeGuard, native } from './native.js'
import { type Param, type Query, guardInput } from './params.js'
import { type PolicySource, policyJson } from './settings.js'
import { type Dialect, Verdict } from './verdict.js'

/** What the queries of a verdict's `dryRun` found. */
export interface Count {
  /** Their sum. */
  rows: number
  /** The rows that foreign keys would change besides. */
  cascaded?: number
  /** All the rows of the table. */
  tableRows?: number
}

/** Checks operations of one dialect against one policy, with no I/O. */
export class Guard {
  readonly dialect: Dialect
  readonly #native: NativeGuard

  /** `policy` is an object, or the path of a TOML file. The default allows only reads. */
  constructor(dialect: Dialect, policy?: PolicySource) {
    const source = policyJson(policy, {})
    this.#native = attempt(() => new native.Guard(dialect, source))
    this.dialect = this.#native.dialect()
  }

  /**
   * The verdict on one operation. A refusal is a verdict too, and throws nothing.
   *
   * For MongoDB, `query` may be a command as an object, and `params` fills each `{"$param": n}`.
   */
  check(query: Query, params?: readonly Param[]): Verdict {
    if (typeof query !== 'string' || params !== undefined) return this.#whole(query, params)
    try {
      return new Verdict(this.#native.check(query), () => this.#native.whole(query, undefined, true))
    } catch (error) {
      throw translated(error)
    }
  }

  /** The verdict on a write whose rows have been counted, with the policy's threshold applied. */
  checkCounted(query: Query, count: Count, params?: readonly Param[]): Verdict {
    const { rows, cascaded = 0, tableRows } = count
    if (![rows, cascaded, tableRows ?? 0].every((part) => Number.isSafeInteger(part) && part >= 0)) {
      throw badArgument('a count is `{ rows }`, with whole numbers of zero or more')
    }
    return this.#whole(query, params, { rows, cascaded, tableRows })
  }

  /** The query to run in place of `query`. Throws `BlockedError` or `ApprovalError` unless the decision is `allow`. */
  enforce(query: Query, params?: readonly Param[]): string {
    const input = guardInput(query, params)
    return attempt(() => this.#native.enforce(...input))
  }

  #whole(query: Query, params?: readonly Param[], count?: Count): Verdict {
    const input = guardInput(query, params)
    return new Verdict(attempt(() => this.#native.whole(...input, count)))
  }
}

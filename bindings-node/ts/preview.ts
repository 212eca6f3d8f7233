/** What a write would do. */

import type { Reply } from './request.js'
import { type TableRows, camelKeys } from './results.js'
import type { Row, Rows } from './rows.js'
import { Verdict } from './verdict.js'

/**
 * What a write would do, found without changing anything. `String()` gives what to show the person who approves it.
 */
export class Preview<R = Row> {
  declare readonly id: string
  declare readonly query: string
  declare readonly needsApproval: boolean
  /** What the person must type, if anything. */
  declare readonly phrase: string | null
  /** The rows that it selects, inserts or destroys, without cascades. */
  declare readonly affected: number | null
  /** The rows that foreign keys would change besides. */
  declare readonly cascades: TableRows[]
  /** The rows that a DROP or TRUNCATE would destroy. */
  declare readonly lost: TableRows[]
  /** The most rows that an approval allows in all, unless it names another number. */
  declare readonly ceiling: number | null
  /** Its rows could not all be counted, so an approval must name a ceiling or accept that there is none. */
  declare readonly uncounted: boolean
  /** A failure undoes all of it. */
  declare readonly atomic: boolean
  declare readonly triggers: string[]
  declare readonly notes: string[]
  /** With the threshold applied. */
  readonly verdict: Verdict
  /** A few of the rows at stake. */
  readonly sample: Rows<R>

  readonly #text: string
  readonly #stored: string

  /** @internal */
  constructor({ details, verdict, rows }: Reply) {
    const { text, stored, ...fields } = details as { text: string; stored: string }
    Object.assign(this, camelKeys(fields))
    this.verdict = new Verdict(verdict)
    this.sample = rows as Rows<R>
    this.#text = text
    this.#stored = stored
  }

  /** The JSON text that `loadPreview` reads back, in any process. It holds the parameters and the sample. */
  serialize(): string {
    return this.#stored
  }

  toString(): string {
    return this.#text
  }
}

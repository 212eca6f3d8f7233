/** What a write would do. */

import { attempt, badArgument, typeOf } from './errors.js'
import type { PreviewDetails } from './generated.js'
import type { Handle } from './native.js'
import type { Reply } from './request.js'
import { camelKeys } from './results.js'
import type { Row, Rows } from './rows.js'
import { Verdict } from './verdict.js'

/** Gives a preview the types of the fields that its constructor copies. */
const Details = Object as unknown as new () => Readonly<Omit<PreviewDetails, 'text'>>

/**
 * What a write would do, found without changing anything. `String()` gives what to show the person who approves it.
 */
export class Preview<R = Row> extends Details {
  /** With the threshold applied. */
  readonly verdict: Verdict
  /** A few of the rows at stake. */
  readonly sample: Rows<R>

  readonly #text: string
  readonly #handle: Handle

  /** @internal */
  constructor({ details, verdict, rows, handle }: Reply) {
    super()
    const { text, ...fields } = details as { text: string }
    Object.assign(this, camelKeys(fields))
    this.verdict = new Verdict(verdict)
    this.sample = rows as Rows<R>
    this.#text = text
    this.#handle = handle as Handle
  }

  /** @internal */
  static handleOf(preview: unknown): Handle {
    if (preview instanceof Preview) return preview.#handle
    throw badArgument(`expected what \`preview\` or \`loadPreview\` gave, not ${typeOf(preview)}`)
  }

  /** The JSON text that `loadPreview` reads back, in any process. It holds the parameters and the sample. */
  serialize(): string {
    return attempt(() => this.#handle.stored())
  }

  toString(): string {
    return this.#text
  }
}

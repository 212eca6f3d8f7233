/** The guard's answer. */

import { inspect } from 'node:util'

import type { Decision, DryRun, Finding, Tier, VerdictJson } from './generated.js'

/** A plain read, as `src/verdict.rs` sends it. What is empty does not apply, or was left for later. */
type Brief = [rowLimit: string, query: string, queryPlusOne: string, fingerprint: string, ...tables: string[]]

/** Any other verdict. The last two are null if they were left for later. */
type Sent = [
  decision: Decision,
  tier: Tier,
  unbounded: boolean,
  dangerous: boolean,
  phrase: string | null,
  query: string | null,
  rowLimit: number | null,
  limited: boolean,
  queryPlusOne: string | null,
  queryIfApproved: string | null,
  dryRun: DryRun[],
  findings: Finding[],
  tables: string[],
  fingerprint: string | null,
  text: string | null,
]

/** What an operation is, and whether it may run. `String()` gives the findings and hints, fit to hand to a model. */
export class Verdict {
  /** Whether it may run. */
  readonly decision: Decision = 'allow'
  /** The highest tier that any part of it reaches. */
  readonly tier: Tier = 'read'
  /** It is a mutation with no real filter. */
  readonly unbounded: boolean = false
  /** It was counted, and changes more rows than the threshold. */
  readonly dangerous: boolean = false
  /** What a person must type to approve it, if anything. */
  readonly phrase: string | null = null
  /** What to run. Null unless the decision is `allow`. */
  readonly query: string | null
  /** The most rows that the read returns, where a limit fits. */
  readonly rowLimit: number | null
  /** Sandal added or lowered the limit, so there may be more rows than `query` returns. */
  readonly limited: boolean
  /** `query`, asking for one row past `rowLimit` if it is `limited`. If that row comes back, the result was cut. */
  readonly queryPlusOne: string | null
  /** What to run once a person approves. Null unless the decision is `confirm`. */
  readonly queryIfApproved: string | null = null
  /** Reads whose results add up to the rows that it selects. Empty when none can be built. */
  readonly dryRun: DryRun[] = []
  /** What the guard noticed, the gravest first. */
  readonly findings: Finding[] = []

  readonly #tables: string[]
  #fingerprint: string | null
  #text: string | null = 'allowed (read)'
  readonly #complete: (() => string) | undefined

  /** @internal `complete` gives the whole verdict, if `encoded` leaves anything for later. */
  constructor(encoded: string, complete?: () => string) {
    this.#complete = complete
    if (!encoded.startsWith('[')) {
      const brief = encoded.split('\0') as Brief
      this.rowLimit = Number(brief[0])
      this.query = brief[1]
      this.limited = brief[2] !== ''
      this.queryPlusOne = brief[2] || brief[1]
      this.#fingerprint = brief[3]
      this.#tables = brief.slice(4)
      return
    }
    ;[
      this.decision,
      this.tier,
      this.unbounded,
      this.dangerous,
      this.phrase,
      this.query,
      this.rowLimit,
      this.limited,
      this.queryPlusOne,
      this.queryIfApproved,
      this.dryRun,
      this.findings,
      this.#tables,
      this.#fingerprint,
      this.#text,
    ] = JSON.parse(encoded) as Sent
  }

  /** The tables and collections that it names, each once. */
  get tables(): string[] {
    return this.#tables
  }

  /** Sixteen hex digits that are the same for queries that differ only in their values. */
  get fingerprint(): string {
    if (!this.#fingerprint) this.#fillIn()
    return this.#fingerprint as string
  }

  /** The JSON shape that every interface shares. */
  toJSON(): VerdictJson {
    const { decision, tier, unbounded, dangerous, phrase, query, limited, tables, fingerprint, findings } = this
    return {
      decision,
      tier,
      unbounded,
      dangerous,
      phrase,
      query,
      row_limit: this.rowLimit,
      limited,
      query_if_approved: this.queryIfApproved,
      dry_run: this.dryRun,
      tables,
      fingerprint,
      findings,
    }
  }

  toString(): string {
    if (this.#text === null) this.#fillIn()
    return this.#text as string
  }

  /** @internal */
  [inspect.custom](_: number, options: object): string {
    return `Verdict ${inspect({ ...this, tables: this.tables, fingerprint: this.fingerprint }, options)}`
  }

  #fillIn(): void {
    if (!this.#complete) return
    const whole = new Verdict(this.#complete())
    this.#fingerprint ||= whole.#fingerprint
    this.#text ??= whole.#text
  }
}

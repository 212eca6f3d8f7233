/** The guard's answer. */

import { inspect } from 'node:util'

/** A query language. `mysql` covers MariaDB. */
export type Dialect = 'postgres' | 'mysql' | 'sqlite' | 'mongodb'

/** What the policy says about an operation. */
export type Decision = 'allow' | 'confirm' | 'block'

/** The risk of an operation, from least to most. */
export type Tier =
  | 'read'
  | 'write'
  | 'structural'
  | 'mutation'
  | 'destructive'
  | 'wipe'
  | 'admin'
  | 'forbidden'
  | 'invalid'

/** One thing that the guard noticed: what it is, where, and what to write instead. */
export interface Finding {
  rule: string
  message: string
  hint: string
  /** The text that caused it: `query.slice(span.start, span.end)`. */
  span?: { start: number; end: number }
  /** Safer SQL. */
  suggestion?: string
  /** The table lock that a schema change takes, and what must wait while it is held. */
  lock?: { mode: string; blocks: string }
}

/** A read that counts the rows that a write selects in one table. */
export interface DryRun {
  table: string
  query: string
  /** The positions, among the write's parameters, of those that this query takes. */
  params: number[]
}

/** The JSON shape that every interface shares. */
export interface VerdictJson {
  decision: Decision
  tier: Tier
  unbounded: boolean
  dangerous: boolean
  phrase: string | null
  query: string | null
  row_limit: number | null
  query_if_approved: string | null
  dry_run: DryRun[]
  tables: string[]
  fingerprint: string
  findings: Finding[]
}

type Whole = VerdictJson & { text: string }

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
  /** What to run once a person approves. Null unless the decision is `confirm`. */
  readonly queryIfApproved: string | null = null
  /** Reads whose results add up to the rows that it selects. Empty when none can be built. */
  readonly dryRun: DryRun[] = []
  /** What the guard noticed, the gravest first. */
  readonly findings: Finding[] = []

  #whole: Whole | undefined
  readonly #recheck: (() => string) | undefined

  /**
   * @internal `encoded` is the whole JSON, or for a plain read only its row limit, a space and its query. Then
   * `recheck` gives the whole.
   */
  constructor(encoded: string, recheck?: () => string) {
    this.#recheck = recheck
    if (!encoded.startsWith('{')) {
      this.query = encoded.slice(encoded.indexOf(' ') + 1)
      this.rowLimit = Number.parseInt(encoded, 10)
      return
    }
    const whole: Whole = JSON.parse(encoded)
    this.#whole = whole
    this.decision = whole.decision
    this.tier = whole.tier
    this.unbounded = whole.unbounded
    this.dangerous = whole.dangerous
    this.phrase = whole.phrase
    this.query = whole.query
    this.rowLimit = whole.row_limit
    this.queryIfApproved = whole.query_if_approved
    this.dryRun = whole.dry_run
    this.findings = whole.findings
  }

  /** The tables and collections that it names, each once. */
  get tables(): string[] {
    return this.#load().tables
  }

  /** Sixteen hex digits that are the same for queries that differ only in their values. */
  get fingerprint(): string {
    return this.#load().fingerprint
  }

  /** The JSON shape that every interface shares. */
  toJSON(): VerdictJson {
    const { text: _, ...json } = this.#load()
    return json
  }

  toString(): string {
    return this.#load().text
  }

  /** @internal */
  [inspect.custom](_: number, options: object): string {
    return `Verdict ${inspect({ ...this, tables: this.tables, fingerprint: this.fingerprint }, options)}`
  }

  #load(): Whole {
    if (this.#whole) return this.#whole
    // A guard with no connection may refuse an extension's function, so only what cannot differ is taken from it.
    const { tables, fingerprint }: Whole = JSON.parse(this.#recheck?.() ?? '{}')
    const { decision, tier, unbounded, dangerous, phrase, query, findings } = this
    const rest = { row_limit: this.rowLimit, query_if_approved: null, dry_run: [], tables, fingerprint, findings }
    this.#whole = { decision, tier, unbounded, dangerous, phrase, query, ...rest, text: `allowed (${tier})` }
    return this.#whole
  }
}

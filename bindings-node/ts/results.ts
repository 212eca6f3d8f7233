/** What reads, writes and schema listings give back. */

import type { ExplanationDetails, OutcomeDetails, SchemaDetails } from './generated.js'
import type { Row, Rows } from './rows.js'
import type { Verdict } from './verdict.js'

/** The answer to a read. */
export interface QueryResult<R = Row> extends Rows<R> {
  /** Why it was allowed, and what ran. */
  readonly verdict: Verdict
}

/** What a write did. Its rows are those that it returned. */
export interface Outcome<R = Row> extends QueryResult<R>, Readonly<OutcomeDetails> {}

/** How the engine would run a statement. */
export interface Explanation extends Readonly<ExplanationDetails> {
  readonly verdict: Verdict
}

/** What a database holds, as far as the access rules let a caller see it. */
export type Schema = Readonly<SchemaDetails>

/** What these hold is the user's own data, whose keys stay as they are. */
const VERBATIM = new Set(['key', 'before', 'after', 'params', 'plan'])

/** @internal The same value with camel-case keys, `depth` levels down. */
export function camelKeys<T>(value: unknown, depth = Infinity): T {
  if (typeof value !== 'object' || value === null || depth === 0) return value as T
  if (Array.isArray(value)) return value.map((item) => camelKeys(item, depth)) as T
  const entries = Object.entries(value).map(([key, item]) => [
    key.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase()),
    VERBATIM.has(key) ? item : camelKeys(item, depth - 1),
  ])
  return Object.fromEntries(entries) as T
}

/** What reads, writes and schema listings give back. */

import type { Row, Rows } from './rows.js'
import type { Verdict } from './verdict.js'

/** The answer to a read. */
export interface QueryResult<R = Row> extends Rows<R> {
  /** Why it was allowed, and what ran. */
  readonly verdict: Verdict
}

/** A number of rows of one table. */
export interface TableRows {
  table: string
  rows: number
}

/** What a write did. Its rows are those that it returned. */
export interface Outcome<R = Row> extends QueryResult<R> {
  /** Always `applied`, except for a domain tool. */
  readonly status: 'applied' | 'precondition_failed' | 'already_applied'
  /** The rows that the statement changed, or for a failed precondition, would have changed. */
  readonly affected: number | null
  /** The rows that foreign keys changed besides. */
  readonly cascades: TableRows[]
}

/** How the engine would run a statement. */
export interface Explanation {
  readonly verdict: Verdict
  readonly plan: unknown
  /** The planner's estimate, in its own units. SQLite and MongoDB have none. */
  readonly cost: number | null
}

/** What a database holds, as far as the access rules let a caller see it. */
export interface Schema {
  readonly tables: Table[]
  /** The compact form for prompts. */
  readonly text: string
}

/** A table, view or collection. */
export interface Table {
  schema: string | null
  name: string
  /** How a query names it: qualified and quoted only where it must be. */
  reference: string
  kind: 'table' | 'view' | 'materialized_view' | 'collection'
  comment: string | null
  /** The engine's estimate. */
  rows: number | null
  columns: Field[]
  primaryKey: string[]
  foreignKeys: ForeignKey[]
  indexes: Index[]
}

/** A column of a table, or a field of a collection. */
export interface Field {
  name: string
  type: string
  nullable: boolean
  comment: string | null
}

/** Columns that refer to the `references` of another `table`. */
export interface ForeignKey {
  columns: string[]
  table: string
  references: string[]
  onDelete: 'cascade' | 'set null' | 'set default' | 'restrict' | 'no action'
}

/** An index other than the primary key's. */
export interface Index {
  name: string
  columns: string[]
  unique: boolean
}

/** @internal The same value with camel-case keys, `depth` levels down. */
export function camelKeys<T>(value: unknown, depth = Infinity): T {
  if (typeof value !== 'object' || value === null || depth === 0) return value as T
  if (Array.isArray(value)) return value.map((item) => camelKeys(item, depth)) as T
  const camel = (key: string) => key.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase())
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [camel(key), camelKeys(item, depth - 1)])) as T
}

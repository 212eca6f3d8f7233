/** Turns queries and parameters into what the addon reads. */

import { randomUUID } from 'node:crypto'
import { types } from 'node:util'

import { SandalError, badArgument, typeOf } from './errors.js'
import type { Dialect, Statement } from './generated.js'
import { Precise } from './instants.js'

/** SQL or mongosh text, or a MongoDB command as an object. A `Map` keeps the order of keys that look like numbers. */
export type Query = string | { readonly [key: string]: unknown } | ReadonlyMap<string, unknown>

/** A parameter. An array is a PostgreSQL array, a plain object is JSON, and MongoDB also takes the `bson` types. */
export type Param = null | boolean | number | bigint | string | Date | Uint8Array | readonly Param[] | object

/** The values in order, or for SQL with `:name` placeholders, by name. */
export type Params = readonly Param[] | { readonly [name: string]: Param }

/** @internal */
export function statement(dialect: Dialect, query: Query, params: Params): Statement {
  if (dialect !== 'mongodb' && typeof query !== 'string') {
    throw badArgument(`a SQL query must be a string, not ${typeOf(query)}`)
  }
  const encode = (value: unknown) => (dialect === 'mongodb' ? { json: JSON.parse(extended(value)) } : sqlValue(value))
  const values =
    isPlain(params) && dialect !== 'mongodb'
      ? { named: Object.fromEntries(Object.entries(params).map(([name, value]) => [name, encode(value)])) }
      : { listed: Array.from(listed(params), encode) }
  return { query: operation(query), params: values, written: typeof query === 'string' }
}

/** @internal */
export function guardInput(query: Query, params?: readonly Param[]): [string, string | undefined, boolean] {
  return [operation(query), params === undefined ? undefined : extended(listed(params)), typeof query === 'string']
}

function operation(query: Query): string {
  if (typeof query === 'string') return query
  if (isPlain(query) || types.isMap(query)) return extended(query)
  throw badArgument(`a query must be a string, or for MongoDB an object, not ${typeOf(query)}`)
}

function listed(params: Params): readonly Param[] {
  if (Array.isArray(params)) return params
  throw badArgument(`\`params\` must be an array with a value for each placeholder, not ${typeOf(params)}`)
}

/** @internal Whether it is an object literal, of this realm or another. */
export function isPlain(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false
  const prototype = Object.getPrototypeOf(value)
  return prototype === null || Object.getPrototypeOf(prototype) === null
}

const fits64Bits = (value: bigint): boolean => BigInt.asIntN(64, value) === value
const isDate = (value: unknown): value is Date => types.isDate(value) && !Number.isNaN(value.getTime())

/** `undefined` is refused like any unknown type: as null, or left out of a filter, it would select other rows. */
function unfit(value: unknown): SandalError {
  const what = types.isDate(value) ? 'an invalid date' : `a value of type ${typeOf(value)}`
  return badArgument(`${what} cannot be sent to the database`)
}

/** The tagged form of a parameter. Numbers travel as text, so that none is rounded on the way. */
function sqlValue(value: unknown, nested = false): unknown {
  if (value === null) return 'null'
  if (typeof value === 'string') return { text: value }
  if (typeof value === 'boolean') return { bool: value }
  if (typeof value === 'number') return Number.isSafeInteger(value) ? { int: `${value}` } : { float: `${value}` }
  if (typeof value === 'bigint') return fits64Bits(value) ? { int: `${value}` } : { decimal: `${value}` }
  if (isDate(value)) return { timestamp: Precise.textOf(value) }
  if (types.isUint8Array(value)) return { bytes: Array.from(value) }
  if (Array.isArray(value)) return { array: Array.from(value, (element) => sqlValue(element, true)) }
  if (isPlain(value)) return nested ? { json: value } : { text: toJson(value) }
  throw unfit(value)
}

/** The Extended JSON of a value, with the BSON type that MongoDB's driver would give it. */
function extended(value: unknown): string {
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return JSON.stringify(value)
  if (typeof value === 'number') {
    if (Object.is(value | 0, value)) return `${value}`
    return `{"$numberDouble":"${Object.is(value, -0) ? '-0.0' : value}"}`
  }
  if (typeof value === 'bigint') {
    if (fits64Bits(value)) return `{"$numberLong":"${value}"}`
    throw badArgument('MongoDB has no integer of more than 64 bits; pass a Decimal128')
  }
  if (Array.isArray(value)) return `[${Array.from(value, extended).join()}]`
  if (isPlain(value) || types.isMap(value)) {
    const entries = types.isMap(value) ? [...value] : Object.entries(value)
    return `{${entries.map(([key, item]) => `${JSON.stringify(String(key))}:${extended(item)}`).join()}}`
  }
  if (isDate(value)) return `{"$date":{"$numberLong":"${value.getTime()}"}}`
  if (types.isUint8Array(value))
    return `{"$binary":{"base64":"${Buffer.from(value).toString('base64')}","subType":"00"}}`
  if (types.isRegExp(value)) {
    return JSON.stringify({
      $regularExpression: { pattern: value.source, options: value.flags.replace(/[^ims]/g, '') },
    })
  }
  // Each `bson` type writes its own, so values from any version of that package serve.
  const typed = value as { toExtendedJSON?: (options: object) => unknown } | undefined
  if (typeof typed?.toExtendedJSON === 'function') return extended(typed.toExtendedJSON({ relaxed: false }))
  throw unfit(value)
}

/** @internal JSON for the addon, in which a `bigint` is exact and nothing is silently made null or empty. */
export function toJson(request: unknown): string {
  let mark: string | undefined
  function replacer(this: Record<string, unknown>, key: string, value: unknown): unknown {
    const original = this[key]
    if (types.isDate(original)) {
      if (!isDate(original)) throw unfit(original)
      return Precise.textOf(original)
    }
    if (typeof value === 'bigint') return `${(mark ??= randomUUID())}${value}`
    if (typeof value === 'number' && !Number.isFinite(value)) throw badArgument(`JSON cannot hold \`${value}\``)
    if (typeof value === 'function' || types.isMap(value) || types.isSet(value)) throw unfit(value)
    return value
  }
  try {
    const json = JSON.stringify(request, replacer)
    return mark ? json.replace(new RegExp(`"${mark}(-?\\d+)"`, 'g'), '$1') : json
  } catch (error) {
    throw error instanceof SandalError ? error : badArgument(`bad argument: ${(error as Error).message}`)
  }
}

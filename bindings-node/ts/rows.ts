/** Turns the addon's rows into JavaScript's own values. */

import { randomUUID } from 'node:crypto'

import { ConfigError, badArgument } from './errors.js'
import type { Column, ServerWarning } from './generated.js'
import { Precise } from './instants.js'
import type { Tape } from './native.js'

/**
 * A value in a row. An integer beyond ±(2⁵³ − 1) is a `bigint`, a time with a zone is a `Date`, and JSON is parsed.
 * Decimals, and dates and times without a zone, are strings.
 */
export type Value = null | boolean | number | bigint | string | Date | Uint8Array | Value[] | { [key: string]: Value }

/** A SQL row, in column order. */
export type Row = Value[]

/** A MongoDB document, with the types of the `bson` package. */
export type Document = { [key: string]: unknown }

/** Bounded rows. */
export class Rows<R = Row> {
  /** MongoDB results have none. */
  readonly columns: Column[]
  /** Arrays in column order, or documents for MongoDB. */
  readonly rows: R[]
  /** Whether the limit on rows or bytes left any out. */
  readonly truncated: boolean
  /** A sentence for the reader, if rows were left out. */
  readonly notice: string | null
  /** What the server warned of. A warning may mean that a value is not the true one. */
  readonly warnings: ServerWarning[]

  /** @internal */
  constructor(columns: Column[], rows: R[], notice: string | null, warnings: ServerWarning[]) {
    this.columns = columns
    this.rows = rows
    this.truncated = notice !== null
    this.notice = notice
    this.warnings = warnings
  }

  /** Each row as an object. Throws `UsageError` if two columns share a name, since one would be lost. */
  objects<T = Record<string, Value>>(): T[] {
    const names = this.columns.map((column) => column.name)
    const repeated = names.find((name, at) => names.indexOf(name) !== at)
    if (repeated !== undefined) throw badArgument(`several columns are called \`${repeated}\`; give each an alias`)
    const object = (row: R) => (Array.isArray(row) ? Object.fromEntries(names.map((name, at) => [name, row[at]])) : row)
    return this.rows.map(object) as T[]
  }
}

/** The `Kind` of `src/rows.rs`. */
const enum Kind {
  Null,
  Bool,
  Number,
  Instant,
  Microseconds,
  List,
  Text,
  BigInt,
  Json,
  Bytes,
}

/** @internal Builds the rows. Each cell is a kind and a number: its value, its length, or its wide text's length negated. */
export function unwind([cells, ascii, wide, bytes]: Tape): Row[] | Document[] {
  if (bytes) return documents(bytes)
  let [at, asciiAt, wideAt] = [0, 0, 0]

  function text(length: number): string {
    return length < 0 ? wide.slice(wideAt, (wideAt -= length)) : ascii.slice(asciiAt, (asciiAt += length))
  }

  function list(length: number): Value[] {
    // oxlint-disable-next-line unicorn/no-new-array -- growing each row by `push` would copy it several times
    const values = new Array<Value>(length)
    for (let position = 0; position < length; position++) values[position] = next()
    return values
  }

  function next(): Value {
    const kind = cells[at++] as Kind
    const number = cells[at++] as number
    switch (kind) {
      case Kind.Null:
        return null
      case Kind.Bool:
        return number === 1
      case Kind.Number:
        return number
      case Kind.Instant:
        return new Date(number)
      case Kind.Microseconds:
        return new Precise(next() as Date, number) as unknown as Date
      case Kind.List:
        return list(number | 0)
      case Kind.Text:
        return text(number | 0)
      case Kind.BigInt:
        return BigInt(text(number))
      case Kind.Json:
        return parseExactly(text(number))
      case Kind.Bytes:
        return Buffer.from(text(number), 'hex')
    }
  }

  return next() as Row[]
}

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g

/** `JSON.parse`, except that an integer which a double cannot hold becomes a `bigint`. */
function parseExactly(json: string): Value {
  if (!/\d{16}/.test(json)) return JSON.parse(json)
  const mark = randomUUID()
  const isLarge = (token: string) => /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token))
  const marked = json.replace(STRING_OR_NUMBER, (token) => (isLarge(token) ? `{"${mark}":"${token}"}` : token))
  return JSON.parse(marked, (_, value) => (value?.[mark] === undefined ? value : BigInt(value[mark])))
}

/** Reads documents that lie one after another. */
function documents(bytes: Uint8Array): Document[] {
  const { deserialize } = bson()
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength)
  const found: Document[] = []
  for (let start = 0, end = 0; start < bytes.length; start = end) {
    end += view.getInt32(start, true)
    // A RegExp cannot hold every pattern that MongoDB can.
    found.push(withBigInts(deserialize(bytes.subarray(start, end), { bsonRegExp: true })))
  }
  return found
}

/** `bson` gives a number where one is exact, and otherwise its own `Long`. */
function withBigInts(document: Document): Document {
  for (const key of Object.keys(document)) {
    const value = document[key]
    if (typeof value !== 'object' || value === null) continue
    const { _bsontype: type } = Object.getPrototypeOf(value)
    if (type === 'Long') document[key] = BigInt(value.toString())
    else if (type === undefined) withBigInts(value as Document)
  }
  return document
}

let loaded: typeof import('bson') | undefined

/** Only MongoDB needs it, so it is loaded on first use. */
function bson(): typeof import('bson') {
  try {
    return (loaded ??= require('bson'))
  } catch {
    throw new ConfigError('config', 'reading MongoDB documents needs the `bson` package; install it')
  }
}

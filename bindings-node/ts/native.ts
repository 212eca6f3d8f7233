/** The addon, which `../src` builds. */

import { existsSync } from 'node:fs'
import { join } from 'node:path'

import type { Dialect } from './verdict.js'

export interface NativeGuard {
  dialect(): Dialect
  check(query: string): string
  whole(query: string, params: string | undefined, written: boolean, count?: object): string
  enforce(query: string, params: string | undefined, written: boolean): string
}

export type Tape = [cells: Float64Array, ascii: string, wide: string, documents: Uint8Array | null]

export interface Session {
  withContext(context: string): Session
  guard(): NativeGuard
  describe(): string
  start(request: string, call: Call): Promise<[reply: string, rows: Tape] | null>
}

export interface Call {
  cancel(): void
}

export type Sink = (record: string, receipt: { settle(failure?: string): void }) => void

interface Native {
  Guard: new (dialect: string, policy: string) => NativeGuard
  Session: {
    new (url: string, policy: string, settings: string, audit?: Sink): Session
    tools(names: string[], sessions: Session[]): Session
  }
  Call: new () => Call
  idempotencyTable(dialect: string): string
  runCli(args: string[]): number
}

const platform = `${process.platform}-${process.arch}`
const addon = join(__dirname, `sandal.${platform}.node`)
if (!existsSync(addon)) {
  throw new Error(`this copy of sandal-db has no binary for \`${platform}\`; install it from its git URL to build one`)
}

export const native: Native = require(addon)

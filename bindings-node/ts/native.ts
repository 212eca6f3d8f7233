/** The addon, which `../src` builds. */

import { existsSync, readFileSync } from 'node:fs'
import { basename, join } from 'node:path'

import type { Dialect } from './generated.js'

export interface NativeGuard {
  dialect(): Dialect
  check(query: string, tenant?: string): string
  whole(query: string, params: string | undefined, written: boolean, tenant?: string, count?: object): string
  enforce(query: string, params: string | undefined, written: boolean, tenant?: string): string
  review(script: string, inTransaction: boolean): string
  split(script: string): string
}

export type Tape = [cells: Float64Array, ascii: string, wide: string, documents: Uint8Array | null]

export interface Session {
  withContext(context: string): Session
  policy(): string
  describe(): string
  start(request: string, call: Call, handle?: Handle): Promise<[reply: string, rows: Tape, Handle | null] | null>
}

/** A preview or a stream. */
export interface Handle {
  stored(): string
}

export interface Call {
  cancel(): void
}

export type Sink = (record: string, receipt: { settle(failure?: string): void }) => void

interface Native {
  Guard: new (dialect: string, policy: string, knowledge: string) => NativeGuard
  Session: {
    new (url: string, policy: string, settings: string, audit?: Sink): Session
    tools(names: string[], sessions: Session[]): Session
  }
  Call: new () => Call
  idempotencyTable(dialect: string): string
  runCli(args: string[]): number
}

/** Lists the libraries that this process has loaded. */
const MAPS = '/proc/self/maps'

const platform = `${process.platform}-${process.arch}`
const forMusl = join(__dirname, `sandal.${platform}-musl.node`)
// A released tarball has a binary for each C library of Linux. One that was built here has the plain name.
const usesMusl = existsSync(forMusl) && existsSync(MAPS) && readFileSync(MAPS, 'latin1').includes('/ld-musl-')
const addon = usesMusl ? forMusl : join(__dirname, `sandal.${platform}.node`)
if (!existsSync(addon)) {
  throw new Error(`this copy of sandal-db has no binary for \`${platform}\`; install it from its git URL to build one`)
}

export const native: Native = require(addon)

/** In a single-executable application, `execPath` is the application, which must not be run again. */
const isRuntime = 'electron' in process.versions || /^(node|bun)/i.test(basename(process.execPath))

/** The child process that opens a SQLite file, so that its locks and those of the host's own SQLite see each other. */
export const sqliteProcess = {
  program: isRuntime ? process.execPath : 'node',
  arguments: ['-e', 'require(process.argv[1]).serveSqlite()', addon],
  // The host's preloaded modules and debugger are not for the child.
  environment: { NODE_OPTIONS: '', ELECTRON_RUN_AS_NODE: '1' },
}

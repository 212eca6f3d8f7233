import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'

import pg from 'pg'
import { connect } from 'sandal-db'

export const root = fileURLToPath(new URL('../..', import.meta.url))
export const built = resolve(root, process.env.PROFILE_DIR ?? 'target/debug')
export const dialects = ['postgres', 'mysql', 'sqlite', 'mongodb']

// A stored preview is claimed in the ledger under the home folder.
process.env.HOME = mkdtempSync(join(tmpdir(), 'sandal-'))
process.on('exit', () => rmSync(process.env.HOME, { recursive: true }))
delete process.env.SANDAL_KEY

const cleanups = new WeakMap()

/** Like `t.after`, but the last comes first. */
function defer(t, cleanup) {
  if (!cleanups.has(t)) {
    cleanups.set(t, [])
    t.after(async () => {
      for (const each of cleanups.get(t)) await each()
    })
  }
  cleanups.get(t).unshift(cleanup)
}

/** The URL of a new shop, which lasts as long as the test. */
export async function shop(t, dialect) {
  const engine = dialect === 'mongodb' ? 'mongodb_replica_set' : dialect
  const lender = spawn(join(built, 'sandal-fixture'), [engine], { stdio: ['pipe', 'pipe', 'inherit'] })
  const exited = once(lender, 'exit')
  defer(t, () => lender.stdin.end() && exited)
  const { value: url } = await createInterface(lender.stdout)[Symbol.asyncIterator]().next()
  assert.ok(url, `no ${dialect} server`)
  return url
}

export async function open(t, url, options) {
  const db = await connect(url, options)
  defer(t, () => db.close())
  return db
}

export function folder(t) {
  const path = mkdtempSync(join(tmpdir(), 'sandal-'))
  defer(t, () => rmSync(path, { recursive: true }))
  return path
}

/** Makes a read of `products` wait, and gives a function that counts the waiting queries. */
export async function lock(t, url) {
  const holder = new pg.Client(url)
  await holder.connect()
  defer(t, () => holder.end())
  await holder.query('BEGIN; LOCK products')
  const waiting = 'SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))'
  return async () => (await holder.query(waiting)).rowCount
}

/** Rewrites `?` for PostgreSQL. */
export function sql(dialect, text) {
  let count = 0
  return dialect === 'postgres' ? text.replaceAll('?', () => `$${++count}`) : text
}

export async function eventually(condition) {
  for (const deadline = Date.now() + 20_000; !(await condition()); await sleep(20)) {
    assert.ok(Date.now() < deadline, 'it never happened')
  }
}

/** Runs a program with an empty home and no other variable. */
export function run(t, program, args, options) {
  return spawnSync(program, args, {
    cwd: root,
    env: { HOME: folder(t) },
    encoding: 'utf8',
    timeout: 60_000,
    ...options,
  })
}

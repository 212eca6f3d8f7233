// Guards a `pg` client that the application already has.
//
//   node guard-pg.mjs postgres://localhost/shop

import { createInterface } from 'node:readline/promises'

import pg from 'pg'
import { Guard } from 'sandal-db'

const guard = new Guard('postgres', { mode: 'read-write' })

/**
 * The rows of a read, and whether its limit left any out. A refusal's message can go back to the model.
 *
 * @param {pg.Client} client
 * @param {string} sql
 * @param {unknown[]} params
 */
async function read(client, sql, params) {
  const verdict = guard.check(sql)
  if (verdict.queryPlusOne === null) throw new Error(String(verdict))
  const { rows } = await client.query(verdict.queryPlusOne, params)
  const kept = rows.slice(0, verdict.rowLimit ?? undefined)
  return { rows: kept, wasCut: kept.length < rows.length }
}

/**
 * Counts an update or delete, asks a person, and rolls back if it changes more rows than they saw.
 *
 * @param {pg.Client} client
 * @param {string} sql
 * @param {unknown[]} params
 * @param {(rows: number) => Promise<boolean>} approve
 */
async function write(client, sql, params, approve) {
  const verdict = guard.check(sql)
  if (verdict.queryIfApproved === null || verdict.tier !== 'mutation' || verdict.dryRun.length === 0) {
    throw new Error(String(verdict))
  }
  let seen = 0
  for (const count of verdict.dryRun) {
    const { rows } = await client.query({
      text: count.query,
      values: count.params.map((at) => params[at]),
      rowMode: 'array',
    })
    seen += Number(rows[0]?.[0])
  }
  if (!(await approve(seen))) return 0
  await client.query('BEGIN')
  try {
    const changed = (await client.query(verdict.queryIfApproved, params)).rowCount ?? 0
    if (changed > seen) throw new Error(`it would change ${changed} rows, but ${seen} were approved`)
    await client.query('COMMIT')
    return changed
  } catch (error) {
    await client.query('ROLLBACK')
    throw error
  }
}

/** @param {number} rows */
async function ask(rows) {
  const terminal = createInterface({ input: process.stdin, output: process.stdout })
  return (await terminal.question(`Change ${rows} rows? `).finally(() => terminal.close())) === 'y'
}

const client = new pg.Client(process.argv[2])
await client.connect()
try {
  const { rows, wasCut } = await read(client, 'SELECT id FROM users WHERE status = $1', ['active'])
  console.log(rows.length, wasCut ? 'rows, and more exist' : 'rows')
  await read(client, 'SELECT pg_read_file($1)', ['postgresql.conf']).catch((error) => console.log(error.message))
  console.log(await write(client, 'UPDATE users SET status = $1 WHERE id <= $2', ['dormant', 3], ask), 'changed')
} finally {
  await client.end()
}

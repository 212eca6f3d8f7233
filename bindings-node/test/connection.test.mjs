import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'

import { AuditError, BlockedError, ConfigError, ConnectionFailedError, QueryTimeoutError } from 'sandal-db'
import { UsageError, connect } from 'sandal-db'

import { dialects, folder, lock, open, shop, sql } from './support.mjs'

for (const dialect of dialects) {
  const upTo = '{n: {$lte: {"$param": 0}}}'
  const [everyone, some, update] =
    dialect === 'mongodb'
      ? ['db.users.find()', `db.users.find(${upTo})`, `db.users.updateMany(${upTo}, {$set: {status: 'x'}})`]
      : [
          'SELECT id FROM users',
          sql(dialect, 'SELECT id, status FROM users WHERE id <= ?'),
          sql(dialect, "UPDATE users SET status = 'x' WHERE id <= ?"),
        ]

  test(`${dialect} reads are bounded and audited`, async (t) => {
    const records = []
    const options = { access: { denyTables: ['products'] }, audit: (record) => records.push(record) }
    const db = await open(t, await shop(t, dialect), { ...options, context: { promptVersion: '3' } })
    const all = await db.withContext({ requester: 'ana' }).query(everyone)
    assert.deepEqual([all.rows.length, all.truncated, all.verdict.rowLimit], [100, true, 100])
    assert.match(all.notice, /cut/)
    assert.deepEqual([records[0].requester, records[0].prompt_version, records[0].rows], ['ana', '3', 100])
    assert.equal(all.verdict.fingerprint, records[0].fingerprint)
    const few = await db.query(some, [3])
    assert.deepEqual([few.rows.length, few.truncated, few.verdict.tables], [3, false, ['users']])
    assert.equal((await db.check(everyone)).decision, 'allow')
    assert.ok((await db.explain(some, [3])).plan)
    await assert.rejects(db.query(update, [3]), (error) => {
      return error instanceof BlockedError && error.verdict.tier === 'mutation' && error.message === `${error.verdict}`
    })

    const { tables } = await db.schema()
    assert.ok(!tables.some(({ name }) => name === 'products'))
    assert.equal(tables.find(({ name }) => name === 'users').primaryKey.length, 1)
    const found = await db.schema({ search: 'coupon', refresh: true })
    assert.deepEqual([found.tables[0].name, found.text.includes('coupon')], ['orders', true])
    await db.close()
    await assert.rejects(db.query(everyone), ConnectionFailedError)
  })

  test(`a ${dialect} stream gives every row once, or gives its connection back`, async (t) => {
    const outcomes = []
    const db = await open(t, await shop(t, dialect), { poolSize: 1, audit: ({ outcome }) => outcomes.push(outcome) })
    const query =
      dialect === 'mongodb'
        ? "db.users.aggregate([{$project: {n: 1, copy: [1, 2, 3, 4, 5]}}, {$unwind: '$copy'}])"
        : 'SELECT u.id, o.id FROM users u, orders o WHERE o.id <= 5'
    for await (const row of await db.stream(query)) if (row) break
    const [stream, rows] = [await db.stream(query), []]
    for await (const row of stream) rows.push(JSON.stringify(row))
    assert.deepEqual([rows.length, new Set(rows).size], [10_000, 10_000])
    await assert.rejects(stream.batches().next(), /once/)
    assert.deepEqual(outcomes, ['started', 'cancelled', 'started', 'ok'])

    const unfinished = (await db.stream(query)).batches()
    await unfinished.next()
    await db.close()
    await assert.rejects(unfinished.next(), ConnectionFailedError)
  })

  test(`a ${dialect} write needs approval and runs once`, async (t) => {
    const url = await shop(t, dialect)
    const [db, other] = [
      await open(t, url, { mode: 'read-write' }),
      await open(t, url, { policy: { mode: 'read-write' } }),
    ]
    const changed = async () => (await db.query(some, [9])).objects().filter(({ status }) => status === 'x').length
    const preview = await db.preview(update, [3])
    assert.deepEqual([preview.affected, preview.needsApproval, preview.sample.rows.length], [3, true, 3])
    assert.match(String(preview), /Rows: 3/)
    await assert.rejects(db.execute(preview), { name: 'ApprovalError', code: 'needs_approval' })
    const tooMany = db.execute(await db.preview(update, [3]), { by: 'ana', maxAffected: 2 })
    await assert.rejects(tooMany, { name: 'ExceededError', approved: 2, actual: 3 })
    await db.decline(await db.preview(update, [9]))
    assert.equal(await changed(), 0)
    const altered = JSON.stringify({ ...JSON.parse(preview.serialize()), affected: 4 })
    await assert.rejects(other.loadPreview(altered), { code: 'preview_mismatch' })

    const { status, affected } = await other.execute(await other.loadPreview(preview.serialize()), { by: 'ana' })
    assert.deepEqual([status, affected, await changed()], ['applied', 3, 3])
    await assert.rejects(db.execute(preview, { by: 'ana' }), { code: 'preview_used' })
  })
}

test('cascades and the phrase', async (t) => {
  const db = await open(t, await shop(t, 'postgres'), { mode: 'read-write' })
  const { cascades, rows } = await db.execute(await db.preview('DELETE FROM orders WHERE id = 1 RETURNING id'), {
    by: 'ana',
  })
  assert.deepEqual([cascades, rows], [[{ table: 'order_items', rows: 2 }], [[1]]])
  const preview = await db.preview('DELETE FROM order_items')
  await assert.rejects(db.execute(preview, { by: 'ana' }), /DELETE ALL/)
  assert.equal((await db.execute(preview, { by: 'ana', phrase: preview.phrase })).affected, preview.affected)
})

test('errors are typed, and hold no password', async (t) => {
  const url = await shop(t, 'postgres')
  const db = await open(t, url, { limits: { lockTimeout: '10ms' } })
  await lock(t, url)
  await assert.rejects(db.query('SELECT nothing FROM users'), { name: 'DatabaseError', sqlstate: '42703' })
  await assert.rejects(db.query('SELECT * FROM products'), QueryTimeoutError)
  const query = "SELECT '😀', pg_sleep(1)"
  await assert.rejects(db.query(query), ({ verdict }) => query.startsWith('pg_sleep', verdict.findings[0].span.start))
  for (const misuse of [
    () => db.query('SELECT $1', 7),
    () => db.query('SELECT $1', [undefined]),
    () => db.query('SELECT $1', [new Date(Number.NaN)]),
    () => db.query('SELECT $1', ['\ud800']),
    () => db.query('SELECT $1, $2', [1]),
    () => db.query('SELECT 1', [], { abortSignal: AbortSignal.abort() }),
    () => db.query('SELECT 1', [], { signal: new AbortController() }),
    () => db.query({ find: 'users' }),
    async () => (await db.query('SELECT 1 AS a, 2 AS a')).objects(),
    () => db.execute('DELETE FROM users'),
    async () => db.withContext({ requestor: 'ana' }),
  ]) {
    await assert.rejects(misuse, UsageError, String(misuse))
  }
  for (const options of [{ poolSize: 0 }, { connectTimeoutMs: -1 }, { poolsize: 1 }, 'policy.toml']) {
    await assert.rejects(connect(url, options), ConfigError)
  }
  const { password } = new URL(url)
  assert.ok(!inspect(db, { showHidden: true }).includes(password))
  await assert.rejects(connect(url.replace(password, 'not-the-password')), (error) => {
    return error instanceof ConnectionFailedError && !inspect(error).includes('not-the-password')
  })
})

test('a context reaches the server with its own names', async (t) => {
  const db = await open(t, await shop(t, 'postgres'))
  const tenant = db.withContext({ settings: { 'app.tenantId': '7' } })
  assert.deepEqual((await tenant.query("SELECT current_setting('app.tenantId')")).rows, [['7']])
  await tenant.close()
  assert.deepEqual((await db.query('SELECT 1')).rows, [[1]])
})

test('a write that cannot be recorded does not happen', async (t) => {
  const [url, log] = [await shop(t, 'sqlite'), join(folder(t), 'audit.jsonl')]
  const other = await open(t, url, { audit: log })
  async function audit({ operation }) {
    await sleep(5)
    if (operation === 'execute') throw new RangeError('token=secret')
    await other.query('SELECT 1')
  }
  const db = await open(t, url, { mode: 'read-write', audit })
  await assert.rejects(db.execute(await db.preview('DELETE FROM users WHERE id = 1'), { by: 'ana' }), (error) => {
    return error instanceof AuditError && error.message.includes('`RangeError`') && !error.message.includes('secret')
  })
  assert.equal(JSON.parse(readFileSync(log, 'utf8')).rows, 1)
  assert.deepEqual((await db.query('SELECT id FROM users WHERE id = 1')).rows, [[1]])
})

test('an audit function may await another connection, however many calls wait for it', async (t) => {
  const url = await shop(t, 'postgres')
  const log = await open(t, url, { audit: () => {} })
  for (const audited of [url, await shop(t, 'sqlite')]) {
    const db = await open(t, audited, { audit: () => log.query('SELECT 1') })
    const results = await Promise.all(Array.from({ length: 700 }, (_, n) => db.query(`SELECT ${n}`)))
    assert.ok(results.every(({ rows }, n) => rows[0][0] === n))
  }
})

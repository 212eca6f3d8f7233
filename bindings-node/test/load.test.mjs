// 64 callers at once. SANDAL_LOAD_SECONDS sets how long each engine gets.

import assert from 'node:assert/strict'
import { readdirSync } from 'node:fs'
import { test } from 'node:test'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'

import { BlockedError, connect } from 'sandal-db'

import { dialects, eventually, shop, sql } from './support.mjs'

const seconds = Number(process.env.SANDAL_LOAD_SECONDS ?? 2)
const poolSize = 8
const options = { mode: 'read-write', decisions: { mutation: 'allow' }, limits: { lockTimeout: '30s' }, poolSize }
const handles = () => readdirSync('/dev/fd').length

setFlagsFromString('--expose-gc')
const collect = runInNewContext('gc')

function statements(dialect) {
  if (dialect === 'mongodb') {
    return [
      'db.users.find({n: {$gte: {"$param": 0}}}, {email: 1}).sort({_id: 1}).limit(20)',
      'db.users.updateOne({n: {"$param": 0}}, {$inc: {stock: 1}})',
      'db.users.find({n: {"$param": 0}}, {stock: {$ifNull: ["$stock", 0]}})',
    ]
  }
  return [
    'SELECT email FROM users WHERE id >= ? ORDER BY id LIMIT 20',
    'UPDATE products SET stock = stock + 1 WHERE id = ?',
    'SELECT stock FROM products WHERE id = ?',
  ].map((text) => sql(dialect, text))
}

/** Checks every answer of one caller, and gives the number of its reads. */
async function work(db, caller, deadline) {
  const [read, increment, stock] = statements(db.dialect)
  const current = async () => (await db.query(stock, [caller])).objects()[0].stock
  let [expected, turn] = [await current(), caller]
  for (; Date.now() < deadline; turn++) {
    const first = 1 + ((caller * 31 + turn) % 1900)
    const emails = (await db.query(read, [first])).objects().map(({ email }) => email)
    assert.deepEqual(
      emails,
      Array.from({ length: 20 }, (_, n) => `user${first + n}@example.test`),
    )
    if (turn % 10 === 0) {
      await assert.rejects(db.query('nonsense('), BlockedError)
      assert.equal((await db.execute(await db.preview(increment, [caller]))).affected, 1)
      expected++
    }
  }
  assert.equal(await current(), expected)
  return turn - caller
}

for (const dialect of dialects) {
  test(`64 callers on ${dialect}`, async (t) => {
    const url = await shop(t, dialect)
    // The first connection also starts the runtime, whose own handles stay.
    await (await connect(url)).close()
    const before = handles()
    const db = await connect(url, { ...options, audit() {} })
    async function phase(length) {
      const deadline = Date.now() + length * 1000
      const reads = await Promise.all(Array.from({ length: 64 }, (_, n) => work(db, n + 1, deadline)))
      collect()
      return [reads.reduce((sum, each) => sum + each), Math.round(process.memoryUsage.rss() / 2 ** 20)]
    }
    const [, warm] = await phase(seconds / 4)
    const [reads, end] = await phase(seconds)
    t.diagnostic(`${reads} reads in ${seconds} s; ${warm} MiB, then ${end}; ${handles() - before} handles`)
    // MongoDB's driver also keeps connections that watch the server.
    assert.ok(handles() <= before + poolSize + 3)
    assert.ok(end - warm < 64, `memory grew from ${warm} to ${end} MiB`)
    await db.close()
    await eventually(() => handles() <= before)
  })
}

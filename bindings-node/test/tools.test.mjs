import assert from 'node:assert/strict'
import { test } from 'node:test'

import pg from 'pg'
import { Preview, UsageError, idempotencyTable, tools } from 'sandal-db'

import { dialects, open, shop } from './support.mjs'

const caller = (list) => async (name, args, options) => {
  return JSON.parse(await list.find((tool) => tool.name === name).call(args, options))
}

for (const dialect of dialects) {
  test(`the reading tools on ${dialect}`, async (t) => {
    const list = tools(await open(t, await shop(t, dialect)))
    assert.deepEqual(
      list.map(({ name }) => name),
      ['db_connect', 'db_schema', 'db_query', 'db_explain'],
    )
    for (const { description, inputSchema, outputSchema, annotations } of list) {
      assert.ok(description && annotations.readOnly && outputSchema.properties.error)
      assert.equal(inputSchema.additionalProperties, false)
    }
    const [call, query] = [caller(list), dialect === 'mongodb' ? 'db.users.find()' : 'SELECT id FROM users']
    assert.equal((await call('db_connect')).connections[0].dialect, dialect)
    assert.match((await call('db_schema', { search: 'users' })).schema, /email/)
    assert.equal((await call('db_query', { query })).rows.length, 100)
    assert.ok((await call('db_explain', { query })).plan)
    const { error, findings } = await call('db_query', { query: 'DROP TABLE users' })
    assert.ok(error.code === 'blocked' && findings[0].hint)
    assert.equal((await call('db_query', { query: '\ud800' })).error.code, 'invalid_argument')
  })
}

test('a model selects among named connections, and only a person approves', async (t) => {
  const records = []
  const reports = await open(t, await shop(t, 'sqlite'))
  const main = await open(t, await shop(t, 'sqlite'), { mode: 'read-write', audit: (record) => records.push(record) })
  const changed = async () => (await main.query("SELECT count(*) FROM orders WHERE coupon = 'X'")).rows[0][0]
  async function execute(approve, extra, options) {
    const call = caller(tools({ reports, main }, { approve }))
    assert.equal((await call('db_connect', { name: 'main' })).selected, 'main')
    return call(
      'db_execute',
      { query: "UPDATE orders SET coupon = 'X' WHERE id <= 2", connection: 'main', ...extra },
      options,
    )
  }
  assert.equal((await execute()).error.code, 'needs_approval')
  assert.equal((await execute(undefined, { approval: { by: 'ana' } })).error.code, 'invalid_argument')
  assert.equal((await execute(async () => false)).error.code, 'declined')
  await assert.rejects(
    execute(() => true),
    UsageError,
  )
  const controller = new AbortController()
  const neverAnswers = () => new Promise(() => controller.abort())
  await assert.rejects(execute(neverAnswers, {}, { signal: controller.signal }), { name: 'AbortError' })
  assert.deepEqual([records.at(-1).outcome, await changed()], ['declined', 0])
  assert.equal((await execute(async ({ affected }) => ({ by: `ana saw ${affected}` }))).affected, 2)
  assert.deepEqual([records.at(-1).approver, await changed()], ['ana saw 2', 2])
  assert.throws(() => tools(Promise.resolve(main)), UsageError)
})

test('a domain tool applies once', async (t) => {
  const url = await shop(t, 'postgres')
  const plain = new pg.Client(url)
  await plain.connect()
  await plain.query(`${idempotencyTable('postgres')}; UPDATE orders SET status = 'paid' WHERE id < 9`)
  await plain.end()
  const cancelOrder = {
    description: 'Cancels a paid order',
    statement: "UPDATE orders SET status = 'cancelled', note = :who WHERE id = :orderId AND status = 'paid'",
    rows: 1,
    arguments: { orderId: { type: 'integer' }, who: { context: 'requester', maxLength: 9 } },
  }
  const context = { requester: 'bo' }
  const db = await open(t, url, { context, tools: { cancelOrder: { ...cancelOrder, approval: false } } })
  const cancel = async (idempotencyKey, orderId = 2) =>
    (await db.callTool('cancelOrder', { orderId }, { idempotencyKey })).status
  assert.deepEqual(
    [await cancel('a'), await cancel('a'), await cancel('b')],
    ['applied', 'already_applied', 'precondition_failed'],
  )
  assert.deepEqual((await db.query('SELECT status, note FROM orders WHERE id = 2')).rows, [['cancelled', 'bo']])
  await assert.rejects(cancel('a', 4), { code: 'idempotency_conflict' })
  await assert.rejects(db.callTool('cancelOrder', { orderId: 4, who: 'eve' }), UsageError)
  await assert.rejects(db.callTool('cancelOrder', { orderId: 4 }, { idempotency_key: 'c' }), UsageError)
  assert.equal((await db.callTool('cancelOrder', { orderId: 5n })).status, 'applied')
  assert.equal((await caller(tools(db))('cancelOrder', { orderId: 3 })).status, 'applied')

  const careful = await open(t, url, { context, tools: { cancelOrder } })
  const preview = await careful.callTool('cancelOrder', { orderId: 4 })
  assert.ok(preview instanceof Preview)
  assert.equal((await careful.execute(preview, { by: 'ana' })).affected, 1)
})

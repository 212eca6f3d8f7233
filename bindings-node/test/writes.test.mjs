// Changes, pins, steps, rehearsal, undo and the ledger.

import assert from 'node:assert/strict'
import { join } from 'node:path'
import { test } from 'node:test'

import { ExceededError, StalePreviewError, UndoConflictError, UsageError, tools } from 'sandal-db'

import { dialects, folder, open, shop, sql } from './support.mjs'

const ana = { by: 'ana' }

function setCoupon({ dialect }, coupon, upTo) {
  const mongodb = 'db.orders.updateMany({n: {$lte: {"$param": 1}}}, {$set: {coupon: {"$param": 0}}})'
  return [dialect === 'mongodb' ? mongodb : sql(dialect, 'UPDATE orders SET coupon = ? WHERE id <= ?'), [coupon, upTo]]
}

for (const dialect of dialects) {
  test(`${dialect} steps show their changes, go stale, and are undone`, async (t) => {
    const db = await open(t, await shop(t, dialect), { mode: 'read-write' })
    const first = await db.execute(await db.preview(...setCoupon(db, 'a', 3)), ana)
    const steps = [setCoupon(db, 'b', 2), setCoupon(db, 'c', 1)]
    const preview = await db.preview(steps, { rehearse: true, reason: 'a test' })
    assert.deepEqual([preview.rehearsed, preview.reason, preview.steps.length], [true, 'a test', 2])
    const [{ action, rows, step, sample }] = preview.changes
    assert.deepEqual(
      [action, rows, step, sample[0].before, sample[0].after],
      ['update', 2, 1, { coupon: 'a' }, { coupon: 'b' }],
    )
    const { id, affected, leftOut, undoable } = await db.execute(preview, ana)
    assert.deepEqual([id, affected, leftOut, undoable], [preview.id, 3, 0, true])
    await assert.rejects(async () => db.execute(await db.undo(first.id), ana), UndoConflictError)

    const late = await db.rehearse(await db.preview(...setCoupon(db, 'd', 2)))
    await db.execute(await db.undo(id), ana)
    const stale = await db.execute(late, ana).catch((error) => error)
    assert.ok(stale instanceof StalePreviewError, stale)
    assert.deepEqual(stale.preview.changes[0].sample[0].before, { coupon: 'a' })
    const exceeded = await db.execute(stale.preview, { ...ana, maxAffected: 1 }).catch((error) => error)
    assert.ok(exceeded instanceof ExceededError, exceeded)
    assert.equal((await db.execute(exceeded.preview, ana)).affected, 2)
    await assert.rejects(db.preview(steps, { rehearsal: true }), UsageError)
  })
}

test("a sample's columns keep their names", async (t) => {
  const db = await open(t, await shop(t, 'sqlite'), { mode: 'read-write' })
  const preview = await db.previewScript('BEGIN; UPDATE orders SET user_id = 9 WHERE id = 1; COMMIT', { noUndo: true })
  assert.deepEqual([preview.changes[0].sample[0].after, preview.undoable], [{ user_id: 9 }, false])
  await db.close()
  assert.equal(JSON.parse(preview.serialize()).id, preview.id)
})

test('a person answers later through the ledger', async (t) => {
  const [url, options] = [await shop(t, 'postgres'), { mode: 'read-write', ledger: join(folder(t), 'ledger.db') }]
  const [db, approver] = [
    await open(t, url, { ...options, context: { requester: 'bot' } }),
    await open(t, url, options),
  ]
  const execute = tools(db, { approve: () => 'later' }).find(({ name }) => name === 'db_execute')
  const { status, id } = JSON.parse(await execute.call({ query: 'DELETE FROM orders WHERE id = 1' }))
  const unwanted = await db.preview('DELETE FROM orders WHERE id = 2')
  await db.park(unwanted)
  const waiting = await approver.writes({ state: 'pending', requester: 'bot', since: new Date(0) })
  assert.deepEqual([status, waiting.map((entry) => entry.id).sort()], ['pending', [id, unwanted.id].sort()])

  const ended = db.status(id, { waitMs: 20_000 })
  await approver.declineParked(unwanted.id, { by: 'ana', reason: 'keep it' })
  await approver.execute(await approver.recall(id), ana)
  const { state, approver: by, leftOut } = await ended
  assert.deepEqual([state, by, leftOut, (await db.status(unwanted.id)).answer], ['applied', 'ana', 0, 'keep it'])
  await assert.rejects(db.status('0123456789'), { code: 'not_found' })
  await assert.rejects(db.writes({ status: 'pending' }), UsageError)
})

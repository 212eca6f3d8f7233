// Catalogs, masks and tenants.

import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'

import pg from 'pg'
import { BlockedError, ConfigError, Guard, UsageError } from 'sandal-db'

import { folder, open, shop } from './support.mjs'

test('a guard with a catalog knows the columns', async (t) => {
  const policy = { access: { denyColumns: ['*.external_id'] } }
  const db = await open(t, await shop(t, 'sqlite'), policy)
  const [catalog, file] = [await db.catalog(), join(folder(t), 'catalog.json')]
  writeFileSync(file, `\ufeff${JSON.stringify(catalog)}`)
  for (const guard of [
    await db.guard(),
    new Guard('sqlite', policy, { catalog }),
    new Guard('sqlite', policy, { catalog: file }),
  ]) {
    const { query, tables, findings } = guard.check('SELECT * FROM users')
    assert.deepEqual(
      [/email/.test(query), /external_id/.test(query), tables, findings[0].rule],
      [true, false, ['users'], 'columns-left-out'],
    )
    assert.match(String(guard.check('SELECT emial FROM users')), /unknown-column.*email/s)
  }
  assert.throws(() => new Guard('mysql', policy, { catalog }), ConfigError)
  assert.throws(() => new Guard('sqlite', policy, { catalogue: catalog }), ConfigError)
})

test('masks and tenants hold on a connection, and tenants on a guard', async (t) => {
  const url = await shop(t, 'postgres')
  const plain = new pg.Client(url)
  await plain.connect()
  await plain.query(`CREATE TABLE "myNotes" (id int PRIMARY KEY, org int, "cardNumber" text);
                     INSERT INTO "myNotes" VALUES (1, 7, '4242424242424242'), (2, 8, '5555555555554444')`)
  const policy = { access: { masks: { 'myNotes.cardNumber': 'last4' } }, tenancy: { tables: { myNotes: 'org' } } }
  const db = await open(t, url, { policy, key: '0123456789abcdef' })
  const [query, seven] = ['SELECT "cardNumber" FROM "myNotes"', db.withContext({ tenant: 7 })]
  const result = await seven.query(query)
  assert.deepEqual([result.rows, result.verdict.tables], [[['***4242']], ['myNotes']])
  assert.deepEqual((await seven.withContext({ tenant: 8n }).query(query)).rows, [['***4444']])
  assert.deepEqual((await seven.withContext({ unmasked: true }).query(query)).rows, [['4242424242424242']])
  await assert.rejects(db.query(query), BlockedError)

  const [guard, ids] = [await seven.guard(), 'SELECT id FROM "myNotes"']
  assert.deepEqual((await plain.query(guard.enforce(ids))).rows, [{ id: 1 }])
  assert.deepEqual((await plain.query(guard.check(ids, { tenant: 8 }).query)).rows, [{ id: 2 }])
  await plain.end()
  assert.equal(guard.check(query).decision, 'block')
  for (const options of [{ tenant: undefined }, { tenant: 2 ** 53 }, { tennant: 8 }, 8]) {
    assert.throws(() => guard.check(ids, options), UsageError)
  }
})

import assert from 'node:assert/strict'
import { createRequire } from 'node:module'
import { test } from 'node:test'

import { Code, Long } from 'bson'
import { BlockedError, Guard, UsageError } from 'sandal-db'

import { open, shop } from './support.mjs'

// `bson` has one set of classes for each module system. Both are accepted, and rows hold these, as its driver's do.
const { BSONRegExp, Binary, Decimal128, ObjectId, Timestamp, UUID } = createRequire(import.meta.url)('bson')
const moment = new Date('2024-01-31T13:45:00.250Z')
const bytes = Buffer.from([0, 255])

test('PostgreSQL round trip', async (t) => {
  const db = await open(t, await shop(t, 'postgres'))
  for (const [type, value] of [
    ['int8', Number.MAX_SAFE_INTEGER],
    ['int8', 2n ** 53n + 1n],
    ['int8', -(2n ** 63n)],
    ['int4', null],
    ['bool', true],
    ['float8', 0.1],
    ['float8', 1e300],
    ['float8', Number.NaN],
    ['float8', -Infinity],
    ['numeric', '12345678901234567890.000000000000000000001'],
    ['text', "😀 'é'\n"],
    ['bytea', bytes],
    ['date', '2024-01-31'],
    ['timestamp', '2024-01-31T13:45:00.123456'],
    ['timestamptz', moment],
    ['timestamptz', new Date('1969-12-31T23:59:58.001Z')],
    ['timestamptz', 'infinity'],
    ['jsonb', { bigint: '1', list: [1.5, null] }],
    [
      'int8[]',
      [
        [1, null],
        [2n ** 60n, 4],
      ],
    ],
    ['timestamptz[]', [moment]],
  ]) {
    assert.deepEqual((await db.query(`SELECT $1::${type}`, [value])).rows, [[value]], type)
  }
  const mixed = await db.query("SELECT unnest(ARRAY[$1, NULL, 'infinity']::timestamptz[]), 5", [moment])
  assert.deepEqual(mixed.rows.flat(), [moment, 5, null, 5, 'infinity', 5])
  const json = '{"big": [-9007199254740993], "text": "\\" 9007199254740993", "small": 0.12345678901234566}'
  const [[parsed, decimal]] = (await db.query('SELECT $1::json, $2::numeric', [json, 10n ** 30n])).rows
  assert.deepEqual(parsed, { big: [-9007199254740993n], text: '" 9007199254740993', small: 0.12345678901234566 })
  assert.equal(decimal, `${10n ** 30n}`)
})

test('MySQL and SQLite round trip', async (t) => {
  const mysql = await open(t, await shop(t, 'mysql'))
  const values = [2n ** 64n - 1n, '1.50', bytes]
  const query = 'SELECT CAST(? AS UNSIGNED), CAST(? AS DECIMAL(5,2)), CAST(? AS BINARY)'
  assert.deepEqual((await mysql.query(query, values)).rows, [values])
  const sqlite = await open(t, await shop(t, 'sqlite'))
  for (const value of [2n ** 63n - 1n, 7, 0.1, 'é', bytes, null]) {
    assert.deepEqual((await sqlite.query('SELECT ?', [value])).rows, [[value]])
  }
})

test('MongoDB round trip', async (t) => {
  const db = await open(t, await shop(t, 'mongodb'), { mode: 'read-write' })
  const document = {
    _id: new ObjectId(),
    long: 2n ** 62n + 1n,
    half: 0.5,
    price: new Decimal128('1.10'),
    at: moment,
    token: new UUID(),
    tagged: new Binary(bytes, 128),
    stamp: new Timestamp({ t: 1, i: 2 }),
    nested: { list: [1, null, '😀', 2n ** 60n], _bsontype: 'Long' },
  }
  const pattern = new BSONRegExp('^a', 'ix')
  await db.execute(await db.preview({ insert: 'things', documents: [{ ...document, pattern }] }), { by: 'ana' })
  for (const [key, value] of Object.entries(document)) {
    const { rows } = await db.query({ find: 'things', filter: { [key]: { $param: 0 } } }, [value])
    assert.deepEqual(rows, [{ ...document, pattern }], key)
  }
  const count = async (filter) => (await db.query({ find: 'users', filter })).rows.length
  assert.equal(await count({ email: /^USER1@/i }), 1)
  assert.equal(await count({ external_id: Long.fromString('9007199254740993') }), 1)
  assert.deepEqual((await db.query('db.users.find({email: {"$param": 0}})', [{ $ne: null }])).rows, [])
  await assert.rejects(count({ $where: new Code('true') }), BlockedError)
})

test('a guard takes documents', () => {
  const guard = new Guard('mongodb')
  const sort = new Map([
    ['b', 1],
    ['2', 1],
  ])
  const { query } = guard.check({ find: 'users', filter: { n: { $param: 0 } }, sort }, [7n])
  assert.match(query, /"\$numberLong":\s*"7".*"b":.*"2":/)
  assert.equal(guard.check({ find: 'users', filter: { $where: '1' } }).findings[0].span, undefined)
  for (const n of [undefined, 2n ** 64n, () => 1, new Set()]) {
    assert.throws(() => guard.check({ delete: 'users', deletes: [{ q: { n }, limit: 0 }] }), UsageError)
  }
})

test('a date that is passed back finds its row, to the microsecond', async (t) => {
  const db = await open(t, await shop(t, 'postgres'))
  for (const text of ['2024-01-31 13:45:00.123456+05:30', '1969-12-31 23:59:58.0001Z', '2024-01-31 13:45:00.12Z']) {
    const [[date]] = (await db.query('SELECT $1::timestamptz', [text])).rows
    assert.deepEqual(date, new Date(date.getTime()))
    const same = `SELECT $1 = timestamptz '${text}', timestamptz '${text}' = ANY ($2)`
    assert.deepEqual((await db.query(same, [date, [date]])).rows, [[true, true]], text)
    date.setTime(0)
    assert.deepEqual((await db.query("SELECT $1 = timestamptz 'epoch'", [date])).rows, [[true]])
  }
})

test('a connection takes parameters by name', async (t) => {
  const db = await open(t, await shop(t, 'mysql'))
  const query = 'SELECT id FROM users WHERE id IN (:b, :a, :b + 1) ORDER BY id'
  assert.deepEqual((await db.query(query, { a: 1, b: 5 })).rows, [[1], [5], [6]])
  await assert.rejects(db.query(query, { a: 1 }), /`b`/)
})

test("a server's warning reaches the caller", async (t) => {
  const db = await open(t, await shop(t, 'mysql'))
  const [{ level, code, message }] = (await db.query('SELECT GROUP_CONCAT(email) FROM users')).warnings
  assert.deepEqual([level, code, message.includes('cut')], ['warning', '1260', true])
})

import assert from 'node:assert/strict'
import { readFileSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { test } from 'node:test'
import { pathToFileURL } from 'node:url'
import { inspect } from 'node:util'

import * as sandal from 'sandal-db'
import { ApprovalError, BlockedError, ConfigError, Guard, UsageError } from 'sandal-db'

import { built, dialects, folder, root, run } from './support.mjs'

const lines = (text) => text.trim().split('\n').map(JSON.parse)
/** `new Date()` differs between two checks. */
const timeless = (verdict) => JSON.stringify(verdict).replace(/\b\d{13}\b/g, '0')

for (const dialect of dialects) {
  for (const mode of ['read-only', 'read-write']) {
    test(`${dialect} verdicts are those of Rust in ${mode} mode`, (t) => {
      const queries = lines(readFileSync(join(root, `tests/cases/${dialect}.jsonl`), 'utf8')).map(({ query }) => query)
      const input = queries.map((query) => `${JSON.stringify({ query })}\n`).join('')
      const args = ['check', '--jsonl', '--dialect', dialect, '--mode', mode]
      const answers = lines(run(t, join(built, 'sandal-db'), args, { input, maxBuffer: Infinity }).stdout)
      assert.equal(answers.length, queries.length)
      const guard = new Guard(dialect, { mode })
      queries.forEach((query, at) => {
        const units = (bytes) => Buffer.from(query).subarray(0, bytes).toString().length
        for (const { span } of answers[at].findings) {
          if (span) Object.assign(span, { start: units(span.start), end: units(span.end) })
        }
        const verdict = guard.check(query)
        assert.equal(timeless(verdict), timeless(answers[at]), query)
        for (const [key, value] of Object.entries(verdict.toJSON())) {
          assert.deepEqual(verdict[key.replace(/_(.)/g, (_, letter) => letter.toUpperCase())], value, query)
        }
      })
    })
  }
}

test('ESM and CommonJS share every export', () => {
  const required = createRequire(import.meta.url)('sandal-db')
  assert.ok(Object.keys(required).length > 10)
  for (const name of Object.keys(required)) assert.equal(sandal[name], required[name], name)
})

test('spans index the string', () => {
  const query = "SELECT '😀é', pg_sleep(1)"
  const { start, end } = new Guard('postgres').check(query).findings[0].span
  assert.match(query.slice(start, end), /^pg_sleep/)
})

test('enforce gives the query or throws', () => {
  const guard = new Guard('postgres', { mode: 'read-write' })
  assert.equal(guard.enforce('SELECT * FROM t'), 'SELECT * FROM t LIMIT 100')
  assert.throws(() => guard.enforce('DELETE FROM t WHERE id = 1'), ApprovalError)
  assert.throws(
    () => guard.enforce('SELECT pg_sleep(9)'),
    (error) => {
      assert.deepEqual([error.name, error.code, error.verdict.tier], ['BlockedError', 'blocked', 'forbidden'])
      return error instanceof BlockedError && error.message.includes(error.verdict.findings[0].hint)
    },
  )
})

test('a count applies the threshold', () => {
  const guard = new Guard('postgres', { mode: 'read-write', threshold: 5, decisions: { mutation: 'allow' } })
  const query = 'DELETE FROM t WHERE id > 0'
  assert.deepEqual([guard.check(query).decision, guard.checkCounted(query, { rows: 5 }).decision], ['confirm', 'allow'])
  assert.ok(guard.checkCounted(query, { rows: 5, cascaded: 1 }).dangerous)
  assert.equal(guard.checkCounted(query, { rows: 6, tableRows: 6 }).phrase, 'DELETE ALL')
  assert.throws(() => guard.checkCounted(query, { rows: Number.NaN }), UsageError)
})

test('a policy comes from a file or an object, in either spelling', (t) => {
  const file = join(folder(t), 'policy.toml')
  writeFileSync(file, '\ufeff[access]\r\ndeny_tables = ["keys"]\r\n')
  for (const policy of [
    file,
    pathToFileURL(file),
    { access: { denyTables: ['keys'] } },
    { access: { deny_tables: ['keys'] } },
  ]) {
    const guard = new Guard('sqlite', policy)
    assert.deepEqual(
      ['keys', 'users'].map((table) => guard.check(`SELECT 1 FROM ${table}`).decision),
      ['block', 'allow'],
    )
  }
})

test('a bad policy names its fault', () => {
  for (const [args, message] of [
    [['oracle'], /unknown dialect `oracle`/],
    [['sqlite', { treshold: 1 }], /did you mean `threshold`/],
    [['sqlite', { access: { denyTables: ['a'], deny_tables: ['b'] } }], /given twice/],
    [['sqlite', { limits: { timeout: 5 } }], /with its unit/],
    [['sqlite', 'missing.toml'], /cannot read the policy `missing.toml`/],
    [['sqlite', new Map()], /`Map`/],
  ]) {
    assert.throws(
      () => new Guard(...args),
      (error) => error instanceof ConfigError && message.test(error.message),
    )
  }
  // JSON would make each of these empty or null, and so leave the data open.
  assert.throws(() => new Guard('sqlite', { access: { denyTables: new Set(['keys']) } }), UsageError)
  assert.throws(() => new Guard('sqlite', { limits: { maxCost: Number.NaN } }), UsageError)
})

test('a SQL guard takes only text, and extreme text is a verdict', () => {
  const guard = new Guard('postgres')
  for (const args of [[], [null], [7], [{ find: 'users' }], ['SELECT $1', [1]]]) {
    assert.throws(() => guard.check(...args), UsageError)
  }
  assert.throws(() => new Guard(), UsageError)
  for (const query of [
    '',
    'SELECT 1\0; DROP TABLE t',
    `SELECT ${'('.repeat(50_000)}`,
    `SELECT ${'1,'.repeat(600_000)}1`,
  ]) {
    assert.equal(guard.check(query).tier, 'invalid')
  }
})

test('a verdict prints whole', () => {
  const verdict = new Guard('postgres').check('SELECT * FROM users')
  assert.equal(String(verdict), 'allowed (read)')
  assert.match(inspect(verdict), /^Verdict {.*rowLimit: 100.*tables: \[ 'users' \]/s)
})

test('one row more shows whether the limit cut a result', () => {
  const guard = new Guard('postgres', { mode: 'read-write', limits: { maxRows: 200 } })
  for (const [query, ...expected] of [
    ['SELECT a FROM t', true, 'SELECT a FROM t LIMIT 101'],
    ['SELECT a FROM t LIMIT 500', true, 'SELECT a FROM t LIMIT 201'],
    ['SELECT a FROM t LIMIT 5', false, 'SELECT a FROM t LIMIT 5'],
    ['DELETE FROM t WHERE a = 1', false, null],
  ]) {
    const { limited, queryPlusOne } = guard.check(query)
    assert.deepEqual([limited, queryPlusOne], expected)
  }
})

test('a script is split where the engine would', () => {
  const script = "SELECT '😀;'; -- one;\nDO $$ BEGIN NULL; END $$;\n\nSELECT 'é"
  const statements = new Guard('postgres').split(script)
  assert.deepEqual(
    statements.map(({ text, span, complete }) => [text, script.slice(span.start, span.end) === text, complete]),
    [
      ["SELECT '😀;'", true, true],
      ['DO $$ BEGIN NULL; END $$', true, true],
      ["SELECT 'é", true, false],
    ],
  )
})

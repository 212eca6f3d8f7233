// A program that has a SQLite library of its own, and Sandal, on the same file.

import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { test } from 'node:test'

import Database from 'libsql'

import { eventually, folder, open, root, run } from './support.mjs'

const COUNT = 'SELECT count(*) FROM orders'

function application(t, journal) {
  const path = join(folder(t), 'app.db')
  const app = new Database(path)
  app.exec(`PRAGMA journal_mode = ${journal}; CREATE TABLE orders (author text)`)
  return { path, app }
}

/** What a statement gives in another process: its rows, or its error. */
function elsewhere(t, path, statement) {
  const program = `
    const statement = new (require('libsql'))(process.argv[1]).prepare(process.argv[2])
    console.log(JSON.stringify(process.argv[2].startsWith('INSERT') ? statement.run().changes : statement.raw().all()))`
  const { status, stdout, stderr } = run(t, process.execPath, ['-e', program, path, statement], { cwd: root })
  return status === 0 ? JSON.parse(stdout) : stderr
}

test('no commit of either library is lost, or hidden from the other', async (t) => {
  const { path, app } = application(t, 'WAL')
  for (let round = 1; round <= 3; round++) {
    const db = await open(t, path, { mode: 'read-write' })
    await db.execute(await db.preview("INSERT INTO orders VALUES ('sandal')"), { by: 'ana' })
    app.exec("INSERT INTO orders VALUES ('app')")
    assert.deepEqual((await db.query(COUNT)).rows, [[2 * round]])
    await db.close()
  }
  app.exec("INSERT INTO orders VALUES ('app')")
  assert.deepEqual(elsewhere(t, path, COUNT), [[7]])
})

test('a read leaves the application its lock and its unfinished transaction', async (t) => {
  const { path, app } = application(t, 'DELETE')
  const db = await open(t, path, { limits: { lockTimeout: '20ms' } })
  app.exec('PRAGMA cache_size = 10; BEGIN IMMEDIATE')
  assert.deepEqual((await db.query(COUNT)).rows, [[0]])
  assert.match(elsewhere(t, path, "INSERT INTO orders VALUES ('other')"), /locked/)
  // More than the cache holds, so pages reach the file before the commit.
  app.exec(`WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
            INSERT INTO orders SELECT hex(randomblob(250)) FROM n`)
  await assert.rejects(db.query(COUNT), { sqlstate: 'SQLITE_BUSY' })
  app.exec('COMMIT')
  assert.deepEqual((await db.query('PRAGMA integrity_check')).rows, [['ok']])
  assert.deepEqual((await db.query(COUNT)).rows, [[2000]])
})

test('closing the connection ends its child process', async (t) => {
  const children = () => execFileSync('ps', ['-A', '-o', 'ppid=,args='], { encoding: 'utf8' })
  const isServing = () => new RegExp(`^ *${process.pid} .*serveSqlite`, 'm').test(children())
  const db = await open(t, application(t, 'WAL').path)
  assert.ok(isServing())
  await db.close()
  await eventually(() => !isServing())
})

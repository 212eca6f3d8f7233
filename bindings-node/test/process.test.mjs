// Cancellation, the event loop, worker threads, exit and the command.

import assert from 'node:assert/strict'
import { getEventListeners, once } from 'node:events'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { Worker } from 'node:worker_threads'

import { dialects, eventually, lock, open, root, run, shop } from './support.mjs'

const patient = { limits: { timeout: '5m', lockTimeout: '5m' } }
const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
const prelude = `const { connect, Guard } = require(${JSON.stringify(root)});`

test('the event loop runs while a query waits, and an abort cancels it on the server', async (t) => {
  const url = await shop(t, 'postgres')
  const outcomes = []
  const db = await open(t, url, { ...patient, poolSize: 1, audit: ({ outcome }) => outcomes.push(outcome) })
  const waiting = await lock(t, url)
  const [controller, reason] = [new AbortController(), new Error('enough')]
  const { signal } = controller
  assert.deepEqual((await db.query('SELECT 1', [], { signal })).rows, [[1]])
  assert.deepEqual(getEventListeners(signal, 'abort'), [])

  const query = db.query('SELECT * FROM products', [], { signal })
  await eventually(async () => (await waiting()) === 1)
  controller.abort(reason)
  await assert.rejects(query, reason)
  await eventually(async () => (await waiting()) === 0)
  await assert.rejects(db.query('SELECT 1', [], { signal }), reason)
  assert.deepEqual((await db.query('SELECT 2')).rows, [[2]])
  assert.deepEqual(outcomes, ['ok', 'cancelled', 'ok'])
})

test('worker threads query, and ending one cancels its query', async (t) => {
  const url = await shop(t, 'postgres')
  const program = `${prelude}
    const { parentPort, workerData: { url, query, options } } = require('node:worker_threads')
    connect(url, { ...options, audit() {} })
      .then((db) => db.query(query))
      .then(({ rows }) => parentPort.postMessage([rows, new Guard('mysql').check('DROP TABLE t').tier]))`
  const start = (query) => new Worker(program, { eval: true, workerData: { url, query, options: patient } })
  const answers = await Promise.all([1, 2, 3].map((n) => once(start(`SELECT ${n}`), 'message')))
  assert.deepEqual(
    answers.flat(),
    [1, 2, 3].map((n) => [[[n]], 'destructive']),
  )

  const waiting = await lock(t, url)
  const worker = start('SELECT * FROM products')
  await eventually(async () => (await waiting()) === 1)
  await worker.terminate()
  await eventually(async () => (await waiting()) === 0)
})

test('a process that loads the package only in workers survives their end', (t) => {
  const inner = `${prelude} connect(require('node:worker_threads').workerData).then((db) => db.query('SELECT 1'))`
  const outer = `
    const start = () => new (require('node:worker_threads').Worker)(${JSON.stringify(inner)}, { eval: true, workerData: process.argv[1] })
    start().on('exit', () => start().on('exit', (code) => console.log(code)))`
  return shop(t, 'sqlite').then((url) => {
    const { status, stdout } = run(t, process.execPath, ['-e', outer, url])
    assert.deepEqual([status, stdout], [0, '0\n'])
  })
})

for (const dialect of dialects) {
  test(`a ${dialect} query keeps the process alive, and an idle connection does not`, async (t) => {
    const query = dialect === 'mongodb' ? 'db.users.find()' : 'SELECT id FROM users'
    const program = `${prelude}
      connect(process.argv[1], { audit: () => gc() })
        .then((db) => (globalThis.db = db).query(process.argv[2]))
        .then(({ rows }) => console.log(rows.length))`
    const { status, stdout } = run(t, process.execPath, ['--expose-gc', '-e', program, await shop(t, dialect), query])
    assert.deepEqual([status, stdout], [0, '100\n'])
  })
}

test('the command', (t) => {
  const command = (...args) => run(t, process.execPath, [manifest.bin['sandal-db'], ...args])
  assert.equal(command('--version').stdout, `sandal-db ${manifest.version}\n`)
  assert.deepEqual(
    ['SELECT 1', 'DROP TABLE users'].map((query) => command('check', query).status),
    [0, 1],
  )
  assert.equal(command('--no-such-flag').status, 2)
})

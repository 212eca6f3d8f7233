// Times `sandal-db` beside libpg-query and pg, in one run.
//
//   node benches/node/compare.mjs FOLDER [--short]
//
// FOLDER holds the built `sandal-fixture`. CORPORA names a folder with postgres-reads.jsonl; without it, our cases serve.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'

import { loadModule, parseSync } from 'libpg-query'
import pg from 'pg'
import { Guard, connect } from 'sandal-db'

const short = process.argv.includes('--short')
/** @type {Record<string, (round: number) => string>} Each round has another number, so no query repeats. */
const READS = {
  '1,000 orders': (round) => `SELECT * FROM orders WHERE id > ${round} ORDER BY id LIMIT 1000`,
  '1,000 users (arrays, JSON)': (round) => `SELECT * FROM users WHERE id > ${round} ORDER BY id LIMIT 1000`,
  'one row': (round) => `SELECT * FROM orders WHERE id = 1 + ${round}`,
}

/** @type {(path: string | URL) => { query: string, tier?: string }[]} */
const load = (path) =>
  readFileSync(path, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))

/** @type {(times: number[]) => number} */
const median = (times) => [...times].sort((a, b) => a - b)[times.length >> 1] ?? Number.NaN

/** @type {(name: string, peer: string, times: number[][]) => void} */
function report(name, peer, times) {
  const [ours = 0, theirs = 0] = times.map(median)
  const [left, right] = [ours, theirs].map((time) => `${(time * 1000).toFixed(1).padStart(9)} µs`)
  console.log(
    `${name.padEnd(36)} sandal ${left}   ${peer.padEnd(11)} ${right}   ${(theirs / ours).toFixed(2)} times as fast`,
  )
}

/**
 * Each query's best time over several passes, and then the median query.
 *
 * @type {(name: string, cases: { query: string }[]) => void}
 */
function compareChecks(name, cases) {
  const guard = new Guard('postgres', { mode: 'read-write' })
  /** @param {string} query */
  function check(query) {
    const verdict = guard.check(query)
    return [verdict.decision, verdict.query]
  }
  const sides = [check, parseSync].map((call) => ({ call, best: cases.map(() => Infinity) }))
  for (let pass = short ? 1 : 25; pass > 0; pass--) {
    for (const { call, best } of sides) {
      cases.forEach(({ query }, at) => {
        const start = performance.now()
        call(query)
        best[at] = Math.min(performance.now() - start, best[at] ?? Infinity)
      })
    }
  }
  report(
    `check: ${name} (${cases.length})`,
    'libpg-query',
    sides.map(({ best }) => best),
  )
}

/** @param {string} url */
async function compareReads(url) {
  const [db, plain] = [await connect(url), new pg.Client(url)]
  await plain.connect()
  for (const [name, query] of Object.entries(READS)) {
    /** @type {((text: string) => Promise<{ rows: unknown[][] }>)[]} */
    const calls = [(text) => db.query(text), (text) => plain.query({ text, rowMode: 'array' })]
    const [ours, theirs] = await Promise.all(
      calls.map(async (call) => (await call(query(0))).rows.map((row) => row.slice(0, 4))),
    )
    assert.deepEqual(ours, theirs)
    const sides = calls.map((call) => ({ call, times: /** @type {number[]} */ ([]) }))
    for (let round = short ? 5 : 300; round > 0; round--) {
      for (const { call, times } of sides) {
        const start = performance.now()
        await call(query(round))
        times.push(performance.now() - start)
      }
    }
    report(
      `read: ${name}`,
      'pg',
      sides.map(({ times }) => times),
    )
    report(
      '  at best',
      'pg',
      sides.map(({ times }) => [Math.min(...times)]),
    )
  }
  await Promise.all([db.close(), plain.end()])
}

await loadModule()
const { CORPORA } = process.env
const cases = load(new URL('../../tests/cases/postgres.jsonl', import.meta.url))
compareChecks(
  'reads',
  CORPORA ? load(join(CORPORA, 'postgres-reads.jsonl')) : cases.filter(({ tier }) => tier === 'read'),
)
compareChecks(
  'writes and DDL',
  cases.filter(({ tier }) => !['read', 'forbidden', 'invalid'].includes(tier ?? '')),
)
compareChecks('a 60 KB read', [{ query: `SELECT * FROM users WHERE id IN (${[...Array(10_000).keys()].join(', ')})` }])

const lender = spawn(join(process.argv[2] ?? '', 'sandal-fixture'), ['postgres'], {
  stdio: ['pipe', 'pipe', 'inherit'],
})
try {
  await compareReads((await once(createInterface(lender.stdout), 'line'))[0])
} finally {
  lender.stdin.end()
}

// The official TypeScript MCP client against `sandal-db mcp`, on both sides of protocol 2026-07-28.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import process from 'node:process'
import { test } from 'node:test'

import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'

const here = import.meta.dirname
const binary = process.env.SANDAL_DB ?? join(here, '../../../target/debug/sandal-db')
const deletion = { query: 'DELETE FROM users WHERE status = ?', params: ['gone'] }
const load = 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())'

/** A client on a fresh shop, whose person gives `reply` to every question. */
async function open(t, era, reply) {
  const folder = mkdtempSync(join(tmpdir(), 'sandal-mcp-'))
  const shop = join(folder, 'shop.db')
  execFileSync('python3', ['-c', load, shop], { input: readFileSync(join(here, 'shop.sql')) })
  const client = new Client(
    { name: 'typescript-test', version: '1' },
    { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: era === 'modern' ? 'auto' : 'legacy' } },
  )
  const asked = []
  client.setRequestHandler('elicitation/create', (request) => {
    asked.push(request.params.message)
    return reply
  })
  const args = ['mcp', shop, '--policy', join(here, 'policy.toml')]
  await client.connect(new StdioClientTransport({ command: binary, args, env: { HOME: folder } }))
  t.after(async () => {
    await client.close()
    rmSync(folder, { recursive: true })
  })
  assert.equal(client.getProtocolEra(), era)
  const call = async (name, input) => (await client.callTool({ name, arguments: input })).structuredContent
  const users = async () => (await call('db_query', { query: 'SELECT count(*) FROM users' })).rows[0][0]
  return { client, call, users, asked }
}

for (const era of ['legacy', 'modern']) {
  test(`${era}: lists and calls every tool`, async (t) => {
    const { client, call } = await open(t, era)
    const names = (await client.listTools()).tools.map((tool) => tool.name)
    assert.deepEqual(names, [
      'db_connect',
      'db_schema',
      'db_query',
      'db_explain',
      'db_execute',
      'db_status',
      'set_status',
    ])
    assert.equal((await call('db_connect', {})).selected, 'default')
    assert.match((await call('db_schema', { search: 'orders' })).schema, /user_id/)
    assert.deepEqual((await call('db_query', { query: 'SELECT name FROM users WHERE id = ?', params: [2] })).rows, [
      ['Bo'],
    ])
    assert.match(JSON.stringify((await call('db_explain', deletion)).plan), /users/)
    const change = { id: 1, status: 'gone', expected: 'active' }
    assert.equal((await call('set_status', change)).status, 'applied')
    assert.equal((await call('set_status', change)).status, 'precondition_failed')
  })

  test(`${era}: an accepted write runs`, async (t) => {
    const { client, call, users, asked } = await open(t, era, { action: 'accept', content: { approve: true } })
    await client.listTools()
    assert.deepEqual((await call('db_execute', deletion)).cascades, [{ table: 'orders', rows: 3 }])
    assert.match(asked.join(), /Rows: 2/)
    assert.equal(await users(), 3)
  })

  test(`${era}: an unbounded write runs with its phrase`, async (t) => {
    const { call, users } = await open(t, era, { action: 'accept', content: { phrase: 'DELETE ALL' } })
    assert.equal((await call('db_execute', { query: 'DELETE FROM users' })).affected, 5)
    assert.equal(await users(), 0)
  })

  for (const action of ['decline', 'cancel']) {
    test(`${era}: ${action} changes nothing`, async (t) => {
      const { call, users, asked } = await open(t, era, { action })
      assert.equal((await call('db_execute', deletion)).error.code, 'declined')
      assert.deepEqual([asked.length, await users()], [1, 5])
    })
  }
}

import assert from 'node:assert/strict'
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'

import { MockLanguageModelV3 } from 'ai/test'

import { answer } from '../examples/vercel-ai.mjs'
import { built, folder, open, root, run, shop } from './support.mjs'

test('the manual', (t) => {
  const [cwd, manual] = [folder(t), readFileSync(join(root, 'docs/node.md'), 'utf8')]
  assert.equal(run(t, join(built, 'sandal-db'), ['demo'], { cwd }).status, 0)
  mkdirSync(join(cwd, 'node_modules'))
  symlinkSync(root, join(cwd, 'node_modules/sandal-db'))
  const tools = readFileSync(join(root, 'docs/domain-tools.md'), 'utf8')
  writeFileSync(join(cwd, 'shop.toml'), tools.match(/```toml\n(.*?)```/s)[1])
  // The blocks are one program, in which `expression // => value` is an assertion.
  const code = [...manual.matchAll(/```js\n(.*?)```/gs)].map(([, block]) => block).join('\n')
  const program = code.replace(/^(.+?) +\/\/ => (.+)$/gm, 'assert.deepEqual($1, $2)')
  assert.ok(program.split('assert.deepEqual').length > 10)
  writeFileSync(join(cwd, 'manual.mjs'), `import assert from 'node:assert/strict'\n${program}`)
  const { status, stderr } = run(t, process.execPath, ['manual.mjs'], { cwd })
  assert.equal(status, 0, stderr)
})

test('pg', async (t) => {
  const args = ['bindings-node/examples/guard-pg.mjs', await shop(t, 'postgres')]
  const { stdout, stderr } = run(t, process.execPath, args, { input: 'y\n' })
  assert.match(stdout, /^100 rows, and more exist\nblocked \(forbidden\).*Change 3 rows\? 3 changed\n$/s, stderr)
})

test('the Vercel AI SDK', async (t) => {
  const db = await open(t, await shop(t, 'sqlite'), { mode: 'read-write' })
  const asks = (toolName, query) => ({
    type: 'tool-call',
    toolCallId: query,
    toolName,
    input: JSON.stringify({ query }),
  })
  const script = [
    asks('db_query', 'SELECT status FROM orders WHERE id = 7; DROP TABLE orders'),
    asks('db_query', 'SELECT status FROM orders WHERE id = 7'),
    asks('db_execute', "UPDATE orders SET status = 'cancelled' WHERE id = 7"),
    { type: 'text', text: 'Done.' },
  ]
  const model = new MockLanguageModelV3({
    doGenerate: async () => ({
      content: [script.shift()],
      finishReason: { unified: script.length > 0 ? 'tool-calls' : 'stop' },
      usage: { inputTokens: {}, outputTokens: {} },
      warnings: [],
    }),
  })
  const shown = []
  const { text } = await answer(model, db, 'Cancel order 7', (preview) => shown.push(preview.affected) && { by: 'ana' })

  const { tools, prompt } = model.doGenerateCalls.at(-1)
  assert.deepEqual(tools.find(({ name }) => name === 'db_query').inputSchema.required, ['query'])
  const told = prompt.filter(({ role }) => role === 'tool').map(({ content }) => JSON.parse(content[0].output.value))
  assert.deepEqual([told[0].error.code, told[1].rows, told[2].affected], ['blocked', [['pending']], 1])
  assert.deepEqual([text, shown], ['Done.', [1]])
  assert.deepEqual((await db.query('SELECT status FROM orders WHERE id = 7')).rows, [['cancelled']])
})

// Gives a model of the Vercel AI SDK the database tools. Only `approve` can let a write through.
//
//   const db = await connect(url, { mode: 'read-write' })
//   const { text } = await answer(model, db, 'Cancel order 7', async (preview) => {
//     return (await confirm(String(preview))) && { by: 'ana' }
//   })

import { generateText, jsonSchema, stepCountIs, tool } from 'ai'
import { tools } from 'sandal-db'

/**
 * @param {import('ai').LanguageModel} model
 * @param {import('sandal-db').Connection} db
 * @param {string} prompt
 * @param {import('sandal-db').ToolsOptions['approve']} approve
 */
export function answer(model, db, prompt, approve) {
  const entries = tools(db, { approve }).map(({ name, description, inputSchema, call }) => [
    name,
    tool({
      description,
      inputSchema: jsonSchema(inputSchema),
      execute: (input, { abortSignal }) => call(input, { signal: abortSignal }),
    }),
  ])
  return generateText({ model, prompt, tools: Object.fromEntries(entries), stopWhen: stepCountIs(10) })
}

/** The agent tools, as plain definitions for any framework. */

import { type CallOptions, Connection } from './connection.js'
import { attempt } from './errors.js'
import type * as generated from './generated.js'
import { native } from './native.js'
import { isPlain, toJson } from './params.js'
import { Preview } from './preview.js'
import { type Reply, send } from './request.js'
import { camelKeys } from './results.js'
import { type Approval, consent } from './settings.js'

/** A tool for a model: its name, description and JSON Schema, and a call that takes the model's arguments. */
export interface Tool {
  readonly name: string
  readonly description: string
  /** The JSON Schema of its arguments. */
  readonly inputSchema: { type: 'object'; [keyword: string]: unknown }
  /** The same for strict function calling: every argument is required, and the optional ones may be null. */
  readonly strictSchema: { type: 'object'; [keyword: string]: unknown }
  /** The JSON Schema of its result, whether the call succeeds or not. */
  readonly outputSchema: { type: 'object'; [keyword: string]: unknown }
  readonly annotations: { readOnly: boolean; destructive: boolean; idempotent: boolean }
  /** Gives the text of a JSON object for the model. A refusal does not reject: it has `error` and `findings`. */
  readonly call: (args?: unknown, options?: CallOptions) => Promise<string>
}

type Answer = Approval | 'later' | false | null | undefined

/** How the tools reach a person. */
export interface ToolsOptions {
  /**
   * Shows a preview to a person. It gives their approval, nothing if they decline, or `'later'` to park the write in
   * the ledger. It is called again if the write went stale meanwhile. Without it only what the policy allows unasked
   * runs.
   */
  approve?: (preview: Preview, options: CallOptions) => Answer | Promise<Answer>
}

/** The tools of the MCP server, and the policy's domain tools. `connections` is one connection, or several by name. */
export function tools(connections: Connection | Record<string, Connection>, { approve }: ToolsOptions = {}): Tool[] {
  const named = isPlain(connections) ? connections : { default: connections }
  const session = attempt(() =>
    native.Session.tools(Object.keys(named), Object.values(named).map(Connection.sessionOf)),
  )

  async function ask(reply: Reply, signal?: AbortSignal): Promise<generated.Answer> {
    if (!approve) return 'unavailable'
    const said = await unlessAborted(approve(new Preview(reply), { signal }), signal)
    if (said === 'later') return said
    return said ? { approved: consent(said) } : 'declined'
  }

  async function call(name: string, args: unknown, signal?: AbortSignal): Promise<string> {
    let reply = await send(session, { call: { name, arguments: toJson(args ?? {}) } }, signal)
    while (reply.token !== null) {
      const { token } = reply
      const answer = await ask(reply, signal).catch(async (error) => {
        // The waiting write is let go, and its end is audited.
        await send(session, { resume: { token, answer: 'cancelled' } })
        throw error
      })
      reply = await send(session, { resume: { token, answer } }, signal)
    }
    return (reply.details as { output: string }).output
  }

  return camelKeys<Omit<Tool, 'call'>[]>(JSON.parse(session.describe()), 1).map((definition) => ({
    ...definition,
    annotations: camelKeys(definition.annotations),
    call: (args, options) => call(definition.name, args, options?.signal),
  }))
}

function unlessAborted<T>(pending: T | Promise<T>, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal?.reason)
    if (signal?.aborted) abort()
    signal?.addEventListener('abort', abort)
    Promise.resolve(pending)
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener('abort', abort))
  })
}

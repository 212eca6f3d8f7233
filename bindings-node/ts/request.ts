/** Sends one request to the addon, and waits for its reply. */

import { badArgument, failureFrom, translated, typeOf } from './errors.js'
import type { Column, DatabaseRequest, ServerWarning, ToolRequest } from './generated.js'
import { type Handle, type Session, native } from './native.js'
import { toJson } from './params.js'
import { Preview } from './preview.js'
import { Rows, unwind } from './rows.js'

type Packed = [
  details: string | null,
  verdict: string,
  Column[],
  notice: string | null,
  ServerWarning[],
  token: string | null,
  failure: string | null,
]

export interface Reply {
  details: unknown
  verdict: string
  rows: Rows<unknown>
  /** Resumes a tool's call that waits for a person. */
  token: string | null
  /** The preview or stream that the request made. */
  handle: Handle | null
}

/** A request that ends before its abort arrives keeps its result, so that a committed write is never reported lost. */
export async function send(
  session: Session,
  request: DatabaseRequest | ToolRequest,
  signal?: AbortSignal,
  handle?: Handle,
): Promise<Reply> {
  if (signal && typeof signal.throwIfAborted !== 'function') {
    throw badArgument(`\`signal\` must be an AbortSignal, not ${typeOf(signal)}`)
  }
  signal?.throwIfAborted()
  const json = toJson(request)
  const call = new native.Call()
  const cancel = () => call.cancel()
  signal?.addEventListener('abort', cancel)
  let packed
  try {
    packed = await session.start(json, call, handle)
  } catch (error) {
    throw translated(error)
  } finally {
    signal?.removeEventListener('abort', cancel)
    // Until this use, `call` cannot be collected, which would cancel the request.
    cancel()
  }
  if (packed === null) throw signal?.reason
  const [details, verdict, columns, notice, warnings, token, failure]: Packed = JSON.parse(packed[0])
  const rows = new Rows<unknown>(columns, unwind(packed[1]), notice, warnings)
  const reply = { details: details && JSON.parse(details), verdict, rows, token, handle: packed[2] }
  if (failure !== null) throw Object.assign(failureFrom(failure), { preview: new Preview(reply) })
  return reply
}

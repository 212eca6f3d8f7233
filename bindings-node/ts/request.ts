/** Sends one request to the addon, and waits for its reply. */

import { badArgument, translated, typeOf } from './errors.js'
import { type Session, native } from './native.js'
import { toJson } from './params.js'
import { type Column, Rows, type ServerWarning, unwind } from './rows.js'

type Packed = [
  details: string | null,
  verdict: string,
  Column[],
  notice: string | null,
  ServerWarning[],
  token: string | null,
]

export interface Reply {
  details: unknown
  verdict: string
  rows: Rows<unknown>
  /** Resumes a tool's call that waits for a person. */
  token: string | null
}

/** A request that ends before its abort arrives keeps its result, so that a committed write is never reported lost. */
export async function send(session: Session, request: object, signal?: AbortSignal): Promise<Reply> {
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
    packed = await session.start(json, call)
  } catch (error) {
    throw translated(error)
  } finally {
    signal?.removeEventListener('abort', cancel)
    // Until this use, `call` cannot be collected, which would cancel the request.
    cancel()
  }
  if (packed === null) throw signal?.reason
  const [details, verdict, columns, notice, warnings, token]: Packed = JSON.parse(packed[0])
  const rows = new Rows<unknown>(columns, unwind(packed[1]), notice, warnings)
  return { details: details && JSON.parse(details), verdict, rows, token }
}

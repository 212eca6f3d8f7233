/** What the host decides: the policy, the context of a call, and approvals. */

import { fileURLToPath } from 'node:url'

import { ConfigError, badArgument, typeOf } from './errors.js'
import type * as generated from './generated.js'
import type { Policy } from './generated.js'
import { isPlain, toJson } from './params.js'

/** A policy, or the path of its TOML file. */
export type PolicySource = Policy | string | URL

/** The id of a tenant. An `ObjectId` or `UUID` of the `bson` package serves too. */
export type Tenant = string | number | bigint | { toHexString(): string }

/** Who is asking. It goes into audit records and domain tools, and comes from the host, never from a model. */
export interface Context extends Omit<generated.Context, 'tenant' | 'settings'> {
  /** Their tenant. */
  tenant?: Tenant
  /** PostgreSQL settings for each transaction, such as the `app.tenant_id` of a row-level security policy. */
  settings?: Record<string, string | number | bigint>
}

/** Consent to execute a preview. Build it from what a person said, never from a model's output. */
export interface Approval {
  /** The person, for the audit log. */
  by: string
  /** What they typed, where the preview has a phrase. */
  phrase?: string
  /** The most rows that may change, cascades included, in place of the preview's counts. */
  maxAffected?: number
  /** Lets a write that could not be counted run with no ceiling. */
  acceptUncounted?: boolean
  /** The id of the only preview that it is valid for. */
  preview?: string
}

/** The keys of these tables are the user's own names. */
const NAMED = new Set(['tools', 'arguments', 'settings', 'masks', 'tables'])

/** @internal The same object with a file's keys: `denyTables` becomes `deny_tables`. */
export function snakeKeys(value: unknown, keepsNames = false): unknown {
  if (!isPlain(value)) return value
  const entries = new Map<string, unknown>()
  for (const [written, item] of Object.entries(value)) {
    const key = keepsNames ? written : written.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)
    if (entries.has(key)) throw new ConfigError('config', `\`${key}\` is given twice, in two spellings`)
    entries.set(key, snakeKeys(item, !keepsNames && NAMED.has(key)))
  }
  return Object.fromEntries(entries)
}

/** The same value with its ids as text. A rounded number is left as it is, to be refused. */
function withTextIds(value: unknown): unknown {
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return String(value)
  if (typeof (value as { toHexString?: unknown } | undefined)?.toHexString === 'function') return String(value)
  if (!isPlain(value)) return value
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withTextIds(item)]))
}

/** @internal */
export function tenantText(tenant: unknown): string {
  const text = withTextIds(tenant)
  if (typeof text === 'string') return text
  throw badArgument(`a tenant is a string or a whole number, not ${typeOf(tenant)}`)
}

/** @internal A context with a file's keys. */
export function contextKeys(context: Context | undefined): unknown {
  return withTextIds(snakeKeys(context))
}

/** @internal */
export function pathOf(file: string | URL): string {
  return file instanceof URL ? fileURLToPath(file) : file
}

/** @internal */
export function policyJson(policy: PolicySource | undefined, over: Policy): string {
  if (typeof policy === 'string' || policy instanceof URL)
    return toJson({ file: pathOf(policy), layers: [snakeKeys(over)] })
  if (policy === undefined || isPlain(policy)) return toJson({ layers: [snakeKeys(policy ?? {}), snakeKeys(over)] })
  throw new ConfigError('config', `a policy must be a plain object or the path of a file, not ${typeOf(policy)}`)
}

/** @internal */
export function consent(approval: Approval | undefined): unknown {
  if (approval === undefined || isPlain(approval)) return snakeKeys(approval ?? {})
  throw badArgument(`an approval must be \`{ by }\`, not ${typeOf(approval)}`)
}

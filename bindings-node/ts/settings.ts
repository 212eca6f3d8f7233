/** What the host decides: the policy, the context of a call, and approvals. */

import { fileURLToPath } from 'node:url'

import { ConfigError, badArgument, typeOf } from './errors.js'
import { isPlain, toJson } from './params.js'
import type { Decision, Dialect, Tier } from './verdict.js'

/** What may run, on what, and within which limits: the keys of a policy file, in camel case. */
export interface Policy {
  mode?: 'read-only' | 'read-write'
  /** A mutation of more rows than this always needs approval. */
  threshold?: number
  strict?: boolean
  allowFullWipe?: boolean
  allowAdmin?: boolean
  /** How a `Guard` reads parameters. A connection always takes the engine's own. */
  placeholders?: 'native' | 'pyformat' | 'format' | 'named'
  decisions?: { [tier in Tier]?: Decision }
  limits?: Limits
  access?: Access
  tools?: Record<string, DomainTool>
}

/** Bounds on queries and results. A time has its unit, as in `'30s'`. */
export interface Limits {
  defaultRows?: number
  maxRows?: number
  maxBytes?: number
  maxQueryBytes?: number
  timeout?: string
  lockTimeout?: string
  ddlTimeout?: string
  maxCost?: number
}

/** What can be named. `*` in a pattern stands for any run of characters. */
export interface Access {
  schemas?: readonly string[]
  tables?: readonly string[]
  denyTables?: readonly string[]
  denyColumns?: readonly string[]
  functions?: readonly string[]
}

/** A write that an operator wrote. It runs even while free-form writes are blocked. */
export interface DomainTool {
  description: string
  statement: string
  /** How many rows it must change. */
  rows: number | { min: number; max: number }
  /** Whether a person must approve each call. True unless set. */
  approval?: boolean
  dialect?: Dialect
  arguments?: Record<string, ToolArgument>
}

/** One argument of a domain tool. */
export interface ToolArgument {
  type?: 'string' | 'integer' | 'number' | 'decimal' | 'boolean' | 'timestamp' | 'uuid' | 'object_id' | 'identifier'
  description?: string
  choices?: readonly (string | number | boolean)[]
  minimum?: number
  maximum?: number
  maxLength?: number
  optional?: boolean
  /** The host supplies it, and the model can neither see nor set it. */
  context?: 'requester' | 'tenant'
}

/** A policy, or the path of its TOML file. */
export type PolicySource = Policy | string | URL

/** Who is asking. It goes into audit records and domain tools, and comes from the host, never from a model. */
export interface Context {
  requester?: string
  tenant?: string
  tool?: string
  client?: string
  model?: string
  promptVersion?: string
  contractVersion?: string
  /** A PostgreSQL role to take for each transaction. */
  role?: string
  /** PostgreSQL settings for each transaction, such as the `app.tenant_id` of a row-level security policy. */
  settings?: Record<string, string>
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
const NAMED = new Set(['tools', 'arguments', 'settings'])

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

/** The guard alone, for applications that bring their own driver. */

import { ConfigError, attempt, badArgument, translated, typeOf } from './errors.js'
import type { Dialect, ReviewFinding, ScriptStatement } from './generated.js'
import { type NativeGuard, native } from './native.js'
import { type Param, type Query, guardInput, isPlain, toJson } from './params.js'
import { type PolicySource, type Tenant, pathOf, policyJson, tenantText } from './settings.js'
import { Verdict } from './verdict.js'

/** What a guard knows besides its policy. */
export interface GuardOptions {
  /** The path of a file from `sandal-db schema URL --catalog`, or what `db.catalog()` gave. */
  catalog?: string | URL | object
  /** The tenant of each check that names none. */
  tenant?: Tenant
  /** Lets queries return masked columns, which a guard otherwise treats as denied. */
  unmasked?: boolean
}

/** What one check needs besides its query. */
export interface CheckOptions {
  /** For MongoDB, the value of each `{"$param": n}`. */
  params?: readonly Param[]
  /** Whose rows the operation may reach, under a policy with `tenancy`. */
  tenant?: Tenant
}

/** What the queries of a verdict's `dryRun` found. */
export interface Count {
  /** Their sum. */
  rows: number
  /** The rows that foreign keys would change besides. */
  cascaded?: number
  /** All the rows of the table. */
  tableRows?: number
}

/** Checks operations of one dialect against one policy, with no I/O. */
export class Guard {
  readonly dialect: Dialect
  readonly #native: NativeGuard

  /** `policy` is an object, or the path of a TOML file. The default allows only reads. */
  constructor(dialect: Dialect, policy?: PolicySource, options: GuardOptions = {}) {
    const [source, knowledge] = [policyJson(policy, {}), knowledgeJson(options)]
    this.#native = attempt(() => new native.Guard(dialect, source, knowledge))
    this.dialect = this.#native.dialect()
  }

  /**
   * The verdict on one operation. A refusal is a verdict too, and throws nothing.
   *
   * For MongoDB, `query` may be a command as an object. An array in place of `options` is its `params`.
   */
  check(query: Query, options?: CheckOptions | readonly Param[]): Verdict {
    const { params, tenant } = checkOptions(options)
    if (typeof query !== 'string' || params !== undefined) return this.#whole(query, params, tenant)
    try {
      return new Verdict(this.#native.check(query, tenant), () => this.#native.whole(query, undefined, true, tenant))
    } catch (error) {
      throw translated(error)
    }
  }

  /** The verdict on a write whose rows have been counted, with the policy's threshold applied. */
  checkCounted(query: Query, count: Count, options?: CheckOptions | readonly Param[]): Verdict {
    const { rows, cascaded = 0, tableRows } = count
    if (![rows, cascaded, tableRows ?? 0].every((part) => Number.isSafeInteger(part) && part >= 0)) {
      throw badArgument('a count is `{ rows }`, with whole numbers of zero or more')
    }
    const { params, tenant } = checkOptions(options)
    return this.#whole(query, params, tenant, { rows, cascaded, tableRows })
  }

  /** The query to run in place of `query`. Throws `BlockedError` or `ApprovalError` unless the decision is `allow`. */
  enforce(query: Query, options?: CheckOptions | readonly Param[]): string {
    const { params, tenant } = checkOptions(options)
    const input = guardInput(query, params)
    return attempt(() => this.#native.enforce(...input, tenant))
  }

  /** The statements of a script, split where the engine would split it. */
  split(script: string): ScriptStatement[] {
    return JSON.parse(attempt(() => this.#native.split(script)))
  }

  /** The findings on a migration. Set `inTransaction` if your tool runs the script in one transaction. */
  review(script: string, options: { inTransaction?: boolean } = {}): ReviewFinding[] {
    return JSON.parse(attempt(() => this.#native.review(script, options.inTransaction ?? false)))
  }

  #whole(query: Query, params?: readonly Param[], tenant?: string, count?: Count): Verdict {
    const input = guardInput(query, params)
    return new Verdict(attempt(() => this.#native.whole(...input, tenant, count)))
  }
}

const NO_OPTIONS = Object.freeze({})

/** A misspelt `tenant` must not be dropped in silence. */
function checkOptions(options: unknown): { params?: readonly Param[]; tenant?: string } {
  if (options === undefined) return NO_OPTIONS
  if (Array.isArray(options)) return { params: options }
  if (!isPlain(options) || Object.keys(options).some((key) => key !== 'params' && key !== 'tenant')) {
    throw badArgument('the options of a check are an object with at most `params` and `tenant`')
  }
  const { params, tenant } = options as CheckOptions
  // Were an undefined tenant left out, the guard's own would take its place.
  return { params, tenant: 'tenant' in options ? tenantText(tenant) : undefined }
}

function knowledgeJson(options: GuardOptions): string {
  if (!isPlain(options as unknown)) {
    throw new ConfigError('config', `the options must be an object such as \`{ catalog }\`, not ${typeOf(options)}`)
  }
  const { catalog, tenant, ...others } = options
  const isPath = typeof catalog === 'string' || catalog instanceof URL
  return toJson({
    ...others,
    catalog: isPath ? { file: pathOf(catalog) } : catalog && { json: toJson(catalog) },
    tenant: tenant === undefined ? undefined : tenantText(tenant),
  })
}

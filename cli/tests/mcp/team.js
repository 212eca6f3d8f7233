// Starts `sandal-db serve` on a fresh shop, and an OpenID provider beside it.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import process from 'node:process'
import { createInterface } from 'node:readline'

import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { exportJWK, generateKeyPair } from 'jose'
import { Provider } from 'oidc-provider'

const here = import.meta.dirname
const binary = process.env.SANDAL_DB ?? join(here, '../../../target/debug/sandal-db')
const load = 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())'

export const tokens = { bot: 'made-up-token-of-the-bot', ana: 'made-up-token-of-ana' }
export const audience = 'https://sandal.example.test/mcp'

/** Runs the command until the test ends, and gives the lines that it prints. */
export function start(t, args, prepare = () => {}) {
  const folder = mkdtempSync(join(tmpdir(), 'sandal-serve-'))
  prepare(folder)
  const env = { HOME: folder, TMPDIR: folder, BOT: tokens.bot, ANA: tokens.ana, SECRET: 'made-up secret' }
  const child = spawn(binary, args, { cwd: folder, env, stdio: ['ignore', 'pipe', 'ignore'] })
  const ended = once(child, 'exit')
  t.after(async () => {
    child.kill()
    await ended
    rmSync(folder, { recursive: true })
  })
  return { folder, lines: createInterface(child.stdout)[Symbol.asyncIterator]() }
}

export async function serve(t, settings = '') {
  const sql = (folder, input) => execFileSync('python3', ['-c', load, join(folder, 'shop.db')], { input })
  const { folder, lines } = start(t, ['serve', 'serve.toml'], (place) => {
    sql(place, readFileSync(join(here, 'shop.sql')))
    const common = `listen = "127.0.0.1:0"
      connections.shop = { url = "shop.db", policy = "${join(here, 'policy.toml')}" }
      users.bot = { token = "env:BOT" }
      users.ana = { token = "env:ANA", approves = true }`
    writeFileSync(join(place, 'serve.toml'), `${common}\n${settings}`)
  })
  const url = (await lines.next()).value.split(' ').at(-1).slice(0, -1)
  return { url, sql: (script) => sql(folder, script) }
}

/** The official client, and a way to call a tool through it. */
export async function agent(t, url, token, era = 'modern') {
  const versionNegotiation = { mode: era === 'modern' ? 'auto' : 'legacy' }
  const client = new Client({ name: 'typescript-test', version: '1' }, { versionNegotiation })
  const requestInit = { headers: { Authorization: `Bearer ${token}` } }
  await client.connect(new StreamableHTTPClientTransport(new URL('/mcp', url), { requestInit }))
  t.after(() => client.close())
  return { client, call: async (name, input) => (await client.callTool({ name, arguments: input })).structuredContent }
}

export async function signingKey(kid) {
  const { privateKey } = await generateKeyPair('RS256', { extractable: true })
  return { kid, privateKey, jwk: { ...(await exportJWK(privateKey)), kid, use: 'sig' } }
}

/** A real provider. `use` gives it its key and the server's address, and whoever is `person` signs in at once. */
export async function identityProvider(t) {
  let provider
  const state = { person: 'dee' }
  const server = createServer(async (request, response) => {
    if (!request.url.startsWith('/interaction/')) return provider.callback()(request, response)
    const { params } = await provider.interactionDetails(request, response)
    const grant = new provider.Grant({ accountId: state.person, clientId: params.client_id })
    grant.addOIDCScope(params.scope)
    const result = { login: { accountId: state.person }, consent: { grantId: await grant.save() } }
    return provider.interactionFinished(request, response, result)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close().closeAllConnections())
  const issuer = `http://127.0.0.1:${server.address().port}`
  const use = (key, url, method = 'client_secret_basic') => {
    const secret = { client_secret: 'made-up secret', token_endpoint_auth_method: method }
    provider = new Provider(issuer, {
      jwks: { keys: [key.jwk] },
      clientAuthMethods: [method],
      cookies: { keys: ['made-up'] },
      clients: [
        { client_id: 'page', ...secret, redirect_uris: [`${url}/signin/callback`] },
        { client_id: 'agent', ...secret, grant_types: ['client_credentials'], response_types: [] },
      ],
      claims: { profile: ['org', 'groups'] },
      findAccount: (_, sub) => ({
        accountId: sub,
        claims: () => ({ sub, org: 7, groups: sub === 'dee' ? ['dba'] : [] }),
      }),
      extraTokenClaims: () => ({ org: '7' }),
      ttl: { AccessToken: 60, ClientCredentials: 60, Grant: 60, IdToken: 60, Interaction: 60, Session: 60 },
      features: {
        devInteractions: { enabled: false },
        clientCredentials: { enabled: true },
        resourceIndicators: { getResourceServerInfo: () => ({ scope: '', accessTokenFormat: 'jwt' }) },
      },
    })
  }
  const accessToken = async (resource) => {
    const body = new URLSearchParams({ grant_type: 'client_credentials', resource })
    const headers = { Authorization: `Basic ${btoa('agent:made-up+secret')}` }
    return (await (await fetch(`${issuer}/token`, { method: 'POST', body, headers })).json()).access_token
  }
  const settings = `[oidc]
    issuer = "${issuer}"
    audience = "${audience}"
    tenant_claim = "org"
    approvers = { claim = "groups", value = "dba" }
    client_id = "page"
    client_secret = "env:SECRET"
    scopes = ["profile"]`
  return { issuer, settings, state, use, accessToken }
}

// `sandal-db serve` with the official TypeScript client, and with tokens from a real OpenID provider.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { setTimeout } from 'node:timers/promises'

import { SignJWT, UnsecuredJWT } from 'jose'

import { agent, audience, identityProvider, serve, signingKey, tokens } from './team.js'

const bearer = (token) => ({ Authorization: `Bearer ${token}` })

for (const era of ['legacy', 'modern']) {
  test(`${era}: every tool works over HTTP`, async (t) => {
    const { url } = await serve(t)
    const { client, call } = await agent(t, url, tokens.bot, era)
    assert.equal(client.getProtocolEra(), era)
    assert.equal((await client.listTools()).tools.length, 7)
    assert.equal((await call('db_connect', {})).connections[0].name, 'shop')
    assert.match((await call('db_schema', {})).schema, /user_id/)
    assert.deepEqual((await call('db_query', { query: 'SELECT ?', params: [2] })).rows, [[2]])
    assert.match(JSON.stringify((await call('db_explain', { query: 'SELECT * FROM users' })).plan), /users/)
    assert.equal((await call('set_status', { id: 1, status: 'gone', expected: 'active' })).status, 'applied')
    const { id, status } = await call('db_execute', { query: 'DELETE FROM users WHERE id = 5' })
    const answer = call('db_status', { id, wait: 60 })
    await fetch(`${url}/api/writes/${id}/approve`, { method: 'POST', headers: bearer(tokens.ana) })
    assert.deepEqual([status, (await answer).status], ['pending', 'applied'])
  })
}

test("only the provider's own, current tokens for this server are taken", async (t) => {
  const [provider, key, stranger] = await Promise.all([identityProvider(t), signingKey('one'), signingKey('one')])
  const { url } = await serve(t, provider.settings)
  provider.use(key, url)
  const status = async (token) => (await fetch(`${url}/metrics`, { headers: bearer(token) })).status

  const challenge = (await fetch(`${url}/mcp`, { method: 'POST' })).headers.get('www-authenticate')
  const metadata = await (await fetch(challenge.match(/resource_metadata="(.*?)"/)[1])).json()
  assert.deepEqual([metadata.resource, metadata.authorization_servers], [audience, [provider.issuer]])

  const issued = await provider.accessToken(audience)
  const { id } = await (await agent(t, url, issued)).call('db_execute', { query: 'DELETE FROM users WHERE id = 5' })
  const write = await (await fetch(`${url}/api/writes/${id}`, { headers: bearer(tokens.ana) })).json()
  assert.deepEqual([write.requester, write.tenant], ['agent', '7'])
  assert.equal((await fetch(`${url}/api/writes`, { headers: bearer(issued) })).status, 403)

  const now = Math.floor(Date.now() / 1000)
  const claims = { iss: provider.issuer, aud: audience, sub: 'eve', org: '7', exp: now + 600 }
  const signed = (changes, by = key.privateKey, alg = 'RS256') =>
    new SignJWT({ ...claims, ...changes }).setProtectedHeader({ alg, kid: 'one' }).sign(by)
  assert.equal(await status(await signed({})), 200)
  const refused = {
    expired: signed({ exp: now - 120 }),
    endless: signed({ exp: undefined }),
    early: signed({ nbf: now + 300 }),
    unsigned: new UnsecuredJWT(claims).encode(),
    'for another audience': provider.accessToken('https://other.example.test'),
    'from another issuer': signed({ iss: 'https://other.example.test' }),
    'signed by another key': signed({}, stranger.privateKey),
    'signed with the public key as a secret': signed({}, new TextEncoder().encode(key.jwk.n), 'HS256'),
    'with no tenant': signed({ org: undefined }),
  }
  for (const [name, token] of Object.entries(refused)) assert.equal(await status(await token), 401, name)

  provider.use(await signingKey('two'), url)
  await setTimeout(2100)
  assert.equal(await status(await provider.accessToken(audience)), 200, 'signed by a new key')
  assert.equal(await status(issued), 401, 'signed by a withdrawn key')
})

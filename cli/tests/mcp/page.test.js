// The approval page in headless Chromium. With SCREENSHOTS set to a folder, it saves a picture of each state there.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import process from 'node:process'
import { after, test } from 'node:test'

import { chromium } from 'playwright-core'

import { agent, identityProvider, serve, signingKey, start, tokens } from './team.js'

const executablePath = process.env.CHROMIUM ?? execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim()
const args = ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1']
const browser = await chromium.launch({ executablePath, args })
after(() => browser.close())

/** A page that fails the test if a script of its own breaks, or if the browser has to block anything. */
async function open(t, url) {
  const page = await browser.newPage({ viewport: { width: 1100, height: 700 }, locale: 'en-GB' })
  const faults = []
  page.on('pageerror', (error) => faults.push(error.message))
  page.on('console', (message) => /Content.Security/.test(message.text()) && faults.push(message.text()))
  t.after(async () => {
    await page.context().close()
    assert.deepEqual(faults, [])
  })
  await page.goto(url)
  return page
}

/** Waits for the text, and checks that nothing makes a phone scroll sideways. */
async function shows(page, text, name) {
  await page.getByText(text).first().waitFor()
  for (const [width, colorScheme] of [
    [375, 'dark'],
    [375, 'light'],
    [1100, 'dark'],
    [1100, 'light'],
  ]) {
    await page.setViewportSize({ width, height: 700 })
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is too wide`)
    if (!process.env.SCREENSHOTS) continue
    await page.emulateMedia({ colorScheme })
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${width}-${colorScheme}.png`, fullPage: true })
  }
}

const press = (page, name) => page.getByRole('button', { name }).first().click()

test('a person signs in, approves, declines, meets a stale write, and undoes', async (t) => {
  const { url, sql } = await serve(t)
  const [page, { call }] = [await open(t, url), await agent(t, url, tokens.bot)]
  const age = async () => (await call('db_query', { query: 'SELECT age FROM users WHERE id = 1' })).rows[0][0]
  await page.getByLabel('Your token').fill('a-wrong-token')
  await page.keyboard.press('Enter')
  await shows(page, 'The token is not known', 'sign-in')
  await page.getByLabel('Your token').fill(tokens.ana)
  await page.keyboard.press('Enter')
  await shows(page, 'Nothing is waiting', 'empty')

  await call('db_execute', { query: 'UPDATE users SET age = age + 1 WHERE id = 1', reason: 'It is her birthday.' })
  await shows(page, 'It is her birthday.', 'arrived')
  assert.deepEqual(await page.locator('del, ins').allInnerTexts(), ['20', '21'])
  sql('UPDATE users SET age = 40 WHERE id = 1')
  await press(page, 'Approve')
  await shows(page, 'The data changed', 'stale')
  assert.deepEqual([await page.locator('del, ins').allInnerTexts(), await age()], [['40', '41'], 40])
  await press(page, 'Rehearse')
  await shows(page, 'These numbers are exact', 'rehearsed')
  await page.getByRole('button', { name: 'Approve' }).press('Enter')
  await shows(page, 'Approved by', 'applied')
  assert.equal(await age(), 41)

  const { id } = await call('db_execute', { query: 'DELETE FROM users' })
  await page.goto(`${url}/writes/${id}`)
  await page.getByLabel('to confirm').fill('delete')
  await press(page, 'Approve')
  await shows(page, 'Needs the phrase', 'phrase')
  await page.getByLabel('Why you decline').fill('We still need them.')
  await press(page, 'Decline')
  await shows(page, '5 rows not deleted', 'declined')
  assert.equal((await call('db_status', { id })).reason, 'We still need them.')

  await page.getByRole('link', { name: 'History' }).click()
  await shows(page, 'approved by ana', 'history')
  await page.getByLabel('State').selectOption('applied')
  await press(page, 'Search')
  await page.waitForURL(/state=applied/)
  assert.equal(await page.locator('.history li').count(), 1)
  await press(page, 'Undo')
  await shows(page, 'Nothing has been undone yet', 'undo')
  await press(page, 'Approve')
  await page.getByText('Approved by').waitFor()
  assert.equal(await age(), 40)
  await press(page, 'Sign out')
  await page.getByLabel('Your token').waitFor()
})

test('markup in a row, a statement or a reason stays text', async (t) => {
  const { url, sql } = await serve(t)
  const [page, { call }] = [await open(t, url), await agent(t, url, tokens.bot)]
  await page.getByLabel('Your token').fill(tokens.ana)
  await press(page, 'Sign in')
  await page.getByText('Nothing is waiting').waitFor()
  const markup = '<img src=x onerror=alert(1)><script>alert(2)</script><b>bold</b>'
  sql(`UPDATE users SET name = '${markup}' WHERE id = 1`)
  const query = `UPDATE users SET name = '${markup}\u202e!' WHERE id = 1`
  const { id } = await call('db_execute', { query, reason: markup })
  for (const arrive of [() => {}, () => page.reload()]) {
    await arrive()
    await shows(page, 'own words', 'markup')
    assert.deepEqual(await page.locator('del, ins').allInnerTexts(), [markup, `${markup}\\u{202e}!`])
    assert.equal(await page.locator('article :is(img, script, b)').count(), 0)
  }
  const headers = { Authorization: `Bearer ${tokens.ana}` }
  await fetch(`${url}/api/writes/${id}/decline`, { method: 'POST', headers })
  await shows(page, 'No longer waiting', 'answered-elsewhere')
})

test('an approver signs in through the provider, and nobody else does', async (t) => {
  const provider = await identityProvider(t)
  const { url } = await serve(t, provider.settings)
  provider.use(await signingKey('one'), url)
  for (const [person, outcome] of [
    ['dee', 'dee · tenant 7'],
    ['eve', 'you are not one'],
  ]) {
    provider.state.person = person
    const page = await open(t, `${url}/history`)
    await page.getByRole('link', { name: 'single sign-on' }).click()
    await shows(page, outcome, `provider-${person}`)
    assert.equal(page.url() === `${url}/history`, person === 'dee')
  }
})

test('a provider that takes the secret only in the form signs people in, and no other provider does', async (t) => {
  const provider = await identityProvider(t)
  const { url } = await serve(t, provider.settings)
  provider.use(await signingKey('one'), url, 'client_secret_post')
  const page = await open(t, `${url}/signin/callback?code=made-up&iss=https://other.example.test`)
  await page.getByText('from another provider').waitFor()
  await page.getByRole('link', { name: 'single sign-on' }).click()
  await page.getByText('Nothing is waiting').waitFor()
  await page.goto(`${url}/nowhere`)
  await shows(page, 'No such page', 'not-found')
})

test('the demo needs no set-up', async (t) => {
  const printed = []
  for await (const line of start(t, ['serve', '--demo']).lines) if (printed.push(line) && /Ctrl-C/.test(line)) break
  const page = await open(
    t,
    printed.find((line) => line.includes('/signin?link=')),
  )
  await shows(page, 'payment provider', 'demo')
  assert.equal(await page.locator('article').count(), 2)
  const { url, headers } = JSON.parse(printed.join('').match(/\{.*\}/)[0]).mcpServers.sandal
  const { call } = await agent(t, url, headers.Authorization.split(' ')[1])
  assert.deepEqual((await call('db_query', { query: 'SELECT count(*) FROM customers' })).rows, [[150]])
})

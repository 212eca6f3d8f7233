// Shows times in the reader's zone, and keeps the waiting list current.

const POLL_MILLISECONDS = 3000

/** @param {ParentNode} root */
function localiseTimes(root) {
  for (const time of root.querySelectorAll('time')) {
    time.title = time.dateTime
    time.textContent = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' })
  }
}

/** @param {string} path */
async function get(path) {
  const response = await fetch(path)
  if (response.status === 401) location.reload()
  if (!response.ok) throw new Error(`HTTP ${response.status}`)
  return response
}

/**
 * A card that was answered elsewhere keeps its place, so that no other card's button slides under the pointer.
 * @param {HTMLElement} card
 */
function retire(card) {
  card.dataset.state = 'answered'
  for (const control of card.querySelectorAll('button, input')) control.setAttribute('disabled', '')
  const badge = card.querySelector('.badge')
  badge?.setAttribute('class', 'badge plain')
  badge?.replaceChildren('No longer waiting')
}

/** @param {HTMLElement} list */
async function refresh(list) {
  /** @type {string[]} */
  const ids = await (await get('/waiting')).json()
  const cards = [...list.querySelectorAll('article')]
  cards.filter((card) => card.dataset.state === 'pending' && !ids.includes(card.dataset.id ?? '')).forEach(retire)
  for (const id of ids.filter((each) => !cards.some((card) => card.dataset.id === each))) {
    const parsed = new DOMParser().parseFromString(await (await get(`/writes/${id}/card`)).text(), 'text/html')
    localiseTimes(parsed)
    list.append(...parsed.body.children)
  }
  document.getElementById('empty')?.toggleAttribute('hidden', list.children.length > 0)
  const count = document.getElementById('count')
  if (count && count.textContent !== `${ids.length}`) count.textContent = `${ids.length}`
  count?.toggleAttribute('hidden', ids.length === 0)
  document.title = `${ids.length > 0 ? `(${ids.length}) ` : ''}Waiting · Sandal`
}

/** @param {HTMLElement} list */
async function poll(list) {
  const isCurrent = await refresh(list).then(
    () => true,
    () => false,
  )
  document.getElementById('offline')?.toggleAttribute('hidden', isCurrent)
  setTimeout(poll, POLL_MILLISECONDS, list)
}

localiseTimes(document)
const waiting = document.getElementById('waiting')
if (waiting) setTimeout(poll, POLL_MILLISECONDS, waiting)

// A second click would be told that the write is already answered.
addEventListener('submit', ({ submitter }) => {
  if (submitter) setTimeout(() => submitter.setAttribute('disabled', ''))
  addEventListener('pageshow', () => submitter?.removeAttribute('disabled'), { once: true })
})

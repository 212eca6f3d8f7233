// Compiled against the package's declarations, and never run.

import { type Document, ExceededError, Guard, Preview, type Tier, connect } from 'sandal-db'

const verdict = new Guard('postgres', { limits: { maxRows: 5 } }).check('SELECT 1')
export const tier: Tier = verdict.tier
// @ts-expect-error: there is no such tier
export const never = verdict.tier === 'harmless'
// @ts-expect-error: a query may be null
export const query: string = verdict.query
// @ts-expect-error: there is no such dialect
export const guard = new Guard('oracle')

await using db = await connect('shop.db', { mode: 'read-write', audit: (record) => record.outcome.length })
export const id: number | undefined = (await db.query<[number]>('SELECT 1')).rows[0]?.[0]
export const documents: Document[] = (await db.query<Document>({ find: 'users' })).rows
// @ts-expect-error: an approval names its person
await db.execute(await db.preview('DELETE FROM t'), {})

const step = await db.callTool('cancel_order', { id: 1 })
export const status = step instanceof Preview ? step.phrase : step.status
export const excess = (error: unknown) => error instanceof ExceededError && error.actual - error.approved

//! The steps that take a write from one state to the next.
//!
//! A write is `unknown` from the moment it is claimed until its end is recorded, so a process that dies at any point
//! leaves a state that is true or `unknown`.

use std::time::Duration;

use sandal_core::{Budget, TableName};
use serde::Serialize;

use super::entry::{Provenance, Question, Summary, WriteState, damaged, later, without_login};
use super::store::{Access, Query};
use super::{Ledger, now, number, seal, tables};
use crate::change::{Change, UndoData};
use crate::{Cell, Error, ErrorCode, Key, Result, Value};

/// A write, as it is first put in the ledger.
pub(crate) struct Filing<'a> {
    pub id: &'a str,
    pub target: &'a str,
    pub created: u64,
    pub expires: u64,
    pub summary: Summary,
    pub provenance: Provenance,
}

/// The undo data of a write.
pub(crate) struct KeptUndo {
    /// The tables that its statements name.
    pub tables: Vec<TableName>,
    /// One for each statement, in the order in which they ran.
    pub steps: Vec<UndoData>,
}

/// The rows that a write changes with no approval, out of a requester's budget.
pub(crate) struct Spending {
    /// Stands for the requester and their tenant.
    pub spender: String,
    pub budget: Budget,
}

/// How a write that was claimed has ended.
#[derive(Clone)]
pub(crate) struct Ending {
    pub state: WriteState,
    pub answer: Option<String>,
    pub replaced_by: Option<String>,
    /// The write that this one has undone.
    pub undone: Option<String>,
}

const COLUMNS: &str = "id, target, requester, tenant, created, expires, tables, summary, provenance";

impl Filing<'_> {
    /// The values of [`COLUMNS`].
    fn values(&self) -> Result<Vec<Value>> {
        let context = &self.provenance.context;
        Ok(vec![
            self.id.into(),
            without_login(self.target).into(),
            context.requester.clone().into(),
            context.tenant.clone().into(),
            number(self.created),
            number(self.expires),
            table_lines(&self.summary),
            json(&self.summary)?,
            json(&self.provenance)?,
        ])
    }
}

impl Ledger {
    /// Puts a write in as pending, unless it is there already.
    pub(crate) async fn park(&self, filing: &Filing<'_>, question: &Question, stored: String) -> Result<()> {
        let text = format!(
            "INSERT INTO sandal_ledger_writes ({COLUMNS}, question, parked, state)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, 'pending') ON CONFLICT (id) DO NOTHING"
        );
        let params = [filing.values()?, vec![json(question)?, stored.into()]].concat();
        self.run(self.bounded((text, params)), Access::Durable).await.map(drop)
    }

    /// The stored preview of a pending write.
    pub(crate) async fn parked(&self, id: &str) -> Result<Option<String>> {
        let query = ("SELECT parked FROM sandal_ledger_writes WHERE id = $1".into(), vec![id.into()]);
        Ok(self.run(vec![query], Access::Read).await?.get(0).and_then(|row| row.optional_text(0)))
    }

    /// Ends the wait of a pending write, in favour of a newer preview of it.
    pub(crate) async fn supersede(&self, id: &str, by: &str) -> Result<()> {
        let text =
            "UPDATE sandal_ledger_writes SET state = 'expired', replaced_by = $2, question = NULL, parked = NULL,
                    provenance = NULL WHERE id = $1 AND state = 'pending' RETURNING id";
        let superseded = self.run(vec![(text.into(), vec![id.into(), by.into()])], Access::Write).await?;
        if superseded.is_empty() { Err(self.answered(id).await) } else { Ok(()) }
    }

    async fn answered(&self, id: &str) -> Error {
        match self.get(id).await {
            Ok(entry) => Error::answered(entry.map_or(WriteState::Unknown, |entry| entry.state).as_str()),
            Err(error) => error,
        }
    }

    /// Takes a write for this process to run within `time`. Of all who answer a write, only the first succeeds.
    pub(crate) fn claim(
        &self,
        filing: &Filing<'_>,
        approver: Option<&str>,
        time: Duration,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        self.answer(filing, WriteState::Unknown, approver, None, time)
    }

    pub(crate) async fn decline(&self, filing: &Filing<'_>, approver: Option<&str>, why: Option<&str>) -> Result<()> {
        self.answer(filing, WriteState::Declined, approver, why, Duration::ZERO).await
    }

    fn answer(
        &self,
        filing: &Filing<'_>,
        state: WriteState,
        approver: Option<&str>,
        why: Option<&str>,
        time: Duration,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        let text = format!(
            "INSERT INTO sandal_ledger_writes ({COLUMNS}, state, approver, answer, answered, running_until, kept_until)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $14)
             ON CONFLICT (id) DO UPDATE SET state = $10, approver = $11, answer = $12, answered = $13,
                 running_until = $14, kept_until = $14, question = NULL, parked = NULL
             WHERE sandal_ledger_writes.state = 'pending' RETURNING id"
        );
        let now = now();
        let answer = vec![state.as_str().into(), approver.into(), why.into(), number(now), number(later(now, time))];
        let access = if state == WriteState::Declined { Access::Durable } else { Access::Write };
        let (ledger, id, values) = (self.clone(), filing.id.to_owned(), filing.values());
        async move {
            if ledger.run(ledger.bounded((text, [values?, answer].concat())), access).await?.is_empty() {
                return Err(ledger.answered(&id).await);
            }
            Ok(())
        }
    }

    /// Puts on disk what a write has changed, and the rows that undo needs. It comes before COMMIT.
    pub(crate) async fn record(
        &self,
        filing: &Filing<'_>,
        samples: Option<&[Change]>,
        undo: Option<(&[TableName], &[UndoData])>,
        key: Option<&Key>,
    ) -> Result<()> {
        let (id, kept_until) = (filing.id, number(later(now(), filing.provenance.policy.limits.undo_for)));
        let text =
            "UPDATE sandal_ledger_writes SET tables = $2, summary = $3, samples = $4, kept_until = $5 WHERE id = $1";
        let samples = samples.map(|samples| json(&samples)).transpose()?.into();
        let params = vec![id.into(), table_lines(&filing.summary), json(&filing.summary)?, samples, kept_until.clone()];
        let forget = ("DELETE FROM sandal_ledger_undo WHERE id = $1".to_owned(), vec![id.into()]);
        let mut queries = vec![(text.to_owned(), params), forget];
        if let Some((tables, steps)) = undo {
            let is_sealed = steps.iter().any(|step| step.holds_closed);
            let data = match (is_sealed, key) {
                (false, _) => joined(steps),
                (true, Some(key)) => seal::seal(key, id, joined(steps))?,
                (true, None) => return Err(Error::config("closed values are stored only with `SANDAL_KEY` set")),
            };
            let tables = text_of(&tables)?;
            let data = seal::with_checksum(id, is_sealed, &tables, data).into();
            let params = vec![id.into(), kept_until, number(is_sealed.into()), tables.into(), data];
            queries.push(("INSERT INTO sandal_ledger_undo VALUES ($1, $2, $3, $4, $5)".into(), params));
        }
        self.run(queries, Access::Durable).await.map(drop)
    }

    pub(crate) async fn end(&self, id: &str, ending: Ending) -> Result<()> {
        let Ending { state, answer, replaced_by, undone } = ending;
        let by_id = |text: &str, id: &str| (text.to_owned(), vec![Value::from(id)]);
        let text = "UPDATE sandal_ledger_writes SET state = $2, answer = $3, replaced_by = $4, running_until = NULL WHERE id = $1";
        let mut queries =
            vec![(text.into(), vec![id.into(), state.as_str().into(), answer.into(), replaced_by.into()])];
        if state == WriteState::Failed {
            queries.push(by_id("UPDATE sandal_ledger_writes SET samples = NULL, provenance = NULL WHERE id = $1", id));
            queries.push(by_id("DELETE FROM sandal_ledger_undo WHERE id = $1", id));
            queries.push(by_id("DELETE FROM sandal_ledger_spent WHERE id = $1", id));
        }
        if let Some(undone) = undone {
            queries.push(by_id("UPDATE sandal_ledger_writes SET state = 'undone' WHERE id = $1", &undone));
            queries.push(by_id("DELETE FROM sandal_ledger_undo WHERE id = $1", &undone));
        }
        self.run(queries, Access::Write).await.map(drop)
    }

    /// The undo data of a write, if the ledger still has it.
    pub(crate) async fn kept_undo(&self, id: &str, key: Option<&Key>) -> Result<Option<KeptUndo>> {
        let text = "SELECT is_sealed, tables, data FROM sandal_ledger_undo WHERE id = $1 AND kept_until >= $2";
        let rows = self.run(vec![(text.into(), vec![id.into(), number(now())])], Access::Read).await?;
        let Some(row) = rows.get(0) else { return Ok(None) };
        let Some(Cell::Bytes(data)) = row.get(2) else { return Err(damaged()) };
        let data = seal::checked(id, row.flag(0), row.text(1), data)?;
        let data = if row.flag(0) { seal::unseal(key, id, data.to_vec())? } else { data.to_vec() };
        let tables = serde_json::from_str(row.text(1)).map_err(|_| damaged())?;
        Ok(Some(KeptUndo { tables, steps: split(&data, row.flag(0)).ok_or_else(damaged)? }))
    }

    /// The rows that are left of a requester's budget.
    pub(crate) async fn unspent(&self, spending: &Spending) -> Result<u64> {
        Ok(spending.budget.rows.saturating_sub(self.spent(spending).await?))
    }

    /// Takes rows out of a budget, or fails if it has too few. Writing first means that of two at once, at least the
    /// later one sees the other.
    pub(crate) async fn spend(&self, id: &str, spending: &Spending, rows: u64) -> Result<()> {
        let (now, spender) = (now(), spending.spender.as_str().into());
        let params = vec![id.into(), spender, number(rows), number(now), number(later(now, spending.budget.per))];
        self.run(vec![("INSERT INTO sandal_ledger_spent VALUES ($1, $2, $3, $4, $5)".into(), params)], Access::Write)
            .await?;
        if self.spent(spending).await? > spending.budget.rows {
            return Err(Error::new(ErrorCode::NeedsApproval, format!("needs approval: {}", spending.exhausted())));
        }
        Ok(())
    }

    async fn spent(&self, spending: &Spending) -> Result<u64> {
        let since = now().saturating_sub(later(0, spending.budget.per));
        let text = "SELECT sum(spent) FROM sandal_ledger_spent WHERE spender = $1 AND spent_at > $2";
        self.number((text.into(), vec![spending.spender.as_str().into(), number(since)])).await
    }

    /// A statement that adds a write, after those that make room for it in memory.
    fn bounded(&self, query: Query) -> Vec<Query> {
        let room = self.is_in_memory().then(tables::forget_oldest);
        room.into_iter().flatten().chain([query]).collect()
    }
}

impl Spending {
    pub fn exhausted(&self) -> String {
        let Budget { rows, per } = self.budget;
        format!("it goes past the budget of {rows} rows in {} without approval", humantime::format_duration(per))
    }
}

fn json(value: &impl Serialize) -> Result<Value> {
    text_of(value).map(Value::Text)
}

fn text_of(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|error| Error::config(format!("the write cannot be put in the ledger: {error}")))
}

/// Each changed table's name, with its schema and without.
fn table_lines(summary: &Summary) -> Value {
    let names = summary.changes.iter().flat_map(|change| [Some(&*change.table), change.table.split('.').nth(1)]);
    format!("\n{}\n", names.flatten().collect::<Vec<_>>().join("\n").to_lowercase()).into()
}

/// Each step's data, after its length.
fn joined(steps: &[UndoData]) -> Vec<u8> {
    let mut data = Vec::with_capacity(steps.iter().map(|step| step.bytes.len() + 128).sum());
    for step in steps {
        data.extend((step.bytes.len() as u64).to_be_bytes());
        data.extend_from_slice(&step.bytes);
    }
    data
}

fn split(mut data: &[u8], holds_closed: bool) -> Option<Vec<UndoData>> {
    let mut steps = Vec::new();
    while let Some((length, rest)) = data.split_first_chunk() {
        let (bytes, rest) = rest.split_at_checked(u64::from_be_bytes(*length).try_into().ok()?)?;
        steps.push(UndoData { bytes: bytes.to_vec(), holds_closed });
        data = rest;
    }
    Some(steps)
}

//! A SQL engine's part in a write: one transaction, and what the engine can measure in it.

use async_trait::async_trait;
use sandal_core::{Action, Dialect, Loss, TableName};

use crate::rows::Caps;
use crate::{Result, Rows, Value};

/// How a write runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Reads alone, in one snapshot.
    Preview,
    /// Changes to rows, in a transaction.
    Rows,
    /// The same after a conflict with another transaction. It waits for the rows that it reads, and locks them.
    Contended,
    /// DDL in a transaction, under `ddl_timeout`.
    Ddl,
    /// Outside any transaction, on a connection of its own, under `ddl_timeout`.
    Alone,
}

/// What a session can promise.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Abilities {
    /// Its [`Activity`] holds the rows that foreign keys change.
    pub measures_cascades: bool,
    /// Its [`Activity`] holds the rows that triggers change.
    pub measures_triggers: bool,
    /// A write sees just the rows that a read before it saw, and fails if another transaction has changed one.
    pub has_snapshot: bool,
    /// A read takes `FOR UPDATE`, and needs it to keep others from the rows.
    pub locks_rows: bool,
}

/// What a statement says of itself.
#[derive(Default)]
pub(crate) struct Ran {
    pub rows: Rows,
    /// The rows that it matched or proposed.
    pub direct: Option<u64>,
    /// The rows that it really updated or deleted itself, if the engine tells.
    pub overwritten: Option<u64>,
    /// MySQL: the first number that AUTO_INCREMENT gave it.
    pub first_id: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

/// What the engine saw happen since [`Session::watch`], through cascades and triggers too.
#[derive(Debug, Default)]
pub(crate) struct Activity {
    pub tables: Vec<(TableName, Counts)>,
    /// The rows of all tables together, on an engine that does not tell them apart.
    pub unnamed: Option<Counts>,
    /// The tables that were emptied at a stroke, with no count.
    pub emptied: Vec<TableName>,
    /// What else happened that has no count.
    pub uncounted: Option<&'static str>,
}

/// What the triggers of some tables may do that the engine would not measure.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct TriggerReach {
    /// Write to a table that cannot roll back.
    pub is_irreversible: bool,
    /// Delete rows from which foreign keys cascade.
    pub cascades_on_delete: bool,
    /// Change keys that other rows follow.
    pub cascades_on_update: bool,
}

/// Which of the rows that a read sees row-level security lets an update or delete change.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum RowPolicy {
    All,
    /// Those for which this SQL holds.
    Condition(String),
    /// Another login must run the write, and may have other policies.
    Unknown,
}

/// Something that a DROP takes with it.
#[derive(Debug, Default)]
pub(crate) struct Dependent {
    /// Such as `view user_names`, unless it is only a part of something else that goes.
    pub description: Option<String>,
    /// The table that it is, or belongs to.
    pub table: Option<TableName>,
    /// All the rows of that table go.
    pub loses_rows: bool,
    /// This column of that table goes.
    pub column: Option<String>,
}

/// One transaction. Dropping it stops the work, and rolls back what can be.
#[async_trait]
pub(crate) trait Session: Send {
    fn abilities(&self) -> Abilities;

    /// Runs a read of our own. If the server refuses it, the transaction goes on.
    async fn read(&mut self, text: &str, params: &[Value], caps: Caps) -> Result<Rows>;

    /// Runs a statement to its end, keeping only the rows that fit.
    async fn run(&mut self, text: &str, params: &[Value], caps: Caps) -> Result<Ran>;

    /// Reads more out of the last statement's report, knowing that it was one write of this kind.
    fn refine(&mut self, _ran: &mut Ran, _action: Action) {}

    /// Forgets the id that an earlier caller's insert left in the session. It comes before all else.
    async fn forget_last_id(&mut self) -> Result<()>;

    /// Starts to measure. Where nothing `may_trigger`, an engine can spare itself some of the work.
    async fn watch(&mut self, may_trigger: bool) -> Result<()>;

    /// Ends the measuring. The last one of a transaction `fires_deferred` triggers first.
    async fn activity(&mut self, fires_deferred: bool) -> Result<Activity>;

    /// With `is_hidden`, the tables may have triggers that the catalog does not show.
    async fn reach_of_triggers(&mut self, _tables: &[&TableName], _is_hidden: bool) -> Result<TriggerReach> {
        Ok(TriggerReach::default())
    }

    /// Whether row-level security keeps some of a table's rows from this session's reads.
    async fn hides_rows(&mut self, _table: &TableName) -> Result<bool> {
        Ok(false)
    }

    async fn row_policy(&mut self, _table: &TableName, _action: Action) -> Result<RowPolicy> {
        Ok(RowPolicy::All)
    }

    /// What goes with something that is dropped, and the thing itself if it is a table. It is unset if the engine
    /// cannot tell.
    async fn dependents(&mut self, _loss: &Loss, _cascades: bool) -> Result<Option<Vec<Dependent>>> {
        Ok(Some(Vec::new()))
    }

    /// Keeps other writers away from whole tables until the end, where the engine can and does not already.
    async fn freeze(&mut self, _tables: &[&TableName]) -> Result<()> {
        Ok(())
    }

    /// Lets rows that refer to each other be written one by one, or stops letting them. The caller checks the keys.
    async fn put_off_keys(&mut self, _is_put_off: bool) -> Result<()> {
        Ok(())
    }

    /// Until the transaction ends, has the server take back as it is any value that it once stored. With
    /// `has_blank_enum`, one of them is the `''` that MySQL stores for a value which is none of an enum's labels.
    async fn accept_stored_values(&mut self, _has_blank_enum: bool) -> Result<()> {
        Ok(())
    }

    async fn commit(self: Box<Self>) -> Result<()>;

    async fn rollback(self: Box<Self>);
}

impl Counts {
    pub fn overwritten(self) -> u64 {
        self.updated + self.deleted
    }

    pub fn plus(self, other: Self) -> Self {
        let (inserted, updated) = (self.inserted + other.inserted, self.updated + other.updated);
        Self { inserted, updated, deleted: self.deleted + other.deleted }
    }

    pub fn minus(self, other: Self) -> Self {
        Self {
            inserted: self.inserted.saturating_sub(other.inserted),
            updated: self.updated.saturating_sub(other.updated),
            deleted: self.deleted.saturating_sub(other.deleted),
        }
    }
}

/// A table's name in SQL.
pub(crate) fn quoted(dialect: Dialect, table: &TableName) -> String {
    table.schema.iter().chain([&table.name]).map(|part| dialect.quote(part)).collect::<Vec<_>>().join(".")
}

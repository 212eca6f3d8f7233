//! The reads that list rows, within the bounds on how many are held.

use sandal_core::catalog::Table;
use sandal_core::{Dialect, Ownership, TableName};

use super::SqlWriter;
use super::datum::{Datum, data};
use super::query::{Query, among};
use super::text::SharedText;
use super::trace::{Shape, Touched, columns_at};
use super::zones::add_offset;
use crate::engine::MAX_HELD_BYTES;
use crate::rows::Caps;
use crate::{Error, ErrorCode, Result, Rows};

/// How many keys one read looks up. MySQL gives up on an index for far more.
pub(super) const KEYS_AT_ONCE: usize = 5000;

/// How many tests one query makes, and about how long it may get.
const PROBES_AT_ONCE: usize = 200;
const PROBE_BYTES: usize = 1 << 20;

/// Why a listing ends early.
pub(super) enum Stop {
    /// There are more rows than `pinned_rows`.
    TooMany,
    /// Their values take too much memory.
    TooLarge,
    Failed(Error),
}

pub(super) type Listed<T> = std::result::Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A listed row, and whether it is the caller's tenant's.
pub(super) struct Found {
    pub values: Vec<Datum>,
    pub is_own: bool,
    /// What the read selects after that.
    pub rest: Vec<Datum>,
}

impl<'a> SqlWriter<'a> {
    pub(super) fn max_listed(&self) -> u64 {
        self.lens.guard.policy().limits.pinned_rows
    }

    /// The position in the trace of a table, which is added if it is new there.
    pub(super) fn touch(&mut self, table: &'a Table, alone: bool, assigned: &[String]) -> usize {
        self.trace.tables.iter().position(|touched| touched.name() == &table.name).unwrap_or_else(|| {
            self.trace.tables.push(Touched::new(self.dialect, table, alone, self.trace.is_narrow.then_some(assigned)));
            self.trace.tables.len() - 1
        })
    }

    pub(super) fn touched(&self, table: usize) -> Result<&Touched<'a>> {
        self.trace.tables.get(table).ok_or_else(lost_track)
    }

    pub(super) fn touched_mut(&mut self, table: usize) -> Result<&mut Touched<'a>> {
        self.trace.tables.get_mut(table).ok_or_else(lost_track)
    }

    /// The condition that a row is the caller's to change.
    pub(super) fn is_own(&self, table: &TableName, qualifier: &str) -> String {
        match self.lens.guard.ownership(table) {
            None => "1 = 1".into(),
            Some(Ownership::Filtered) => {
                self.lens.guard.tenant_filter(table, qualifier).unwrap_or_else(|| "1 = 0".into())
            }
            Some(Ownership::Shared | Ownership::NoRule) => "1 = 0".into(),
        }
    }

    /// The select list that [`list`](Self::list) takes apart.
    pub(super) fn outputs(&self, touched: &Touched<'_>, qualifier: &str) -> String {
        let is_own = self.is_own(touched.name(), qualifier);
        format!("CASE WHEN {is_own} THEN 1 ELSE 0 END, {}", touched.list(self.dialect, qualifier))
    }

    /// Runs a read that starts with the [`outputs`](Self::outputs) of a table of this `shape`.
    pub(super) async fn list(&mut self, query: &Query<'_>, shape: &Shape, locks: Option<&str>) -> Listed<Vec<Found>> {
        let rows = self.read_held(query, locks).await?;
        let shared = SharedText::new(rows.all_text());
        let found = |row: crate::Row<'_>| {
            let (mut cells, mut values) = (row.iter().skip(1), Vec::with_capacity(shape.width));
            values.extend(cells.by_ref().take(shape.width).map(|cell| Datum::new(cell, Some(&shared))));
            for (column, offset) in shape.zoned.iter().zip(cells.by_ref()) {
                if let (Some(value), Some(seconds)) = (values.get_mut(*column), offset.as_i64()) {
                    add_offset(value, seconds);
                }
            }
            Found { is_own: row.flag(0), values, rest: cells.map(|cell| Datum::new(cell, Some(&shared))).collect() }
        };
        Ok(rows.iter().map(found).collect())
    }

    pub(super) async fn list_values(&mut self, query: &Query<'_>) -> Listed<Vec<Vec<Datum>>> {
        Ok(self.read_held(query, None).await?.iter().map(data).collect())
    }

    /// Runs a read whose rows are kept. A write `locks` those of this qualifier, if it has no snapshot to rely on.
    async fn read_held(&mut self, query: &Query<'_>, locks: Option<&str>) -> Listed<Rows> {
        let rows = self.max_listed().try_into().unwrap_or(usize::MAX);
        let caps = Caps { rows, bytes: MAX_HELD_BYTES.saturating_sub(self.trace.held.bytes) };
        let lock = locks.filter(|_| self.session.abilities().locks_rows).map(|qualifier| match self.dialect {
            Dialect::Postgres => format!("{} FOR UPDATE OF {qualifier}", query.text),
            _ => format!("{} FOR UPDATE", query.text),
        });
        let mut read = self.session.read(lock.as_ref().unwrap_or(&query.text), &query.params, caps).await;
        // Locking takes a privilege that deleting does not, and some views cannot be locked.
        let is_refused = |error: &Error| super::is_not_permitted(error) || error.sqlstate() == Some("0A000");
        if lock.is_some() && read.as_ref().is_err_and(is_refused) {
            read = self.session.read(&query.text, &query.params, caps).await;
        }
        let rows = read?;
        self.trace.held.bytes += rows.bytes();
        match rows.cut() {
            None => Ok(rows),
            Some(crate::Cut::Rows) => Err(Stop::TooMany),
            Some(crate::Cut::Bytes) => Err(Stop::TooLarge),
        }
    }

    /// Takes note of more rows in the trace.
    pub(super) fn hold(&mut self, rows: usize) -> Listed<()> {
        self.trace.held.rows += rows as u64;
        if self.trace.held.rows > self.max_listed() { Err(Stop::TooMany) } else { Ok(()) }
    }

    /// The rows of a table whose `columns` hold one of some lists of values.
    pub(super) async fn look_up(
        &mut self,
        table: usize,
        columns: &[usize],
        lists: &[Vec<Datum>],
        locks: bool,
    ) -> Listed<Vec<Found>> {
        let touched = self.touched(table)?;
        let start =
            format!("SELECT {} FROM {} AS sandal_row WHERE ", self.outputs(touched, "sandal_row"), touched.from);
        let (columns, shape) = (columns_at(touched.table, columns), touched.shape.clone());
        let mut found = Vec::new();
        for lists in lists.chunks(KEYS_AT_ONCE) {
            let mut query = Query::new(self.dialect, &[]);
            query.push(&start).push(&among(self.dialect, "sandal_row", &columns, lists));
            found.extend(self.list(&query, &shape, locks.then_some("sandal_row")).await?);
        }
        Ok(found)
    }

    /// Whether each of some reads finds a row. Many share a round trip.
    pub(super) async fn probe(&mut self, reads: &[String]) -> Result<Vec<bool>> {
        let (mut found, mut rest) = (Vec::new(), reads);
        while !rest.is_empty() {
            let mut bytes = 0;
            let fitting = rest.iter().take(PROBES_AT_ONCE).take_while(|read| {
                let fits = bytes < PROBE_BYTES;
                bytes += read.len();
                fits
            });
            let tests: Vec<_> = fitting.map(|read| format!("EXISTS ({read})")).collect();
            let rows = self.session.read(&format!("SELECT {}", tests.join(", ")), &[], Caps::NONE).await?;
            found.extend((0..tests.len()).map(|column| rows.get(0).is_some_and(|row| row.flag(column))));
            rest = rest.get(tests.len()..).unwrap_or_default();
        }
        Ok(found)
    }

    /// The number that a read gives.
    pub(super) async fn count(&mut self, query: &Query<'_>) -> Result<u64> {
        let rows = self.session.read(&query.text, &query.params, Caps::NONE).await?;
        Ok(rows.get(0).and_then(|row| row.count(0)).unwrap_or(0))
    }

    pub(super) async fn count_text(&mut self, text: &str) -> Result<u64> {
        self.count(Query::new(self.dialect, &[]).push(text)).await
    }

    /// The refusal of a write that would change a row which is not the tenant's.
    pub(super) fn not_own(&self, table: &TableName) -> Error {
        if self.lens.guard.ownership(table) == Some(Ownership::NoRule) {
            let message =
                format!("blocked: the write would reach `{}`, which has no tenant rule", self.lens.label(table));
            return Error::new(ErrorCode::Blocked, message).with_hint("have the operator name it in `tenancy.tables`");
        }
        let message =
            format!("blocked: the write would reach a row of `{}` that is not this tenant's", self.lens.label(table));
        Error::new(ErrorCode::Blocked, message).with_hint("change only this tenant's rows, and refer only to them")
    }
}

fn lost_track() -> Error {
    Error::new(ErrorCode::Database, "the rows of the write could not be kept track of")
}

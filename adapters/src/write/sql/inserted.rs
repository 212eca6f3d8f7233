//! Lists the rows that an insert proposes, and tells those that are new from those that meet a row.

use std::collections::{HashMap, HashSet};

use sandal_core::catalog::{Table, TableKind};
use sandal_core::{Action, Dialect, Insertion, NewRows, Write};

use super::SqlWriter;
use super::coerce::{Storage, constant_default};
use super::conflicts::{Met, ROWS_AT_ONCE, unique_keys};
use super::datum::{Datum, identity};
use super::predict::{Subject, fails_the_write, rolls_back};
use super::query::Query;
use super::reader::{Listed, Stop};
use super::target::Target;
use super::trace::{Row, known, pick};
use crate::change::{Cause, ChangeAction, Mark, Marks, RowMap};
use crate::{Error, ErrorCode};

/// What becomes of a proposed row that conflicts with another.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnConflict {
    Fail,
    Skip,
    Update,
    Replace,
}

impl OnConflict {
    fn of(write: &Write, table: &Table, insertion: &Insertion) -> Self {
        match write.action {
            Action::Upsert => Self::Update,
            Action::Replace => Self::Replace,
            _ if insertion.skips_conflicts => Self::Skip,
            _ if table.replaces_on_conflict => Self::Replace,
            _ => Self::Fail,
        }
    }

    fn overwrites(self) -> bool {
        matches!(self, Self::Update | Self::Replace)
    }
}

impl<'a> SqlWriter<'a> {
    pub(super) async fn list_inserted(
        &mut self,
        subject: Subject<'_>,
        write: &Write,
        target: &Target<'a>,
        insertion: &Insertion,
    ) -> Listed<()> {
        let all: Vec<_> = target.table.columns.iter().map(|column| column.name.clone()).collect();
        let table = self.touch(target.table, false, &all);
        self.touched_mut(table)?.own_actions.push(ChangeAction::Insert);
        let filled = self.filled_columns(target, insertion);
        let proposed = self.proposed_rows(subject, target.table, insertion, &filled).await?;

        let (on_conflict, (keys, has_other_keys)) =
            (OnConflict::of(write, target.table, insertion), unique_keys(target, insertion));
        let may_be_altered =
            target.table.has_unlisted_triggers || target.table.triggers.iter().any(|trigger| trigger.is_before);
        let mut met = HashMap::new();
        if on_conflict != OnConflict::Fail || self.is_preview() || may_be_altered {
            met = self.meet(subject, write, target, insertion, &keys, &proposed).await?;
        }
        let is_unknown = |row: &Row, at: &usize| {
            let is_fresh =
                !filled.contains(&Some(*at)) && target.table.columns.get(*at).is_some_and(takes_fresh_values);
            !is_fresh && row.expected(*at).is_none()
        };
        let is_unsure = |row: &Row| keys.iter().flat_map(|key| &key.columns).any(|at| is_unknown(row, at));
        if on_conflict.overwrites() && (has_other_keys || proposed.iter().any(is_unsure)) {
            self.overwrites_are_unknown(target.table);
        }

        let (given, mut marks) = (self.digester(target.table, filled.iter().flatten().copied()), Vec::new());
        let mut taken = HashSet::new();
        let is_repeat = |row: &Row| {
            let claims = keys.iter().enumerate().filter(|(_, key)| key.predicate.is_none());
            let claims = claims.filter_map(|(at, key)| Some((at, identity(&known(row, &key.columns)?))));
            claims.filter(|claim| !taken.insert(claim.clone())).count() > 0
        };
        // Of two proposed rows with one key, a REPLACE keeps the later and all else the earlier.
        let repeats: Vec<_> = match on_conflict {
            OnConflict::Replace => proposed.iter().rev().map(is_repeat).collect::<Vec<_>>().into_iter().rev().collect(),
            _ => proposed.iter().map(is_repeat).collect(),
        };
        for (number, (row, is_repeat)) in proposed.into_iter().zip(repeats).enumerate() {
            let mark = insertion.is_derived.then(|| Mark { key: given.of(|column| row.expected(column)), values: 0 });
            let is_affected =
                self.settle_row(table, row, met.remove(&number).unwrap_or_default(), is_repeat, on_conflict)?;
            self.trace.set.affected = self.trace.set.affected.map(|rows| rows + u64::from(is_affected));
            marks.extend(mark.filter(|_| is_affected));
        }
        if insertion.is_derived {
            self.touched_mut(table)?.proposed.get_or_insert_with(Marks::default).0.extend(marks);
        }
        Ok(())
    }

    /// The rows that an insert proposes. Where no read can tell their values, they are only as many.
    async fn proposed_rows(
        &mut self,
        subject: Subject<'_>,
        table: &Table,
        insertion: &Insertion,
        filled: &[Option<usize>],
    ) -> Listed<Vec<Row>> {
        let proposed = match self.proposed_values(subject, table, insertion, filled).await {
            Ok(Some(proposed)) => proposed,
            Err(Stop::Failed(error)) if fails_the_write(&error) => return Err(error.into()),
            Ok(None) | Err(Stop::Failed(_)) => {
                let rows = self.count_insertion(subject, insertion).await?;
                if rows > self.max_listed() {
                    return Err(Stop::TooMany);
                }
                (0..rows).map(|_| vec![None; filled.len()]).collect()
            }
            Err(stop) => return Err(stop),
        };
        self.hold(proposed.len())?;
        Ok(proposed.into_iter().map(|values| self.new_row(table, filled, values)).collect())
    }

    fn overwrites_are_unknown(&mut self, table: &Table) {
        let set = &mut self.trace.set;
        if self.dialect == Dialect::Mysql && !rolls_back(table) {
            set.add_gap("no read can tell which rows it would overwrite, and the table cannot roll back", false);
        }
        set.cannot_undo("no read can tell which rows it would overwrite");
        set.notes.push("it is rolled back if it overwrites more rows than are shown".into());
    }

    /// Puts in the trace what becomes of a proposed row that has `met` these rows, and that `is_repeat` if another
    /// proposed row takes its key. It says whether the statement counts the row.
    fn settle_row(
        &mut self,
        table: usize,
        row: Row,
        mut met: Vec<Met>,
        is_repeat: bool,
        on_conflict: OnConflict,
    ) -> Listed<bool> {
        let (own, key) = (self.touched(table)?.table, self.touched(table)?.key.clone());
        let stays = !(is_repeat && on_conflict == OnConflict::Replace);
        let has_key =
            |met: &Met| stays && key.as_ref().is_some_and(|key| known(&row, key) == Some(pick(&met.found.values, key)));
        let conflicts = is_repeat || !met.is_empty();
        match on_conflict {
            OnConflict::Skip if conflicts => return Ok(false),
            OnConflict::Fail if conflicts => {
                self.refuse_duplicate(own);
                met.clear();
            }
            _ if met.iter().any(|met| !met.found.is_own) => return Err(self.not_own(&own.name).into()),
            OnConflict::Update if met.len() > 1 => {
                // It updates only one of them. MySQL looks at the primary key first.
                if self.dialect != Dialect::Mysql || !met.iter().any(has_key) {
                    self.trace.set.cannot_undo("a row conflicts with several, and no read can tell which it updates");
                }
                met.sort_by_key(|met| !has_key(met));
                met.truncate(1);
            }
            _ => {}
        }
        let is_counted = met.iter().all(|met| met.is_updated);
        let is_new = match on_conflict {
            OnConflict::Update => !conflicts,
            OnConflict::Replace => !is_repeat && !met.iter().any(has_key),
            OnConflict::Fail | OnConflict::Skip => true,
        };
        let touched = self.touched_mut(table)?;
        touched.repeats += u64::from(is_repeat && on_conflict.overwrites());
        for met in met.into_iter().filter(|met| met.is_updated) {
            let identity = touched.identify(&met.found.values, &mut RowMap::default());
            let (action, assigned) = match on_conflict {
                OnConflict::Replace if has_key(&met) => (ChangeAction::Update, row.assigned.clone()),
                OnConflict::Replace => (ChangeAction::Delete, Vec::new()),
                _ => (ChangeAction::Update, met.assigned),
            };
            let is_replaced = (on_conflict, action) == (OnConflict::Replace, ChangeAction::Update);
            let changed = Row { is_replaced, ..Row::new(action, Cause::Statement, met.found.values, assigned) };
            let Some(position) = touched.positions.get(&identity) else {
                touched.add(identity, changed);
                continue;
            };
            touched.repeats += 1;
            // One proposed row has deleted it, and this one takes its key.
            if let (true, Some(listed)) = (is_replaced, touched.rows.get_mut(*position)) {
                *listed = changed;
            }
        }
        if is_new {
            touched.rows.push(row);
        }
        Ok(is_counted)
    }

    fn refuse_duplicate(&mut self, table: &Table) {
        let message = format!("a row of `{}` would have the same unique key as another", self.lens.label(&table.name));
        self.refuse(
            Error::new(ErrorCode::Database, message).with_sqlstate(self.violation("23505", "SQLITE_CONSTRAINT")),
        );
        // If it succeeds all the same, a trigger has changed its keys.
        if !self.is_preview() {
            self.trace.set.cannot_undo("its new rows cannot be told from those that are there");
        }
    }

    /// The position of the column that each value goes to.
    fn filled_columns(&mut self, target: &Target<'_>, insertion: &Insertion) -> Vec<Option<usize>> {
        let named = target.named;
        if named.kind == TableKind::Virtual
            && insertion.columns.iter().any(|name| name.eq_ignore_ascii_case(&named.name.name))
        {
            // INSERT INTO search (search) VALUES ('delete-all')
            self.trace.set.add_gap("it is a command to a virtual table, which may remove any of its rows", false);
        }
        if !insertion.columns.is_empty() {
            return insertion.columns.iter().map(|name| target.position(name)).collect();
        }
        let is_skipped = |column: &sandal_core::catalog::Column| {
            column.is_hidden || (self.dialect == Dialect::Sqlite && column.generated.is_some())
        };
        named.columns.iter().filter(|column| !is_skipped(column)).map(|column| target.position(&column.name)).collect()
    }

    /// The values of each proposed row, as far as a read can tell them. It is unset if none can.
    async fn proposed_values(
        &mut self,
        subject: Subject<'_>,
        table: &Table,
        insertion: &Insertion,
        filled: &[Option<usize>],
    ) -> Listed<Option<Vec<Vec<Option<Datum>>>>> {
        let columns: Vec<_> = filled.iter().map(|at| at.and_then(|at| table.columns.get(at))).collect();
        let mut query = Query::new(self.dialect, subject.params);
        query.sql(&insertion.with);
        let rows = match &insertion.rows {
            NewRows::Query { repeatable: false, .. } => return Ok(None),
            NewRows::Query { query: source, .. } => {
                let names: Vec<_> = (0..columns.len()).map(|number| format!("sandal_{number}")).collect();
                let output = |(name, column): (&String, &Option<&sandal_core::catalog::Column>)| match column {
                    Some(column) if self.dialect == Dialect::Postgres => {
                        format!("CAST({name} AS {}) AS {name}", column.type_name)
                    }
                    _ => name.clone(),
                };
                let outputs: Vec<_> = names.iter().zip(&columns).map(output).collect();
                query.push(&format!("SELECT * FROM (WITH sandal_new({}) AS (", names.join(", "))).sql(source);
                query.push(&format!("\n) SELECT {} FROM sandal_new) AS sandal_rows", outputs.join(", ")));
                let rows = self
                    .list_values(query.push(&format!(" LIMIT {}", self.max_listed().saturating_add(1).min(1 << 62))))
                    .await?;
                return Ok(Some(rows.into_iter().map(|row| row.into_iter().map(Some).collect()).collect()));
            }
            NewRows::Values(rows) => rows,
        };
        let mut proposed = Vec::new();
        for rows in rows.chunks(ROWS_AT_ONCE) {
            let mut query = query.clone();
            for (number, row) in rows.iter().enumerate() {
                query.push(&format!("{}SELECT {number}", if number > 0 { " UNION ALL " } else { "" }));
                for (at, column) in columns.iter().enumerate() {
                    match (row.get(at).and_then(Option::as_ref), column) {
                        (Some(value), Some(column)) => query.push(", ").value(value, column, &|_| "NULL".into()),
                        (None, Some(column)) => query.push(", ").push(&Datum::Null.literal(self.dialect, column)),
                        (_, None) => query.push(", NULL"),
                    };
                }
            }
            // In PostgreSQL one list of values can make several rows.
            for read in self.list_values(&query).await? {
                let mut read = read.into_iter();
                let Some(Datum::Int(number)) = read.next() else { return Ok(None) };
                let Some(row) = usize::try_from(number).ok().and_then(|number| rows.get(number)) else {
                    return Ok(None);
                };
                proposed.push(row.iter().zip(read).map(|(written, value)| written.as_ref().map(|_| value)).collect());
            }
        }
        Ok(Some(proposed))
    }

    /// A new row, in which a column that gets no value is NULL unless the engine fills it.
    fn new_row(&self, table: &Table, filled: &[Option<usize>], values: Vec<Option<Datum>>) -> Row {
        let mut given: HashMap<_, _> =
            filled.iter().zip(values).filter_map(|(at, value)| Some(((*at)?, value))).collect();
        let assigned = table.columns.iter().enumerate().map(|(position, column)| {
            let is_filled = column.default.is_some() || column.identity.is_some() || column.generated.is_some();
            let value = match given.remove(&position) {
                Some(value) => value.map(|value| Storage::of(self.dialect, column).coerce(value)),
                None if column.default.is_some() && column.generated.is_none() => constant_default(column),
                // A domain can have a default, and MySQL makes one up outside strict mode.
                None if is_filled
                    || column.base_type.is_some()
                    || (self.dialect == Dialect::Mysql && !column.nullable) =>
                {
                    None
                }
                None => Some(Datum::Null),
            };
            let asks_for_number = |value: &Datum| match self.dialect {
                Dialect::Mysql => matches!(value, Datum::Null | Datum::Int(0)),
                Dialect::Sqlite => value.is_null(),
                _ => false,
            };
            (position, value.filter(|value| column.identity.is_none() || !asks_for_number(value)))
        });
        Row::new(ChangeAction::Insert, Cause::Statement, Vec::new(), assigned.collect())
    }
}

/// Whether the engine gives a column a value that no row has yet.
fn takes_fresh_values(column: &sandal_core::catalog::Column) -> bool {
    let is_fresh =
        |default: &String| ["nextval", "uuid", "random"].iter().any(|word| default.to_lowercase().contains(word));
    column.identity.is_some() || column.default.as_ref().is_some_and(is_fresh)
}

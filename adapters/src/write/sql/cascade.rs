//! Follows foreign keys from the listed rows, one level at a time.
//!
//! A row is followed once however many paths reach it, so the work grows with the rows and keys. Each level first asks
//! in one query which keys have rows at all, so a table that is left alone costs no round trip of its own.

use std::collections::{BTreeMap, HashMap, HashSet};

use sandal_core::Dialect;
use sandal_core::catalog::{ForeignKey, OnChange, Table};

use super::SqlWriter;
use super::coerce::constant_default;
use super::datum::{Datum, Identity, identity};
use super::query::{Query, among};
use super::reader::{Found, KEYS_AT_ONCE, Listed};
use super::target::acts;
use super::trace::{Row, Touched, columns_at, from, known, positions};
use crate::change::{Cause, ChangeAction, RowMap};
use crate::{Error, ErrorCode, Result};

/// The rows that refer, through one key, to some rows that go or whose key changes.
pub(super) struct Referrers<'a> {
    pub key: &'a ForeignKey,
    pub child: &'a Table,
    /// The parents are deleted.
    is_delete: bool,
    pub rule: OnChange,
    /// All that follows the select list of a read of them, as `sandal_row`.
    source: String,
    /// The select list of the parent's key.
    parent_key: String,
    /// Each parent's new key, as far as it is known, by the identity of its old one.
    new_keys: HashMap<Identity, Vec<Option<Datum>>>,
}

/// Rows whose change has yet to be followed, by the positions of their table and then their own.
type Unfollowed = BTreeMap<usize, Vec<usize>>;

impl<'a> SqlWriter<'a> {
    pub(super) async fn follow_keys(&mut self) -> Listed<()> {
        let (mut unfollowed, mut checked) = (self.all_rows(), HashSet::new());
        while !unfollowed.is_empty() {
            let mut level = Vec::new();
            for referrers in self.referrers(&std::mem::take(&mut unfollowed), acts)? {
                if checked.insert(&referrers.child.name) {
                    self.check_visible(referrers.child).await?;
                }
                level.extend(can_read(&referrers).then_some(referrers));
            }
            for (referrers, rows) in self.read_referrers(level).await? {
                let table = self.touch(referrers.child, true, &[]);
                let changed = self.apply_rule(table, &referrers, rows)?;
                unfollowed.entry(table).or_default().extend(changed);
            }
            unfollowed.retain(|_, rows| !rows.is_empty());
        }
        self.check_hidden_keys()?;
        self.allow_for_new_rows();
        let comes_back = |touched: &Touched<'_>| {
            touched.own_actions.contains(&ChangeAction::Insert)
                && touched.rows.iter().any(|row| row.cause == Cause::ForeignKey)
        };
        // MySQL 9.6 changes other rows than its keys say when the cascade of a REPLACE comes back to its table.
        if self.dialect == Dialect::Mysql
            && self.session.abilities().measures_cascades
            && (self.trace.reaches_replaced || self.trace.tables.iter().any(comes_back))
        {
            self.cascades_are_unknown("its foreign keys lead back to the table that it replaces rows of")?;
        }
        Ok(())
    }

    /// In `REPLACE INTO t (id, parent) VALUES (9, 1), (1, NULL)`, the second row's cascade reaches the first, which no
    /// read can find beforehand. From there it may reach any other new row.
    fn allow_for_new_rows(&mut self) {
        let is_new = |row: &&Row| row.action == ChangeAction::Insert || row.is_replaced;
        let goes = |row: &&Row| row.action == ChangeAction::Delete || row.is_replaced;
        let is_reached = |child: &Touched<'_>, key: &ForeignKey| {
            let parent = self.trace.find(&key.parent)?;
            let (columns, referenced) =
                (positions(child.table, &key.columns)?, positions(parent.table, &key.references)?);
            let going: HashSet<_> =
                parent.rows.iter().filter(goes).map(|row| identity(&row.old_values(&referenced))).collect();
            let mut parents = child.rows.iter().filter(is_new).filter_map(|row| known(row, &columns));
            parents.any(|values| going.contains(&identity(&values))).then_some(key.on_delete)
        };
        let rules_of = |child: &Touched<'_>| {
            let has_new_rows = child.rows.iter().any(|row| is_new(&row));
            let acting = child.table.foreign_keys.iter().filter(|key| has_new_rows && acts(key.on_delete));
            acting.filter_map(|key| is_reached(child, key)).collect::<Vec<_>>()
        };
        let rules: Vec<_> = self.trace.tables.iter().map(rules_of).collect();
        for (touched, rules) in self.trace.tables.iter_mut().zip(rules) {
            touched.repeats += (rules.len() * touched.rows.iter().filter(is_new).count()) as u64;
            touched.updates_deleted |= rules.iter().any(|rule| *rule != OnChange::Cascade);
        }
    }

    pub(super) fn all_rows(&self) -> Unfollowed {
        self.trace.tables.iter().enumerate().map(|(at, touched)| (at, (0..touched.rows.len()).collect())).collect()
    }

    /// A read for each key whose rule is `wanted`, and that points at something that these rows lose.
    pub(super) fn referrers(&self, rows: &Unfollowed, wanted: fn(OnChange) -> bool) -> Result<Vec<Referrers<'a>>> {
        let mut all = Vec::new();
        for (table, rows) in rows {
            let touched = self.touched(*table)?;
            let rows: Vec<_> = rows.iter().filter_map(|row| touched.rows.get(*row)).collect();
            for key in self.survey.keys_to(touched.table) {
                let Some(columns) = positions(touched.table, &key.references) else { continue };
                for (is_delete, rule) in [(true, key.on_delete), (false, key.on_update)] {
                    let is_lost = |row: &&&Row| match row.action {
                        ChangeAction::Insert => false,
                        // What is replaced comes back, so only a key that acts takes notice.
                        ChangeAction::Update if row.is_replaced => is_delete && acts(rule),
                        ChangeAction::Update => !is_delete && row.may_change(&columns),
                        ChangeAction::Delete => is_delete,
                    };
                    let lost: Vec<_> = if wanted(rule) { rows.iter().filter(is_lost).collect() } else { Vec::new() };
                    for lost in lost.chunks(KEYS_AT_ONCE) {
                        let child =
                            self.survey.get(&key.child).ok_or_else(|| unknown_child(self.lens.label(&key.child)))?;
                        let (source, parent_key) = self.join(touched, child, key, &columns, lost);
                        let new_key = |row: &&&Row| {
                            (
                                identity(&row.old_values(&columns)),
                                columns.iter().map(|at| row.expected(*at).cloned()).collect(),
                            )
                        };
                        let new_keys = if is_delete { HashMap::new() } else { lost.iter().map(new_key).collect() };
                        all.push(Referrers { key, child, is_delete, rule, source, parent_key, new_keys });
                    }
                }
            }
        }
        Ok(all)
    }

    /// The children are found through their parents, whose collation and type a foreign key compares by.
    fn join(
        &self,
        parent: &Touched<'_>,
        child: &Table,
        key: &ForeignKey,
        columns: &[usize],
        rows: &[&&Row],
    ) -> (String, String) {
        let dialect = self.dialect;
        let parent_key = key.references.iter().map(|name| format!("sandal_parent.{}", dialect.quote(name)));
        let equal = parent_key
            .clone()
            .zip(&key.columns)
            .map(|(parent, name)| format!("{parent} = sandal_row.{}", dialect.quote(name)));
        let lists = rows.iter().map(|row| row.old_values(columns)).filter(|values| !values.iter().any(Datum::is_null));
        let source = format!(
            " FROM {} AS sandal_parent JOIN {} AS sandal_row ON {} WHERE {}",
            from(dialect, parent.table, true),
            from(dialect, child, true),
            equal.collect::<Vec<_>>().join(" AND "),
            among(dialect, "sandal_parent", &columns_at(parent.table, columns), &lists.collect::<Vec<_>>()),
        );
        (source, parent_key.collect::<Vec<_>>().join(", "))
    }

    /// Those of some reads that find any rows.
    pub(super) async fn with_rows(&mut self, all: Vec<Referrers<'a>>) -> Result<Vec<Referrers<'a>>> {
        let reads: Vec<_> = all.iter().map(|referrers| format!("SELECT 1{}", referrers.source)).collect();
        let found = self.probe(&reads).await?;
        Ok(all.into_iter().zip(found).filter_map(|(referrers, is_found)| is_found.then_some(referrers)).collect())
    }

    /// The rows of each read, followed by their parent's key.
    pub(super) async fn read_referrers(&mut self, all: Vec<Referrers<'a>>) -> Listed<Vec<(Referrers<'a>, Vec<Found>)>> {
        let mut read = Vec::new();
        for referrers in if all.len() > 2 { self.with_rows(all).await? } else { all } {
            let table = self.touch(referrers.child, true, &[]);
            let outputs = self.outputs(self.touched(table)?, "sandal_row");
            let mut query = Query::new(self.dialect, &[]);
            query.push(&format!("SELECT {outputs}, {}", referrers.parent_key)).push(&referrers.source);
            query.push(&format!(" LIMIT {}", self.max_listed().saturating_add(1).min(1 << 62)));
            let shape = self.touched(table)?.shape.clone();
            let rows = self.list(&query, &shape, Some("sandal_row")).await?;
            read.push((referrers, rows));
        }
        Ok(read)
    }

    /// Puts what a key does to some rows in the trace, and gives the positions of those for which that is news.
    fn apply_rule(&mut self, table: usize, referrers: &Referrers<'_>, rows: Vec<Found>) -> Listed<Vec<usize>> {
        if rows.iter().any(|row| !row.is_own) {
            return Err(self.not_own(&referrers.child.name).into());
        }
        let touched = self.touched_mut(table)?;
        let columns = positions(touched.table, &referrers.key.columns).unwrap_or_default();
        let (deletes, follows) = match referrers.rule {
            OnChange::Cascade => (referrers.is_delete, !referrers.is_delete),
            _ => (false, false),
        };
        let (before, mut seen, mut changed) = (touched.rows.len(), RowMap::default(), Vec::new());
        let (mut reaches_replaced, mut redeleted) = (false, 0);
        for Found { values, rest, .. } in rows {
            let identity_of_row = touched.identify(&values, &mut seen);
            let listed = touched.positions.get(&identity_of_row).copied();
            let new_row = || Row::new(ChangeAction::Update, Cause::ForeignKey, values, Vec::new());
            let position = listed.unwrap_or_else(|| touched.add(identity_of_row, new_row()));
            let Some(row) = touched.rows.get_mut(position) else { continue };
            let (was_deleted, assigned_before) = (row.action == ChangeAction::Delete, row.assigned.clone());
            touched.repeats += u64::from(listed.is_some() && !(deletes && was_deleted));
            touched.updates_deleted |= listed.is_some() && deletes != was_deleted;
            // The row that takes a replaced one's place is not there yet.
            if was_deleted || row.is_replaced {
                reaches_replaced |= row.is_replaced;
                redeleted += u64::from(deletes && was_deleted && row.cause == Cause::Statement);
                continue;
            }
            if deletes {
                (row.action, row.cause, row.assigned) = (ChangeAction::Delete, Cause::ForeignKey, Vec::new());
            } else if follows {
                let new_key = referrers.new_keys.get(&identity(&rest));
                for (at, column) in columns.iter().enumerate() {
                    // What the statement assigns itself no longer refers to the old key.
                    if !row.assigns(*column) || row.follows.contains(column) {
                        row.assign(*column, new_key.and_then(|key| key.get(at)?.clone()));
                        row.follows.push(*column);
                    }
                }
            } else {
                for (at, column) in columns.iter().zip(columns_at(touched.table, &columns)) {
                    // PostgreSQL's ON DELETE SET NULL (a) spares the other columns of the key.
                    if column.nullable || columns.len() == 1 {
                        let has_default = referrers.rule == OnChange::SetDefault && column.default.is_some();
                        row.assign(*at, if has_default { constant_default(column) } else { Some(Datum::Null) });
                    }
                }
            }
            row.assigned.sort_by_key(|(column, _)| *column);
            let is_news = deletes || row.assigned.iter().any(|assigned| !assigned_before.contains(assigned));
            changed.extend(is_news.then_some(position));
        }
        let added = touched.rows.len() - before;
        self.trace.reaches_replaced |= reaches_replaced;
        self.trace.redeleted += redeleted;
        self.hold(added).map(|()| changed)
    }

    /// A cascade reaches rows whether or not the login may see them.
    pub(super) async fn check_visible(&mut self, child: &Table) -> Result<()> {
        let label = self.lens.label(&child.name);
        if is_unreadable(child) {
            let unknown =
                self.cascades_are_unknown(&format!("foreign keys reach `{label}`, which this login cannot read"));
            return unknown.map_err(|error| {
                error.with_hint(
                    "have the operator give that table a tenant rule, and grant what `sandal-db role` then prints",
                )
            });
        }
        // Under a tenant the hidden rows are another's, so a write that reaches one is rolled back.
        if child.has_row_security && !self.has_tenant() && self.session.hides_rows(&child.name).await? {
            return self.cascades_are_unknown(&format!(
                "row-level security may hide rows of `{label}` that foreign keys reach"
            ));
        }
        Ok(())
    }

    pub(super) fn cascades_are_unknown(&mut self, reason: &str) -> Result<()> {
        if self.has_tenant() {
            return Err(Error::new(
                ErrorCode::Blocked,
                format!("blocked: it may reach another tenant's rows, since {reason}"),
            )
            .with_hint("write a plain insert, update or delete, of fewer rows if there are many"));
        }
        self.trace.cascades_are_unknown = true;
        self.trace.set.add_gap(reason, self.session.abilities().measures_cascades);
        Ok(())
    }

    /// MySQL shows a login only the keys of tables on which it has a grant.
    fn check_hidden_keys(&mut self) -> Result<()> {
        let loses_keys = |touched: &Touched<'_>| {
            let indexed = touched.table.indexes.iter().flat_map(|index| &index.keys).chain(&touched.table.primary_key);
            let indexed: Vec<_> = indexed.filter_map(|name| super::trace::position(touched.table, name)).collect();
            let loses = |row: &Row| match row.action {
                ChangeAction::Insert => false,
                ChangeAction::Update => row.is_replaced || row.may_change(&indexed),
                ChangeAction::Delete => !indexed.is_empty(),
            };
            touched.table.has_unlisted_keys && touched.rows.iter().any(loses)
        };
        if self.trace.tables.iter().any(loses_keys) { self.keys_are_hidden() } else { Ok(()) }
    }

    pub(super) fn keys_are_hidden(&mut self) -> Result<()> {
        self.trace.keys_are_hidden = true;
        if self.session.abilities().measures_cascades {
            return Ok(());
        }
        self.cascades_are_unknown("this login cannot see every foreign key; grant it REFERENCES on the database")
    }
}

fn is_unreadable(table: &Table) -> bool {
    let is_closed = |name: &String| table.column(name).is_none_or(|column| column.is_unreadable);
    table.is_ungranted || table.foreign_keys.iter().flat_map(|key| &key.columns).any(is_closed)
}

pub(super) fn can_read(referrers: &Referrers<'_>) -> bool {
    !is_unreadable(referrers.child)
}

fn unknown_child(label: String) -> Error {
    Error::new(ErrorCode::Database, format!("a foreign key leads to `{label}`, which the catalog does not show"))
}

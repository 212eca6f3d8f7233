//! Finds, from the listed rows, the failures that are certain, and the rows that are another tenant's.

use std::collections::HashSet;

use sandal_core::catalog::{ForeignKey, Table};
use sandal_core::{Dialect, Ownership, Rows};

use super::SqlWriter;
use super::cascade::{Referrers, can_read};
use super::coerce::misfit;
use super::datum::{Datum, Identity, data, identity};
use super::predict::Subject;
use super::query::among;
use super::reader::{KEYS_AT_ONCE, Listed};
use super::target::acts;
use super::trace::{Row, columns_at, from, known, positions};
use crate::change::{Cause, ChangeAction, RowMap};
use crate::rows::Caps;
use crate::{Error, ErrorCode, Result};

/// A foreign key that some row would break.
pub(super) struct Broken<'a> {
    pub key: &'a ForeignKey,
    /// Its values are not known, so it only may.
    pub is_unknown: bool,
}

impl<'a> SqlWriter<'a> {
    pub(super) async fn check_certain_failures(&mut self, subject: Subject<'_>) -> Listed<()> {
        let label = |writer: &Self, table| writer.lens.label(table);
        for write in &subject.plan.writes {
            let Some(target) = self.target(write).filter(|target| !target.named.has_unlisted_columns) else { continue };
            if let Some(name) =
                write.columns.iter().find(|name| target.named.column(name).is_none() && self.dialect != Dialect::Sqlite)
            {
                let message = format!("there is no column `{name}` in `{}`", label(self, &target.named.name));
                self.trace.set.refusal =
                    Some(Error::new(ErrorCode::Database, message).with_sqlstate(self.violation("42703", "")));
            }
        }
        if subject.plan.writes.iter().any(|write| write.ignores_errors) {
            return Ok(());
        }
        if let Some((message, state)) = self.bad_value() {
            self.refuse(
                Error::new(ErrorCode::Database, message).with_sqlstate(self.violation(state, "SQLITE_CONSTRAINT")),
            );
        }
        let violation = self.violation("23503", "SQLITE_CONSTRAINT");
        if let Some(key) = self.left_referring(|rule| !acts(rule)).await? {
            let (parent, child) = (label(self, &key.parent), label(self, &key.child));
            let error = Error::new(
                ErrorCode::Database,
                format!("a foreign key would refuse it: rows of `{child}` still refer to these rows of `{parent}`"),
            );
            self.refuse(
                error
                    .with_sqlstate(violation)
                    .with_hint("delete or change those first, as an earlier step of the same write"),
            );
        }
        if let Some(Broken { key, is_unknown: false }) = self.without_parent(false).await? {
            let (parent, child) = (label(self, &key.parent), label(self, &key.child));
            let message =
                format!("a foreign key would refuse it: a row of `{child}` would refer to no row of `{parent}`");
            self.refuse(Error::new(ErrorCode::Database, message).with_sqlstate(violation));
        }
        Ok(())
    }

    /// Takes note of a failure. It is certain unless a trigger, or another part of the statement, could mend it.
    pub(super) fn refuse(&mut self, error: Error) {
        let triggers =
            |table: &Table| self.survey.kin(table).any(|kin| !kin.triggers.is_empty() || kin.has_unlisted_triggers);
        let tables =
            || self.trace.tables.iter().filter(|touched| !touched.rows.is_empty() || !touched.own_actions.is_empty());
        let is_partly_known =
            self.trace.own_is_unknown || self.trace.cascades_are_unknown || !self.trace.set.changes.is_empty();
        let may_be_mended = is_partly_known || tables().any(|touched| triggers(touched.table));
        let (set, note) =
            (&mut self.trace.set, format!("it fails unless a trigger or another of its parts mends this: {error}"));
        if !may_be_mended {
            set.refusal.get_or_insert(error);
        } else if !set.notes.contains(&note) {
            set.notes.push(note);
        }
    }

    /// The code that this engine gives a failure, from PostgreSQL's and SQLite's.
    pub(super) fn violation(&self, postgres: &'static str, sqlite: &'static str) -> &'static str {
        match self.dialect {
            Dialect::Sqlite => sqlite,
            Dialect::Mysql if postgres.starts_with("23") => "23000",
            Dialect::Mysql if postgres == "42703" => "42S22",
            _ => postgres,
        }
    }

    /// What is wrong with a new value, without quoting it, and the SQLSTATE for that.
    fn bad_value(&self) -> Option<(String, &'static str)> {
        self.trace.tables.iter().find_map(|touched| {
            let mut values = touched.rows.iter().flat_map(|row| &row.assigned);
            values.find_map(|(position, value)| {
                let (column, value) = (touched.table.columns.get(*position)?, value.as_ref()?);
                // MySQL can turn a NULL into the present time, and SQLite lets a primary key be NULL.
                let takes_null = column.nullable
                    || column.generated.is_some()
                    || match self.dialect {
                        Dialect::Mysql => column.type_name.starts_with("timestamp"),
                        Dialect::Sqlite => touched.table.primary_key.contains(&column.name) || column.default.is_some(),
                        _ => false,
                    };
                let (problem, state) = match misfit(self.dialect, column, value) {
                    Some(problem) => (problem, "22000"),
                    None if value.is_null() && !takes_null => ("would be NULL, which it may not be", "23502"),
                    None => return None,
                };
                let name =
                    if self.lens.is_shown(touched.name(), &column.name) { &column.name } else { "a closed column" };
                Some((format!("a value for `{name}` of `{}` {problem}", self.lens.label(touched.name())), state))
            })
        })
    }

    /// A key, among those whose rule is `wanted`, through which a row that the write leaves alone refers to one that
    /// goes or changes.
    pub(super) async fn left_referring(
        &mut self,
        wanted: fn(sandal_core::catalog::OnChange) -> bool,
    ) -> Listed<Option<&'a ForeignKey>> {
        let mut all = self.referrers(&self.all_rows(), wanted)?;
        all.retain(|referrers| can_read(referrers) && !self.is_taken_over(referrers));
        let is_listed = |writer: &Self, child: &Table| {
            writer.trace.find(&child.name).is_some_and(|touched| !touched.rows.is_empty())
        };
        let found = self.with_rows(all).await?;
        if let Some(referrers) = found.iter().find(|referrers| !is_listed(self, referrers.child)) {
            return Ok(Some(referrers.key));
        }
        for (referrers, rows) in self.read_referrers(found).await? {
            let table = self.touch(referrers.child, true, &[]);
            let (touched, mut seen) = (self.touched_mut(table)?, RowMap::default());
            let columns = positions(touched.table, &referrers.key.columns).unwrap_or_default();
            for found in rows {
                let identity = touched.identify(&found.values, &mut seen);
                let row = touched.positions.get(&identity).and_then(|position| touched.rows.get(*position));
                if !row
                    .is_some_and(|row| row.action == ChangeAction::Delete || columns.iter().any(|at| row.assigns(*at)))
                {
                    return Ok(Some(referrers.key));
                }
            }
        }
        Ok(None)
    }

    /// Whether another row of the parent may take a key that one gives up, which satisfies a key that only refuses.
    fn is_taken_over(&self, referrers: &Referrers<'_>) -> bool {
        let Some(parent) = self.trace.find(&referrers.key.parent) else { return false };
        let columns = positions(parent.table, &referrers.key.references).unwrap_or_default();
        let changed =
            || parent.rows.iter().filter(|row| row.action == ChangeAction::Delete || row.may_change(&columns));
        let given_up: HashSet<_> = changed().map(|row| identity(&row.old_values(&columns))).collect();
        let takes = |row: &Row| {
            row.new_values(&columns)
                .map_or(row.action == ChangeAction::Update, |new| given_up.contains(&identity(&new)))
        };
        !acts(referrers.rule) && changed().filter(|row| row.action != ChangeAction::Delete).any(takes)
    }

    /// A key through which a new or changed row refers to no row, or to none of this tenant's. Once the write
    /// `has_run`, only the second matters, since the server has checked the first.
    pub(super) async fn without_parent(&mut self, has_run: bool) -> Result<Option<Broken<'a>>> {
        let (mut checks, mut unknown) = (Vec::new(), None);
        for touched in &self.trace.tables {
            for key in &touched.table.foreign_keys {
                let is_filtered = self.lens.guard.ownership(&key.parent) == Some(Ownership::Filtered);
                let (Some(parent), Some(columns)) =
                    (self.survey.get(&key.parent), positions(touched.table, &key.columns))
                else {
                    continue;
                };
                let is_visible = !parent.is_ungranted && !parent.has_row_security;
                if !is_filtered && (has_run || !is_visible) {
                    continue;
                }
                let is_written = |row: &&Row| match row.action {
                    ChangeAction::Delete => false,
                    ChangeAction::Insert => true,
                    ChangeAction::Update => row.cause == Cause::Statement && row.may_change(&columns),
                };
                let mut seen = if has_run { Some(HashSet::new()) } else { self.new_keys(key) };
                let mut lists = Vec::new();
                for row in touched.rows.iter().filter(is_written) {
                    match (row.new_values(&columns), known(row, &columns), &mut seen) {
                        (None, ..) | (_, _, None) => unknown = Some(Broken { key, is_unknown: true }),
                        (_, Some(values), Some(seen)) => lists.extend(seen.insert(identity(&values)).then_some(values)),
                        _ => {}
                    }
                }
                checks.push((key, &**parent, columns_at(touched.table, &columns), lists, is_filtered));
            }
        }
        for (key, parent, columns, lists, is_filtered) in checks {
            // The values are of the child's types, and are looked for under the parent's names.
            let renamed = |(column, name): (&&sandal_core::catalog::Column, &String)| sandal_core::catalog::Column {
                name: name.clone(),
                ..(*column).clone()
            };
            let columns: Vec<_> = columns.iter().zip(&key.references).map(renamed).collect();
            let (dialect, columns) = (self.dialect, Vec::from_iter(&columns));
            let outputs: Vec<_> =
                key.references.iter().map(|name| format!("sandal_row.{}", dialect.quote(name))).collect();
            let is_own = if is_filtered { self.is_own(&parent.name, "sandal_row") } else { "1 = 1".into() };
            let read = |lists: &[Vec<Datum>]| {
                let is_named = among(dialect, "sandal_row", &columns, lists);
                format!(
                    "SELECT {} FROM {} AS sandal_row WHERE {is_named} AND ({is_own})",
                    outputs.join(", "),
                    from(dialect, parent, true)
                )
            };
            for lists in lists.chunks(KEYS_AT_ONCE) {
                let found = self.session.read(&read(lists), &[], Caps::NONE).await?;
                let found: HashSet<_> = found.iter().map(|row| identity(&data(row))).collect();
                // A value that came back in another form, as under a collation that ignores case, is asked for alone.
                let doubtful: Vec<_> = lists
                    .iter()
                    .filter(|values| !found.contains(&identity(*values)))
                    .map(|values| read(std::slice::from_ref(values)))
                    .collect();
                for reads in doubtful.chunks(100) {
                    if self.probe(reads).await?.contains(&false) {
                        return Ok(Some(Broken { key, is_unknown: false }));
                    }
                }
            }
        }
        Ok(unknown)
    }

    /// The keys that the write itself gives to rows of a key's parent. It is unset if some are not known.
    fn new_keys(&self, key: &ForeignKey) -> Option<HashSet<Identity>> {
        let Some(parent) = self.trace.find(&key.parent) else { return Some(HashSet::new()) };
        let columns = positions(parent.table, &key.references)?;
        let rows = parent.rows.iter().filter(|row| row.action != ChangeAction::Delete);
        rows.map(|row| Some(identity(&row.new_values(&columns)?))).collect()
    }

    /// Looks whether a write above the threshold selects every row of a table, which calls for a phrase.
    pub(super) async fn check_share(&mut self, subject: Subject<'_>) -> Result<()> {
        let listed: usize = self.trace.tables.iter().map(|touched| touched.rows.len()).sum();
        if listed as u64 + self.trace.set.rows(|_| true) <= self.lens.guard.policy().threshold
            || subject.verdict.phrase.is_some()
        {
            return Ok(());
        }
        for write in subject.plan.writes.iter().filter(|write| matches!(write.rows, Rows::Selected(_))) {
            let Some(target) = self.target(write) else { continue };
            let is_own = |cause, action| cause == Cause::Statement && action != ChangeAction::Insert;
            let listed = self.trace.find(&target.table.name).into_iter().flat_map(|touched| &touched.rows);
            let counted = self.trace.set.rows(|change| {
                is_own(change.cause, change.action) && change.table.as_ref() == Some(&target.table.name)
            });
            let rows = listed.filter(|row| is_own(row.cause, row.action)).count() as u64 + counted;
            let (table, is_own) = (
                from(self.dialect, target.named, write.only),
                match self.lens.guard.ownership(&target.named.name) {
                    Some(Ownership::Filtered) => self.is_own(&target.named.name, "sandal_row"),
                    _ => "1 = 1".into(),
                },
            );
            let all = format!(
                "SELECT count(*) FROM (SELECT 1 FROM {table} AS sandal_row WHERE {is_own} LIMIT {}) AS sandal_rows",
                rows + 1
            );
            self.trace.set.selects_every_row |= rows > 0 && self.count_text(&all).await? <= rows;
        }
        Ok(())
    }
}

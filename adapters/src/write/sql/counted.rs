//! Counts the rows that are not listed, as when there are too many, and those that foreign keys reach from them.
//!
//! Each way in which a table changes becomes one common table expression that selects its rows from those before it.
//! A key that points at its own table makes that expression recursive.

use sandal_core::catalog::{ForeignKey, OnChange, Table};
use sandal_core::{Action, Dialect, Insertion, NewRows, Rows, Selection, Write};

use super::SqlWriter;
use super::predict::{Subject, actions, fails_the_write, rolls_back};
use super::query::Query;
use super::target::{Target, acts};
use super::trace::from;
use crate::change::{Cause, ChangeAction, TableChange};
use crate::write::survey::may_change;
use crate::{Error, ErrorCode, Result};

/// MySQL and SQLite work an expression out again for each path that leads to it.
const MAX_PATHS: usize = 100;

/// The rows of one table that are deleted, or of which some columns change.
struct Node<'a> {
    table: &'a Table,
    /// It is unset for a delete.
    assigned: Option<Vec<String>>,
    /// The keys that lead here, each with the position of its parent's node.
    sources: Vec<(usize, &'a ForeignKey)>,
}

impl<'a> SqlWriter<'a> {
    pub(super) async fn count_write(&mut self, subject: Subject<'_>, write: &Write) -> Result<()> {
        let target = self.target(write);
        let rows = match &write.rows {
            Rows::Listed(rows) => *rows,
            Rows::Inserted(insertion) => self.count_insertion(subject, insertion).await?,
            // An earlier step makes the table, so it has only the rows that earlier steps write.
            Rows::Selected(_) if target.is_none() && subject.operation.follows_ddl && self.is_preview() => 0,
            Rows::Selected(selection) => self.count_selection(subject, selection).await?,
            Rows::Produced(count) => {
                let mut query = Query::new(self.dialect, &[]);
                query.params = count.params.iter().filter_map(|at| subject.params.get(*at).cloned()).collect();
                self.count(query.push(&count.query)).await?
            }
            Rows::Matched(_) | Rows::Unknown => {
                return self.own_is_unknown(subject, write, "no read can tell which rows it changes");
            }
        };
        // Any row that an upsert proposes may overwrite one.
        let action = actions(write).last().copied().unwrap_or(ChangeAction::Update);
        let name = target.as_ref().map_or(&write.table, |target| &target.table.name);
        let set = &mut self.trace.set;
        set.changes.push(TableChange::new(self.lens, name, action, Cause::Statement, rows));
        set.affected = set.affected.map(|affected| affected + rows);
        let Some(target) = target else { return Ok(()) };
        set.cannot_undo(match target.named.is_view() {
            true => "it writes to a view, and the rows behind that are not known",
            false => "no read can tell its rows by key",
        });
        let is_capped = matches!(write.rows, Rows::Inserted(Insertion { rows: NewRows::Values(_), .. }))
            || subject.verdict.capped_query(0).is_some();
        if self.dialect == Dialect::Mysql
            && !rolls_back(target.table)
            && (!is_capped || write.action == Action::Replace)
        {
            set.add_gap("this engine cannot hold it to one", false);
        }
        self.check_unlisted_tenant(write, &target)?;
        match &write.rows {
            _ if rows == 0 || !self.has_cascades(write, &target) => Ok(()),
            Rows::Selected(selection)
                if selection.repeatable && selection.tail.is_empty() && !target.named.is_view() =>
            {
                let assigned = (write.action == Action::Update).then(|| target.assigned(write));
                let outputs = self.referenced_outputs(target.table, &selection.qualifier);
                let mut root = Query::new(self.dialect, subject.params);
                root.sql(&selection.with).push("SELECT ").push(&outputs).rows_of(selection);
                self.count_cascades(target.table, assigned, &root).await
            }
            _ => self.cascades_are_unknown("foreign keys cascade from rows that no read can select"),
        }
    }

    pub(super) async fn count_selection(&mut self, subject: Subject<'_>, selection: &Selection) -> Result<u64> {
        let mut query = Query::new(self.dialect, subject.params);
        query.sql(&selection.with).push("SELECT count(*) FROM (SELECT 1").rows_of(selection).push(") AS sandal_rows");
        self.count(&query).await
    }

    pub(super) async fn count_insertion(&mut self, subject: Subject<'_>, insertion: &Insertion) -> Result<u64> {
        let source = match &insertion.rows {
            NewRows::Values(rows) => return Ok(rows.len() as u64),
            NewRows::Query { query, .. } => query,
        };
        let mut query = Query::new(self.dialect, subject.params);
        query.sql(&insertion.with).push("SELECT count(*) FROM (").sql(source).push("\n) AS sandal_rows");
        self.count(&query).await
    }

    /// Leaves a write's own rows to be measured.
    pub(super) fn own_is_unknown(&mut self, subject: Subject<'_>, write: &Write, reason: &str) -> Result<()> {
        let abilities = self.session.abilities();
        let is_reported = subject.plan.writes.len() == 1 || abilities.measures_triggers;
        (self.trace.own_is_unknown, self.trace.set.affected) = (true, None);
        self.trace.set.add_gap(reason, is_reported);
        let Some(target) = self.target(write) else { return Ok(()) };
        self.check_unlisted_tenant(write, &target)?;
        if self.has_cascades(write, &target) { self.cascades_are_unknown(reason) } else { Ok(()) }
    }

    /// Whether foreign keys may change other rows. Those behind a view that hides its table are not known.
    pub(super) fn has_cascades(&self, write: &Write, target: &Target<'_>) -> bool {
        let (table, assigned) = (target.table, target.assigned(write));
        let is_hidden = table.is_view() && table.triggers.is_empty();
        let is_reached = |key: &ForeignKey| match write.action {
            Action::Insert => false,
            Action::Delete | Action::Replace => acts(key.on_delete),
            Action::Update | Action::Upsert => acts(key.on_update) && may_change(table, &assigned, &key.references),
        };
        let may_be_reached = write.action != Action::Insert && (is_hidden || table.has_unlisted_keys);
        may_be_reached || self.survey.keys_to(table).into_iter().any(is_reached)
    }

    /// Whose rows a write refers to, or overwrites, can be checked only where they are listed.
    fn check_unlisted_tenant(&self, write: &Write, target: &Target<'_>) -> Result<()> {
        let refers = |key: &ForeignKey| {
            let is_written =
                write.action != Action::Update || may_change(target.table, &target.assigned(write), &key.columns);
            is_written && self.lens.guard.ownership(&key.parent) == Some(sandal_core::Ownership::Filtered)
        };
        let needs_rows = match write.action {
            Action::Delete => false,
            Action::Upsert | Action::Replace => true,
            Action::Insert | Action::Update => target.table.is_view() || target.table.foreign_keys.iter().any(refers),
        };
        if self.has_tenant() && needs_rows {
            let message = "blocked: its rows cannot be listed, so they may refer to another tenant's or overwrite them";
            return Err(Error::new(ErrorCode::Blocked, message)
                .with_hint("write a plain insert or update, of fewer rows if there are many"));
        }
        Ok(())
    }

    /// The select list of the columns that keys point at, and of the table's own key.
    pub(super) fn referenced_outputs(&self, table: &Table, qualifier: &str) -> String {
        let keys = self.survey.keys_to(table);
        let mut names: Vec<_> = keys
            .iter()
            .flat_map(|key| &key.references)
            .chain(&table.primary_key)
            .filter_map(|name| table.column(name))
            .map(|column| &column.name)
            .collect();
        names.sort_unstable();
        names.dedup();
        let outputs: Vec<_> = names.iter().map(|name| format!("{qualifier}.{}", self.dialect.quote(name))).collect();
        if outputs.is_empty() { "1".into() } else { outputs.join(", ") }
    }

    /// Counts what foreign keys do when the rows of `root` are deleted, or have these columns `assigned`.
    pub(super) async fn count_cascades(
        &mut self,
        table: &'a Table,
        assigned: Option<Vec<String>>,
        root: &Query<'_>,
    ) -> Result<()> {
        let (nodes, order) = self.graph(Node { table, assigned, sources: Vec::new() });
        if nodes.iter().any(|node| node.table.has_unlisted_keys) {
            self.keys_are_hidden()?;
        }
        let Some(order) = order else {
            return self
                .cascades_are_unknown("its foreign keys form a cycle or too many paths to count so many rows through");
        };
        let mut start = Query::new(self.dialect, &[]);
        start.push("WITH RECURSIVE sandal_0 AS (SELECT * FROM (").embed(root).push(") AS sandal_rows)");
        for (number, node) in order.into_iter().filter_map(|number| Some((number, nodes.get(number)?))).skip(1) {
            self.check_visible(node.table).await?;
            let (source, outputs) = (from(self.dialect, node.table, true), self.referenced_outputs(node.table, "c"));
            let (own, others): (Vec<_>, Vec<_>) =
                node.sources.iter().copied().partition(|(parent, _)| *parent == number);
            start.push(&format!(
                ", sandal_{number} AS (SELECT {outputs} FROM {source} AS c WHERE {}",
                self.refers(&others)
            ));
            if !own.is_empty() {
                let steps: Vec<_> = own.iter().map(|(_, key)| self.equal(&key.references, &key.columns)).collect();
                start.push(&format!(
                    " UNION SELECT {outputs} FROM {source} AS c JOIN sandal_{number} AS p ON {}",
                    steps.join(" OR ")
                ));
            }
            start.push(")");
            let mut query = start.clone();
            let foreign = format!("CASE WHEN {} THEN NULL ELSE 1 END", self.is_own(&node.table.name, "c"));
            query.push(&format!(
                " SELECT count(*), count({foreign}) FROM {source} AS c WHERE ({})",
                self.refers(&node.sources)
            ));
            let root_is_deleted = nodes.first().is_some_and(|root| root.assigned.is_none());
            if node.table.name == table.name && root_is_deleted && !table.primary_key.is_empty() {
                let is_root = self.equal(&table.primary_key, &table.primary_key);
                query.push(&format!(" AND NOT EXISTS (SELECT 1 FROM sandal_0 AS p WHERE {is_root})"));
            }
            let counts = match self.session.read(&query.text, &query.params, crate::rows::Caps::NONE).await {
                Err(error) if !fails_the_write(&error) => return self.cascades_are_unknown(error.message()),
                counts => counts?,
            };
            let count = |column| counts.get(0).and_then(|row| row.count(column)).unwrap_or(0);
            if count(1) > 0 {
                return Err(self.not_own(&node.table.name));
            }
            let action = if node.assigned.is_some() { ChangeAction::Update } else { ChangeAction::Delete };
            self.trace.set.changes.push(TableChange::new(
                self.lens,
                &node.table.name,
                action,
                Cause::ForeignKey,
                count(0),
            ));
            // Each key that sets a column of a row updates it once more.
            let repeats = if node.assigned.is_some() { node.sources.len().saturating_sub(1) } else { 0 };
            let at = self.touch(node.table, true, &[]);
            self.touched_mut(at)?.repeats += count(0) * repeats as u64;
        }
        Ok(())
    }

    /// The nodes that a change leads to, and their positions with parents first, unless there is no such order.
    fn graph(&self, root: Node<'a>) -> (Vec<Node<'a>>, Option<Vec<usize>>) {
        let (mut nodes, mut parent) = (vec![root], 0);
        while let Some((table, assigned)) = nodes.get(parent).map(|node| (node.table, node.assigned.clone())) {
            for key in self.survey.keys_to(table) {
                let assigned = match (&assigned, key.on_delete) {
                    (None, OnChange::Cascade) => None,
                    (None, rule) if acts(rule) => Some(key.columns.clone()),
                    (Some(columns), _) if acts(key.on_update) && may_change(table, columns, &key.references) => {
                        Some(key.columns.clone())
                    }
                    _ => continue,
                };
                let Some(child) = self.survey.get(&key.child) else { return (nodes, None) };
                match nodes.iter_mut().skip(1).find(|node| node.table.name == child.name && node.assigned == assigned) {
                    Some(node) => node.sources.push((parent, key)),
                    None => nodes.push(Node { table: child, assigned, sources: vec![(parent, key)] }),
                }
            }
            parent += 1;
        }
        let (mut order, mut paths) = (vec![0], vec![Some(1)]);
        paths.resize(nodes.len(), None);
        while order.len() < nodes.len() {
            let ready =
                nodes.iter().enumerate().filter(|(number, _)| !order.contains(number)).find_map(|(number, node)| {
                    let others = node.sources.iter().filter(|(parent, _)| *parent != number);
                    Some((number, others.map(|(parent, _)| *paths.get(*parent)?).sum::<Option<usize>>()?))
                });
            let Some((number, ways)) = ready.filter(|(_, ways)| *ways <= MAX_PATHS) else { return (nodes, None) };
            order.push(number);
            paths.get_mut(number).into_iter().for_each(|paths| *paths = Some(ways));
        }
        (nodes, Some(order))
    }

    /// Whether the row `c` refers, through any of some keys, to a row of their parents' expressions.
    fn refers(&self, sources: &[(usize, &ForeignKey)]) -> String {
        let list = |alias: &str, names: &[String]| {
            names.iter().map(|name| format!("{alias}.{}", self.dialect.quote(name))).collect::<Vec<_>>().join(", ")
        };
        let test = |(parent, key): &(usize, &ForeignKey)| {
            format!(
                "({}) IN (SELECT {} FROM sandal_{parent} AS p)",
                list("c", &key.columns),
                list("p", &key.references)
            )
        };
        sources.iter().map(test).collect::<Vec<_>>().join(" OR ")
    }

    fn equal(&self, of_parent: &[String], of_child: &[String]) -> String {
        let equal = |(parent, child): (&String, &String)| {
            format!("p.{} = c.{}", self.dialect.quote(parent), self.dialect.quote(child))
        };
        of_parent.iter().zip(of_child).map(equal).collect::<Vec<_>>().join(" AND ")
    }
}

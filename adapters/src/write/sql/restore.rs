//! Writes the rows of an undo back, in an order that foreign and unique keys accept.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use sandal_core::Dialect;
use sandal_core::catalog::Identity;

use super::SqlWriter;
use super::datum::{Datum, identity};
use super::query::among;
use super::reader::{KEYS_AT_ONCE, Stop};
use super::target::acts;
use super::trace::{Row, Touched, columns_at, known, pick, positions};
use super::turns::turns;
use super::undo::{is_timestamp, undo_conflict, wanted};
use crate::change::ChangeAction;
use crate::engine::{Ran, quoted};
use crate::rows::Caps;
use crate::{Error, ErrorCode, Result};

/// An update tests each of its rows against every other's key.
const UPDATES_AT_ONCE: usize = 100;

/// Each turn nests the statement one level deeper in the server.
const TURNS_AT_ONCE: usize = 200;

/// About how long an insert may get on MySQL and SQLite.
const INSERT_BYTES: usize = 1 << 20;

/// One row's update: the key that it has by then, and the columns to set.
struct Update<'r> {
    row: &'r Row,
    key: Vec<Datum>,
    columns: Vec<usize>,
}

impl SqlWriter<'_> {
    pub(super) async fn restore(&mut self) -> Result<Ran> {
        let has_blank_enum = self.dialect == Dialect::Mysql && self.trace.tables.iter().any(restores_blank_enum);
        self.session.accept_stored_values(has_blank_enum).await?;
        let order = self.parents_first();
        let mut rows = self.trace.tables.iter().flat_map(|touched| &touched.rows);
        let is_held = rows.any(|row| !row.releases.is_empty());
        // Rows go first if they can. Those that others refer to wait for them, which takes a pass of its own if one
        // holds a unique value that another takes back.
        let releases_first =
            is_held && self.trace.tables.iter().any(gives_way) && self.trace.tables.iter().all(can_release);
        let deletes_last = is_held && !releases_first;
        let restored = async {
            if self.dialect == Dialect::Sqlite && self.trace.tables.iter().any(|touched| self.may_pass_keys(touched)) {
                self.session.put_off_keys(true).await?;
            }
            if releases_first {
                self.update(&order, |row, column| row.releases.contains(&column)).await?;
            }
            if !deletes_last {
                self.write_whole_rows(&order, ChangeAction::Delete).await?;
            }
            let is_left =
                |row: &Row, column| !(row.waits.contains(&column) || releases_first && row.releases.contains(&column));
            self.update(&order, is_left).await?;
            self.write_whole_rows(&order, ChangeAction::Insert).await?;
            self.update_waiting(&order).await?;
            if deletes_last { self.write_whole_rows(&order, ChangeAction::Delete).await } else { Ok(()) }
        };
        let is_violation = |state: &str| state.starts_with("23") || state == "SQLITE_CONSTRAINT";
        restored.await.map(|()| Ran::default()).map_err(|error| match error.sqlstate() {
            Some(state) if is_violation(state) => undo_conflict(&format!("the server refuses its rows now: {error}")),
            _ => error,
        })
    }

    /// The positions of the trace's tables, with each before those that refer to it, as far as cycles allow.
    fn parents_first(&self) -> Vec<usize> {
        let (mut order, mut rest) = (Vec::new(), Vec::from_iter(0..self.trace.tables.len()));
        while !rest.is_empty() {
            let is_free = |table: &usize| rest.iter().all(|other| other == table || !self.is_child_of(*table, *other));
            order.push(rest.remove(rest.iter().position(is_free).unwrap_or(0)));
        }
        order
    }

    /// Whether a key may pass from one row to another while a third refers to it all along. The engines allow that
    /// only within one statement.
    fn may_pass_keys(&self, touched: &Touched<'_>) -> bool {
        let refusing = self.survey.keys_to(touched.table).into_iter().filter(|key| !acts(key.on_update));
        let updated = || touched.rows.iter().filter(|row| row.action == ChangeAction::Update);
        refusing
            .filter_map(|key| positions(touched.table, &key.references))
            .any(|key| updated().any(|row| row.may_change(&key)))
    }

    fn is_child_of(&self, child: usize, parent: usize) -> bool {
        let (Some(child), Some(parent)) = (self.trace.tables.get(child), self.trace.tables.get(parent)) else {
            return false;
        };
        let is_parent = |name| self.survey.root(name) == self.survey.root(parent.name());
        !parent.rows.is_empty() && child.table.foreign_keys.iter().any(|key| is_parent(&key.parent))
    }

    /// Inserts or deletes rows. PostgreSQL checks keys at the end of a statement, so rows that refer to each other go in
    /// one. The other engines put their checks off.
    async fn write_whole_rows(&mut self, order: &[usize], action: ChangeAction) -> Result<()> {
        let mut tables: Vec<_> = order
            .iter()
            .copied()
            .filter(|table| self.touched(*table).is_ok_and(|touched| touched.has(action)))
            .collect();
        let has_cycle = tables
            .iter()
            .enumerate()
            .any(|(at, child)| tables.iter().skip(at).any(|parent| self.is_child_of(*child, *parent)));
        if action == ChangeAction::Delete {
            tables.reverse();
        }
        let mut statements = Vec::new();
        for table in tables {
            let touched = self.touched(table)?;
            statements.extend(if action == ChangeAction::Insert {
                self.inserts(touched)
            } else {
                self.deletes(touched)
            });
        }
        if has_cycle && self.dialect == Dialect::Postgres && statements.len() > 1 {
            let parts: Vec<_> =
                statements.iter().enumerate().map(|(at, statement)| format!("sandal_{at} AS ({statement})")).collect();
            statements = vec![format!("WITH {} SELECT", parts.join(", "))];
        }
        if has_cycle {
            self.session.put_off_keys(true).await?;
        }
        self.run_all(statements).await?;
        if has_cycle { self.session.put_off_keys(false).await } else { Ok(()) }
    }

    fn inserts(&self, touched: &Touched<'_>) -> Vec<String> {
        let mut rows = touched.rows.iter().filter(|row| row.action == ChangeAction::Insert).peekable();
        let is_stored =
            |position: &usize| touched.table.columns.get(*position).is_some_and(|column| column.generated.is_none());
        let positions: Vec<_> =
            rows.peek().into_iter().flat_map(|row| &row.assigned).map(|(at, _)| *at).filter(is_stored).collect();
        let columns = columns_at(touched.table, &positions);
        let names: Vec<_> = columns.iter().map(|column| self.dialect.quote(&column.name)).collect();
        let overrides = columns.iter().any(|column| column.identity == Some(Identity::Always));
        let start = format!(
            // A table's own ON CONFLICT REPLACE would delete a newer row.
            "INSERT {}INTO {} ({}) {}VALUES ",
            if self.dialect == Dialect::Sqlite && touched.table.replaces_on_conflict { "OR ABORT " } else { "" },
            quoted(self.dialect, touched.name()),
            names.join(", "),
            if overrides { "OVERRIDING SYSTEM VALUE " } else { "" },
        );
        let mut statements = Vec::<String>::new();
        for row in rows {
            let values =
                positions.iter().zip(&columns).map(|(at, column)| wanted(row, *at).literal(self.dialect, column));
            let values = values.collect::<Vec<_>>().join(", ");
            match statements.last_mut().filter(|last| last.len() < INSERT_BYTES || self.dialect == Dialect::Postgres) {
                Some(last) => last.push_str(&format!(", ({values})")),
                None => statements.push(format!("{start}({values})")),
            }
        }
        statements
    }

    fn deletes(&self, touched: &Touched<'_>) -> Vec<String> {
        let key = touched.key.as_deref().unwrap_or_default();
        let keys: Vec<_> = touched
            .rows
            .iter()
            .filter(|row| row.action == ChangeAction::Delete)
            .map(|row| row.old_values(key))
            .collect();
        let (name, columns) = (quoted(self.dialect, touched.name()), columns_at(touched.table, key));
        let delete =
            |keys| format!("DELETE FROM {} WHERE {}", touched.from, among(self.dialect, &name, &columns, keys));
        keys.chunks(KEYS_AT_ONCE).map(delete).collect()
    }

    /// Sets those of the columns that rows lost whose turn it is.
    async fn update(&mut self, tables: &[usize], is_due: impl Fn(&Row, usize) -> bool) -> Result<()> {
        for table in tables {
            let touched = self.touched(*table)?;
            let key = touched.key.as_deref().unwrap_or_default();
            let updates = touched.rows.iter().filter(|row| row.action == ChangeAction::Update).map(|row| {
                let now = |at: &usize| {
                    if row.follows.contains(at) {
                        wanted(row, *at)
                    } else {
                        row.before.get(*at).unwrap_or(&Datum::Null)
                    }
                    .clone()
                };
                let columns = row.assigned.iter().map(|(at, _)| *at).filter(|at| is_due(row, *at));
                Update { row, key: key.iter().map(now).collect(), columns: columns.collect() }
            });
            let statements = self.updates(touched, updates.collect());
            self.run_all(statements).await?;
        }
        Ok(())
    }

    /// Sets the columns that waited for a parent, unless they have followed its key back by themselves.
    async fn update_waiting(&mut self, tables: &[usize]) -> Result<()> {
        for table in tables {
            let touched = self.touched(*table)?;
            let key = touched.key.clone().unwrap_or_default();
            let key_now = |row: &Row| {
                let is_unchanged = |at: &usize| row.waits.contains(at) && !row.follows.contains(at);
                key.iter()
                    .map(|at| if is_unchanged(at) { row.before.get(*at) } else { row.expected(*at) }.cloned())
                    .collect::<Option<Vec<_>>>()
            };
            let keys: Vec<_> = touched.rows.iter().filter(|row| !row.waits.is_empty()).filter_map(key_now).collect();
            let found = self.look_up(*table, &key, &keys, false).await.map_err(|stop| match stop {
                Stop::Failed(error) => error,
                Stop::TooLarge | Stop::TooMany => {
                    Error::new(ErrorCode::Database, "the rows are too large to read back")
                }
            })?;
            let found: HashMap<_, _> =
                found.into_iter().map(|row| (identity(&pick(&row.values, &key)), row.values)).collect();
            let touched = self.touched(*table)?;
            let updates = touched.rows.iter().filter(|row| !row.waits.is_empty()).filter_map(|row| {
                let (key, waits) = (key_now(row)?, BTreeSet::from_iter(row.waits.iter().copied()));
                let now = found.get(&identity(&key))?;
                let is_right = |at: &usize| now.get(*at).is_some_and(|now| now.is_same(wanted(row, *at)));
                Some(Update { row, key, columns: waits.into_iter().filter(|at| !is_right(at)).collect() })
            });
            let statements = self.updates(touched, updates.collect());
            self.run_all(statements).await?;
        }
        Ok(())
    }

    fn updates(&self, touched: &Touched<'_>, mut updates: Vec<Update<'_>>) -> Vec<String> {
        let (dialect, table, key) = (self.dialect, touched.table, touched.key.as_deref().unwrap_or_default());
        let name = quoted(dialect, touched.name());
        updates.iter_mut().for_each(|update| {
            update.columns.retain(|at| table.columns.get(*at).is_some_and(|column| column.generated.is_none()))
        });
        updates.retain(|update| !update.columns.is_empty());
        let mut groups = BTreeMap::<(usize, &[usize]), Vec<&Update<'_>>>::new();
        let rows: Vec<_> = updates.iter().map(|update| update.row).collect();
        for (update, turn) in updates.iter().zip(turns(touched, &rows)) {
            groups.entry((turn, &update.columns)).or_default().push(update);
        }
        let is_row = |updates: &[&Update<'_>]| {
            among(
                dialect,
                &name,
                &columns_at(table, key),
                &updates.iter().map(|update| update.key.clone()).collect::<Vec<_>>(),
            )
        };
        let takes_turns = groups.keys().any(|(turn, _)| *turn > 0);
        let mut statements = Vec::new();
        for ((_, positions), updates) in groups {
            // MySQL's later assignments see the key that an earlier one has changed.
            let is_single =
                dialect == Dialect::Mysql && positions.len() > 1 && positions.iter().any(|at| key.contains(at));
            for updates in updates.chunks(if is_single { 1 } else { UPDATES_AT_ONCE }) {
                let assignment = |(at, column): (&usize, &sandal_core::catalog::Column)| {
                    let literals: Vec<_> =
                        updates.iter().map(|update| wanted(update.row, *at).literal(dialect, column)).collect();
                    let value = match literals.split_first() {
                        Some((first, rest)) if rest.iter().all(|other| other == first) => first.clone(),
                        _ => {
                            let case = |(update, literal): (&&Update<'_>, &String)| {
                                format!(" WHEN {} THEN {literal}", is_row(&[*update]))
                            };
                            format!("CASE{} END", updates.iter().zip(&literals).map(case).collect::<String>())
                        }
                    };
                    format!("{} = {value}", dialect.quote(&column.name))
                };
                let mut assignments: Vec<_> =
                    positions.iter().zip(columns_at(table, positions)).map(assignment).collect();
                // ON UPDATE CURRENT_TIMESTAMP leaves alone a column that is assigned.
                let stamps = table.columns.iter().enumerate().filter(|(at, column)| {
                    dialect == Dialect::Mysql
                        && is_timestamp(dialect, column)
                        && column.generated.is_none()
                        && !column.is_unreadable
                        && !positions.contains(at)
                });
                assignments.extend(stamps.map(|(_, column)| format!("{0} = {0}", dialect.quote(&column.name))));
                let verb =
                    if dialect == Dialect::Sqlite && table.replaces_on_conflict { "UPDATE OR ABORT" } else { "UPDATE" };
                statements.push(format!(
                    "{verb} {} SET {} WHERE {}",
                    touched.from,
                    assignments.join(", "),
                    is_row(updates)
                ));
            }
        }
        if dialect == Dialect::Postgres && takes_turns && self.may_pass_keys(touched) {
            return statements.chunks(TURNS_AT_ONCE).map(in_one_statement).collect();
        }
        statements
    }

    async fn run_all(&mut self, statements: Vec<String>) -> Result<()> {
        for statement in statements {
            self.session.run(&statement, &[], Caps::NONE).await?;
        }
        Ok(())
    }
}

/// One statement in which each update starts when the one before it has ended. Each must end in its WHERE.
fn in_one_statement(updates: &[String]) -> String {
    let ended = |at: usize| format!("(SELECT count(*) FROM sandal_{at}) >= 0");
    let part = |(at, update): (usize, &String)| {
        format!("sandal_{at} AS ({update} AND {} RETURNING 1)", at.checked_sub(1).map_or("true".into(), ended))
    };
    let parts: Vec<_> = updates.iter().enumerate().map(part).collect();
    format!("WITH {} SELECT WHERE {}", parts.join(", "), ended(updates.len().saturating_sub(1)))
}

fn restores_blank_enum(touched: &Touched<'_>) -> bool {
    touched.rows.iter().flat_map(|row| &row.assigned).any(|(position, value)| {
        let is_blank = match value {
            Some(Datum::Text(_, text)) => text.is_empty(),
            Some(Datum::Bytes(bytes)) => bytes.is_empty(),
            _ => false,
        };
        is_blank && touched.table.columns.get(*position).is_some_and(|column| column.type_name.starts_with("enum"))
    })
}

/// Whether a row that goes holds a unique value which another takes back.
fn gives_way(touched: &Touched<'_>) -> bool {
    touched.table.unique_keys().filter_map(|names| positions(touched.table, names)).any(|key| {
        let (going, staying): (Vec<_>, Vec<_>) =
            touched.rows.iter().partition(|row| row.action == ChangeAction::Delete);
        let held: HashSet<_> = going.iter().map(|row| identity(&row.old_values(&key))).collect();
        staying.iter().filter_map(|row| known(row, &key)).any(|values| held.contains(&identity(&values)))
    })
}

/// Whether rows can be pointed away from those that go before anything else is done.
fn can_release(touched: &Touched<'_>) -> bool {
    let key = touched.key.as_deref().unwrap_or_default();
    touched.rows.iter().all(|row| row.releases.iter().all(|at| !row.waits.contains(at) && !key.contains(at)))
}

//! Counts the rows and values that DDL destroys, and names what goes with them.

use sandal_core::catalog::{Table, TableKind};
use sandal_core::{Dialect, Loss, TableName};

use super::SqlWriter;
use super::predict::{Subject, fails_the_write};
use super::query::Query;
use crate::change::{Cause, ChangeAction, TableChange};
use crate::engine::{Dependent, Mode, quoted};
use crate::{Error, ErrorCode, Result};

/// How many of the things that go with a DROP are named.
const MAX_NAMED: usize = 200;

const POSTGRES_NUMBERS: [&str; 14] = [
    "smallint", "int", "integer", "bigint", "int2", "int4", "int8", "numeric", "decimal", "real", "double", "float",
    "float4", "float8",
];

/// Some rows of a table, or values in them, that would be gone.
struct Doomed {
    table: TableName,
    action: ChangeAction,
    /// What follows `FROM` in a read of them.
    source: String,
}

impl<'a> SqlWriter<'a> {
    pub(super) async fn count_losses(&mut self, subject: Subject<'_>) -> Result<()> {
        let mut doomed = Vec::<Doomed>::new();
        for loss in &subject.plan.lost {
            for found in self.doomed_by(subject, loss).await? {
                doomed.extend(doomed.iter().all(|other| other.source != found.source).then_some(found));
            }
        }
        // Holding a live table still while its values are counted would stop its traffic, so only what goes whole is.
        let emptied = doomed.iter().filter(|doomed| doomed.action == ChangeAction::Delete);
        let drops_database = subject.plan.lost.iter().any(|loss| matches!(loss, Loss::Database(_)));
        if self.mode != Mode::Preview && !drops_database {
            self.session.freeze(&emptied.map(|doomed| &doomed.table).collect::<Vec<_>>()).await?;
        }
        for Doomed { table, action, source } in doomed {
            let label = self.lens.label(&table);
            let rows = match self.count_text(&format!("SELECT count(*) FROM {source}")).await {
                Ok(_) if self.session.hides_rows(&table).await? => {
                    Err(format!("row-level security may hide rows of `{label}`"))
                }
                Ok(rows) => Ok(rows),
                Err(error) if fails_the_write(&error) => return Err(error),
                Err(error) => Err(format!("the rows of `{label}` cannot be read: {error}")),
            };
            let set = &mut self.trace.set;
            set.affected = set.affected.zip(rows.as_ref().ok()).map(|(affected, rows)| affected + rows);
            let change = TableChange::new(self.lens, &table, action, Cause::Statement, *rows.as_ref().unwrap_or(&0));
            set.changes.push(TableChange { is_loss: true, ..change });
            rows.err().into_iter().for_each(|reason| set.add_gap(reason, false));
        }
        Ok(())
    }

    async fn doomed_by(&mut self, subject: Subject<'_>, loss: &Loss) -> Result<Vec<Doomed>> {
        let (plan, dialect, survey) = (subject.plan, self.dialect, self.survey);
        let rows = |table: &TableName, suffix: &str| Doomed {
            table: table.clone(),
            action: ChangeAction::Delete,
            source: format!("{}{suffix}", quoted(dialect, table)),
        };
        let values = |table: &TableName, test: String| Doomed {
            action: ChangeAction::Update,
            ..rows(table, &format!(" WHERE {test}"))
        };
        let present = |column: &str| format!("{} IS NOT NULL", dialect.quote(column));
        let table: Option<&'a Table> = match loss {
            Loss::Table(name)
            | Loss::Partitions(name, _)
            | Loss::Column(name, _)
            | Loss::Retyped { table: name, .. } => match survey.get(name) {
                Some(table) => Some(table),
                None => return self.absent(subject, &format!("table `{name}`")),
            },
            Loss::Object { .. } | Loss::Schema(_) | Loss::Database(_) => None,
            Loss::Misfits(_) => {
                self.trace.set.affected = None;
                self.trace.set.add_gap("`IGNORE` deletes the rows that do not fit, and no read can tell which", false);
                return Ok(Vec::new());
            }
        };
        let mut doomed = Vec::new();
        match (loss, table) {
            (Loss::Table(_), Some(table)) if plan.truncates && plan.cascades => {
                return Ok(self.emptied_with(table).into_iter().map(|table| rows(&table.name, "")).collect());
            }
            (Loss::Table(_), Some(table)) => {
                // Dropping a view or a foreign table destroys no rows.
                let has_rows = table.kind != TableKind::View && (table.kind != TableKind::Foreign || plan.truncates);
                doomed.extend(has_rows.then(|| rows(&table.name, "")));
                if dialect == Dialect::Sqlite && has_rows {
                    let mut root = Query::new(dialect, &[]);
                    root.push(&format!(
                        "SELECT {} FROM {} AS t",
                        self.referenced_outputs(table, "t"),
                        quoted(dialect, &table.name)
                    ));
                    self.count_cascades(table, None, &root).await?;
                }
            }
            (Loss::Partitions(_, names), Some(table)) if names.is_empty() => doomed.push(rows(&table.name, "")),
            (Loss::Partitions(_, names), Some(table)) => {
                let names: Vec<_> = names.iter().map(|name| dialect.quote(name)).collect();
                doomed.push(rows(&table.name, &format!(" PARTITION ({})", names.join(", "))));
            }
            (Loss::Column(_, name) | Loss::Retyped { column: name, .. }, Some(table)) => {
                let Some(column) = table.column(name) else {
                    return self.absent(subject, &format!("column `{name}` of `{}`", self.lens.label(&table.name)));
                };
                let test = match loss {
                    _ if column.generated.is_some() => None,
                    Loss::Retyped { to, using, .. } => changed_by_type(dialect, column, to, using.as_deref()),
                    _ => Some(present(&column.name)),
                };
                doomed.extend(test.map(|test| values(&table.name, test)));
            }
            _ => {}
        }
        if plan.truncates || matches!(loss, Loss::Retyped { .. } | Loss::Partitions(..)) {
            return Ok(doomed);
        }
        let dependents = match self.session.dependents(loss, plan.cascades).await {
            Err(error) if error.code() == ErrorCode::Database && (plan.if_exists || subject.operation.follows_ddl) => {
                Some(Vec::new())
            }
            dependents => dependents?,
        };
        let Some(dependents) = dependents else {
            (self.trace.set.affected, self.trace.own_is_unknown) = (None, true);
            self.trace.set.add_gap("what goes with it cannot be counted from here", false);
            return Ok(doomed);
        };
        self.name_dependents(&dependents);
        let is_counted = |name: &TableName| {
            table.is_some_and(|table| survey.family(table).iter().any(|member| member.name == *name))
        };
        for Dependent { table: name, loses_rows, column, .. } in dependents {
            let Some(name) = name else { continue };
            let alone = |doomed: Doomed| match dialect {
                Dialect::Postgres => Doomed { source: format!("ONLY {}", doomed.source), ..doomed },
                _ => doomed,
            };
            match column {
                Some(column) if !is_counted(&name) => doomed.push(alone(values(&name, present(&column)))),
                None if loses_rows && !is_counted(&name) => doomed.push(alone(rows(&name, ""))),
                _ => {}
            }
        }
        Ok(doomed)
    }

    /// Something that is not there loses nothing, and fails the statement unless that expects it.
    fn absent(&mut self, subject: Subject<'_>, what: &str) -> Result<Vec<Doomed>> {
        // An earlier step may have renamed a table that holds rows.
        if subject.operation.follows_ddl && !subject.plan.if_exists {
            self.trace.set.add_gap(format!("the {what} depends on an earlier step"), false);
        } else if !subject.plan.if_exists {
            let state = self.violation("42703", "SQLITE_ERROR");
            self.trace.set.refusal =
                Some(Error::new(ErrorCode::Database, format!("there is no {what}")).with_sqlstate(state));
        }
        Ok(Vec::new())
    }

    /// A table, and every other that TRUNCATE … CASCADE empties with it.
    fn emptied_with(&self, table: &'a Table) -> Vec<&'a Table> {
        let (mut emptied, mut next) = (vec![table], 0);
        while let Some(parent) = emptied.get(next).copied() {
            for child in self.survey.keys_to(parent).into_iter().filter_map(|key| self.survey.get(&key.child)) {
                if emptied.iter().all(|known| known.name != child.name) {
                    emptied.push(child);
                }
            }
            next += 1;
        }
        emptied
    }

    fn name_dependents(&mut self, dependents: &[Dependent]) {
        let guard = &self.lens.guard;
        let is_open = |dependent: &&Dependent| match &dependent.table {
            Some(table) => {
                guard.allows_table(table)
                    && dependent.column.as_ref().is_none_or(|name| guard.allows_column(table, name))
            }
            None => !guard.policy().restricts_data(),
        };
        let named = || dependents.iter().filter(|dependent| dependent.description.is_some());
        let mut names: Vec<_> =
            named().filter(is_open).filter_map(|each| each.description.clone()).take(MAX_NAMED).collect();
        let others = named().count() - names.len();
        names.extend((others > 0).then(|| format!("{others} objects that are not named here")));
        if !names.is_empty() {
            self.trace.set.notes.push(format!("it also drops: {}", names.join("; ")));
        }
    }
}

/// The condition that a column's value does not survive a new type. It is unset if every value does.
fn changed_by_type(
    dialect: Dialect,
    column: &sandal_core::catalog::Column,
    to: &str,
    using: Option<&str>,
) -> Option<String> {
    let (name, old, new) = (dialect.quote(&column.name), &column.type_name, to.trim().to_ascii_lowercase());
    if using.is_none() && *old == new {
        return None;
    }
    if dialect == Dialect::Postgres {
        let converted = using.unwrap_or(&name);
        // A number is the same with more zeros, or as a float. Any other value must print as it did.
        let is_number = |kind: &str| {
            !kind.ends_with(']') && kind.split(['(', ' ']).next().is_some_and(|base| POSTGRES_NUMBERS.contains(&base))
        };
        let is_time = |kind: &str| kind.starts_with("timestamp") || kind == "date";
        let common = if is_number(old) && is_number(&new) {
            "text::numeric"
        } else if is_time(old) && is_time(&new) {
            "timestamptz"
        } else if old.starts_with("json") && new.starts_with("json") {
            "jsonb"
        } else {
            "text"
        };
        return Some(format!("{name}::{common} IS DISTINCT FROM CAST(({converted}\n) AS {to})::{common}"));
    }
    let base = new.split(['(', ' ']).next().unwrap_or("");
    let size = new.find('(').zip(new.find(')')).and_then(|(start, end)| new.get(start..=end)).unwrap_or("");
    let cast = match base {
        "tinyint" | "smallint" | "mediumint" | "int" | "integer" | "bigint" | "bool" | "boolean" => {
            "DECIMAL(65)".to_owned()
        }
        "decimal" | "numeric" | "dec" | "fixed" => format!("DECIMAL{size}"),
        "date" | "time" | "datetime" => format!("{base}{size}"),
        "timestamp" => format!("DATETIME{size}"),
        "float" | "double" => base.to_owned(),
        "char" | "varchar" => format!("CHAR{size}"),
        // The server refuses a value that any other type cannot hold.
        _ => return None,
    };
    Some(format!("NOT ({name} <=> CAST({name} AS {cast}))"))
}

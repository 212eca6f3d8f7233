//! Fills the catalog's tables from MySQL's information schema.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sandal_core::TableName;
use sandal_core::catalog::{Check, Column, Event, ForeignKey, Identity, Index, OnChange, Table, TableKind, Trigger};

use super::Mysql;
use super::catalog::SYSTEM_SCHEMAS;
use super::connection::Listing;
use super::grants::Grants;
use crate::engine::Wanted;
use crate::error::Result;

/// For more names than this, reading their whole databases is quicker.
const MOST_BY_NAME: usize = 50;

/// The tables that a query covers. MariaDB opens every table of the server unless it is given a constant name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope<'a> {
    Server,
    Database(&'a str),
    Table(&'a str, &'a str),
}

impl Scope<'_> {
    fn filter(self, schema: &str, table: &str) -> String {
        // A literal in hexadecimal reads the same in every `sql_mode`.
        let literal = |text: &str| format!("_utf8mb4 X'{}'", hex::encode(text));
        match self {
            Self::Server => format!("{schema} NOT IN {SYSTEM_SCHEMAS}"),
            Self::Database(name) => format!("{schema} = {}", literal(name)),
            Self::Table(database, name) => format!("{schema} = {} AND {table} = {}", literal(database), literal(name)),
        }
    }
}

/// One query. Each of its rows starts with the database and the name of a table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Tables,
    Columns,
    Indexes,
    KeyColumns,
    KeyRules,
    Definitions,
    Checks,
    Triggers,
    /// The tables whose keys point into the scope.
    Referrers,
}

impl Part {
    fn query(self, scope: Scope<'_>, is_mariadb: bool) -> String {
        let plain = |list: &str, source: &str, rest: &str| {
            let filter = scope.filter("table_schema", "table_name");
            format!("SELECT table_schema, table_name, {list} FROM information_schema.{source} WHERE {filter} {rest}")
        };
        let constraints = scope.filter("constraint_schema", "table_name");
        match self {
            Self::Tables => plain("table_type, engine, table_rows, table_comment", "tables", ""),
            Self::Columns => plain(
                "column_name, privileges, column_type, is_nullable, column_comment, column_default IS NULL,
                 column_default, extra, generation_expression, character_set_name",
                "columns",
                "ORDER BY ordinal_position",
            ),
            Self::Indexes => {
                let expression = if is_mariadb { "NULL" } else { "expression" };
                // A unique key on a prefix, as in `UNIQUE (name(3))`, is one on an expression.
                let prefix =
                    "if(non_unique, NULL, concat('left(`', replace(column_name, '`', '``'), '`, ', sub_part, ')'))";
                plain(
                    &format!("index_name, non_unique, column_name, coalesce({prefix}, {expression}), index_type"),
                    "statistics",
                    "ORDER BY seq_in_index",
                )
            }
            Self::KeyColumns => plain(
                "constraint_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name",
                "key_column_usage",
                "AND referenced_table_name IS NOT NULL ORDER BY ordinal_position",
            ),
            Self::KeyRules => format!(
                "SELECT constraint_schema, table_name, constraint_name, delete_rule, update_rule
                 FROM information_schema.referential_constraints WHERE {constraints}"
            ),
            Self::Definitions => plain("view_definition", "views", ""),
            Self::Checks if is_mariadb => format!(
                "SELECT constraint_schema, table_name, constraint_name, check_clause
                 FROM information_schema.check_constraints WHERE {constraints} ORDER BY 3"
            ),
            Self::Checks => plain(
                "constraint_name, check_clause",
                "table_constraints JOIN information_schema.check_constraints USING (constraint_schema, constraint_name)",
                "AND constraint_type = 'CHECK' AND enforced = 'YES' ORDER BY 3",
            ),
            Self::Triggers => format!(
                "SELECT event_object_schema, event_object_table, trigger_name, event_manipulation, action_timing
                 FROM information_schema.triggers WHERE {} ORDER BY 3",
                scope.filter("event_object_schema", "event_object_table")
            ),
            // MariaDB opens every table of every schema for this, and these two can have no foreign key.
            Self::Referrers => format!(
                "SELECT DISTINCT table_schema, table_name FROM information_schema.key_column_usage
                 WHERE table_schema NOT IN ('information_schema', 'performance_schema') AND ({})",
                scope.filter("referenced_table_schema", "referenced_table_name")
            ),
        }
    }
}

pub(super) async fn read(engine: &Mysql, wanted: Wanted<'_>) -> Result<Vec<Table>> {
    let mut parts = vec![Part::Tables, Part::Columns, Part::Indexes, Part::KeyColumns];
    if !matches!(wanted, Wanted::Names) {
        parts.extend([Part::KeyRules, Part::Definitions]);
    }
    match wanted {
        Wanted::Written(_) => parts.extend([Part::Checks, Part::Triggers, Part::Referrers]),
        Wanted::All => parts.extend([Part::Checks, Part::Triggers]),
        Wanted::Read(_) | Wanted::Names => {}
    }
    let mut found = Found { is_mariadb: engine.profile().await?.server.is_mariadb(), ..Found::default() };
    found.ask(engine, &scopes(engine, wanted), &parts).await?;
    let referrers = std::mem::take(&mut found.referrers);
    let outside = referrers.iter().filter(|name| !found.tables.contains_key(name));
    let outside: BTreeSet<_> =
        outside.filter_map(|name| Some(Scope::Table(name.schema.as_deref()?, &name.name))).collect();
    found.ask(engine, &outside, &[Part::KeyColumns, Part::KeyRules]).await?;
    Ok(found.finish(matches!(wanted, Wanted::Written(_) | Wanted::All)))
}

fn scopes<'a>(engine: &'a Mysql, wanted: Wanted<'a>) -> BTreeSet<Scope<'a>> {
    let connected = engine.config.database.as_str();
    let (Wanted::Read(names) | Wanted::Written(names)) = wanted else {
        let open = engine.settings.schemas.iter().flatten().filter(|name| !name.contains('*')).map(String::as_str);
        return match connected {
            "" => [Scope::Server].into(),
            _ => open.chain([connected]).map(Scope::Database).collect(),
        };
    };
    let scope = |name: &'a TableName| {
        let database = name.schema.as_deref().unwrap_or(connected);
        let is_system = SYSTEM_SCHEMAS.contains(&format!("'{}'", database.to_lowercase()));
        // No name has a character beyond the basic plane, and the server refuses to compare with one.
        let can_exist = !database.is_empty() && database.chars().chain(name.name.chars()).all(|c| c.len_utf16() == 1);
        let scope =
            if names.len() > MOST_BY_NAME { Scope::Database(database) } else { Scope::Table(database, &name.name) };
        (can_exist && !is_system).then_some(scope)
    };
    names.iter().filter_map(scope).collect()
}

#[derive(Default)]
struct Found {
    is_mariadb: bool,
    grants: Grants,
    tables: HashMap<TableName, Table>,
    /// By their table and their own name.
    keys: BTreeMap<(TableName, String), ForeignKey>,
    referrers: BTreeSet<TableName>,
}

impl Found {
    async fn ask(&mut self, engine: &Mysql, scopes: &BTreeSet<Scope<'_>>, parts: &[Part]) -> Result<()> {
        let asked: Vec<_> = scopes.iter().flat_map(|scope| parts.iter().map(move |part| (*part, *scope))).collect();
        if asked.is_empty() {
            return Ok(());
        }
        let queries = asked.iter().map(|(part, scope)| part.query(*scope, self.is_mariadb));
        let queries: Vec<_> = queries.chain(["SHOW GRANTS".to_owned()]).collect();
        let mut listings = engine.ask(&queries).await?;
        self.grants = Grants::default();
        listings.pop().into_iter().flatten().flatten().for_each(|line| self.grants.add(&line));
        let mut listings: Vec<(Part, Listing)> = asked.iter().map(|(part, _)| *part).zip(listings).collect();
        // Where letter case is ignored, two names can be one table's.
        let mut seen = BTreeSet::new();
        listings.retain(|(part, listing)| {
            listing.first().is_none_or(|row| *part == Part::Referrers || seen.insert((*part, row.clone())))
        });
        for (part, listing) in listings {
            listing.iter().for_each(|row| self.take(part, row));
        }
        Ok(())
    }

    fn take(&mut self, part: Part, row: &[String]) {
        let [schema, name, row @ ..] = row else { return };
        let name = TableName::new(Some(schema), name);
        match (part, row) {
            (Part::Tables, [kind, storage, rows, comment]) => {
                let table = match kind.as_str() {
                    "VIEW" => Table { kind: TableKind::View, ..Table::default() },
                    _ => Table {
                        kind: if kind == "SEQUENCE" { TableKind::Sequence } else { TableKind::Table },
                        storage: present(storage),
                        rows: rows.parse().ok(),
                        comment: present(comment),
                        ..Table::default()
                    },
                };
                self.tables.insert(name.clone(), Table { name, ..table });
            }
            (Part::KeyColumns, [own, column, parent_schema, parent, reference]) => {
                let key = self.keys.entry((name.clone(), own.clone())).or_insert_with(|| ForeignKey {
                    name: own.clone(),
                    child: name,
                    parent: TableName::new(Some(parent_schema), parent),
                    ..ForeignKey::default()
                });
                key.columns.push(column.clone());
                key.references.push(reference.clone());
            }
            (Part::KeyRules, [own, on_delete, on_update]) => {
                if let Some(key) = self.keys.get_mut(&(name, own.clone())) {
                    (key.on_delete, key.on_update) = (rule(on_delete), rule(on_update));
                }
            }
            (Part::Referrers, _) => drop(self.referrers.insert(name)),
            _ => {
                if let Some(table) = self.tables.get_mut(&name) {
                    add_detail(table, part, row, self.is_mariadb);
                }
            }
        }
    }

    fn finish(mut self, has_referrers: bool) -> Vec<Table> {
        for key in self.keys.into_values() {
            if let (true, Some(parent)) = (has_referrers, self.tables.get_mut(&key.parent)) {
                parent.referenced_by.push(key.clone());
            }
            if let Some(child) = self.tables.get_mut(&key.child) {
                child.foreign_keys.push(key);
            }
        }
        let mut tables: Vec<_> = self.tables.into_values().collect();
        // MariaDB shows the rules of a key only to a login that may do more than read its table.
        let changing = ["REFERENCES", "INSERT", "UPDATE", "DELETE"];
        let shows_keys = if self.is_mariadb { &changing[..] } else { &[&changing[..], &["SELECT"]].concat() };
        for table in &mut tables {
            table.indexes.sort_by(|a, b| a.name.cmp(&b.name));
            table.is_ungranted = !table.columns.is_empty() && table.columns.iter().all(|column| column.is_ungranted);
            table.has_unlisted_columns = !self.grants.has(&["SELECT", "INSERT", "UPDATE", "REFERENCES"], &table.name);
            table.has_unlisted_triggers = !table.is_view() && !self.grants.has(&["TRIGGER"], &table.name);
            let database = TableName::new(table.name.schema.as_deref(), "*");
            table.has_unlisted_keys = !table.is_view() && !self.grants.has(shows_keys, &database);
        }
        tables
    }
}

fn add_detail(table: &mut Table, part: Part, row: &[String], is_mariadb: bool) {
    // MySQL escapes a stored expression once more: concat(`a`,_utf8mb4\'-\').
    let expression =
        |text: &str| if is_mariadb { text.to_owned() } else { text.replace("\\'", "'").replace("\\\\", "\\") };
    match (part, row) {
        (
            Part::Columns,
            [name, privileges, type_name, nullable, comment, lacks_default, default, extra, generated, charset],
        ) => {
            let is_number = || default.parse::<f64>().is_ok() || default.starts_with("b'");
            let default = match lacks_default == "1" {
                true => None,
                false if is_mariadb => Some(default.clone()).filter(|default| default != "NULL"),
                false if extra.contains("DEFAULT_GENERATED") => Some(expression(default)),
                false if is_number() && !type_name.contains("char") && !type_name.starts_with("enum") => {
                    Some(default.clone())
                }
                false => Some(format!("'{}'", default.replace('\'', "''"))),
            };
            table.columns.push(Column {
                name: name.clone(),
                type_name: type_name.clone(),
                nullable: nullable == "YES",
                comment: present(comment),
                default,
                identity: extra.contains("auto_increment").then_some(Identity::ByDefault),
                generated: present(&expression(generated)),
                labels: labels(type_name),
                charset: present(charset).filter(|charset| charset != "utf8mb4"),
                is_ungranted: !["select", "insert", "update"].iter().any(|privilege| privileges.contains(privilege)),
                is_unreadable: !privileges.contains("select"),
                is_hidden: extra.contains("INVISIBLE"),
                ..Column::default()
            });
        }
        (Part::Indexes, [name, repeats, column, computed, kind]) => {
            if name == "PRIMARY" {
                table.primary_key.push(column.clone());
                if computed.is_empty() {
                    return;
                }
            }
            let key = if computed.is_empty() { column.clone() } else { expression(computed) };
            match table.indexes.iter_mut().find(|index| index.name == *name) {
                Some(index) => index.keys.push(key),
                None => table.indexes.push(Index {
                    name: name.clone(),
                    keys: vec![key],
                    unique: repeats == "0",
                    predicate: None,
                    is_fulltext: kind == "FULLTEXT",
                }),
            }
        }
        (Part::Definitions, [definition]) => table.definition = present(definition),
        (Part::Checks, [name, condition]) => {
            table.checks.push(Check { name: name.clone(), condition: expression(condition), ..Check::default() })
        }
        (Part::Triggers, [name, events, timing]) => {
            let known = [("INSERT", Event::Insert), ("UPDATE", Event::Update), ("DELETE", Event::Delete)];
            for (_, event) in known.into_iter().filter(|(word, _)| events.contains(word)) {
                table.triggers.push(Trigger { name: name.clone(), event, is_before: timing == "BEFORE" });
            }
        }
        _ => {}
    }
}

fn present(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

fn rule(name: &str) -> OnChange {
    match name {
        "CASCADE" => OnChange::Cascade,
        "SET NULL" => OnChange::SetNull,
        "SET DEFAULT" => OnChange::SetDefault,
        // InnoDB checks NO ACTION at once too.
        _ => OnChange::Restrict,
    }
}

/// The labels of a type such as `enum('it''s','b')`.
fn labels(type_name: &str) -> Vec<String> {
    let Some(list) = type_name.strip_prefix("enum('").and_then(|rest| rest.strip_suffix("')")) else {
        return Vec::new();
    };
    let (mut labels, mut label, mut chars) = (Vec::new(), String::new(), list.chars());
    while let Some(c) = chars.next() {
        match c {
            '\'' if chars.as_str().starts_with(",'") => {
                chars.nth(1);
                labels.push(std::mem::take(&mut label));
            }
            '\'' | '\\' => label.extend(chars.next()),
            _ => label.push(c),
        }
    }
    labels.push(label);
    labels
}

//! How InnoDB makes each change: at once, in place, or by copying the table. The rules are those of MySQL from 8.0.29
//! on, and of MariaDB from 10.6 on.

mod method;
mod types;

pub(super) use self::method::follows_these_rules;
use self::{
    method::{Method, has_instant_columns},
    types::retyping,
};
use super::{
    Severity,
    cursor::Cursor,
    elements::{ColumnDefinition, Constraint, ConstraintKind, keys},
    reviewer::Reviewer,
};
use crate::{
    Rule, TableName,
    catalog::{Column, Index},
    finding::excerpt,
};

/// MariaDB computes a default that calls one of these for each row.
const VOLATILE: &[&str] = &["uuid", "uuid_v4", "uuid_v7", "uuid_short", "sys_guid", "rand", "nextval", "next value"];

impl<'t> Reviewer<'_, '_, 't> {
    fn is_mariadb(&self) -> bool {
        self.session.schema.known.server.is_mariadb()
    }

    /// For a change that touches no row, which only MariaDB calls instant.
    fn definition_only(&self) -> Method {
        if self.is_mariadb() { Method::Instant } else { Method::InPlace }
    }

    pub(super) fn note_implicit_commit(&mut self) {
        let commits = self.statement.is_any(&["create", "alter", "drop", "rename", "truncate"])
            && !self.statement.is_any(&["create temporary", "drop temporary"]);
        if commits && self.session.transaction.take().is_some() {
            let message = "MySQL commits the open transaction before a schema change, and no rollback undoes either";
            self.say(Severity::Warning, Rule::TransactionMisuse, message)
                .hint("keep schema changes out of transactions");
        }
    }

    /// SQLite's statements come here too, for the names that they change.
    pub(super) fn mysql_table(&mut self) -> bool {
        let mut rest = self.statement;
        if rest.eat_any(&["alter table", "alter online table", "alter ignore table", "alter online ignore table"]) {
            let table = self.altered_table(&mut rest);
            self.alter_mysql_table(&table, rest);
        } else if rest.eat_any(&["rename table", "rename tables"]) {
            for mut pair in rest.list() {
                self.part = pair;
                let old = pair.table();
                pair.eat("to");
                self.rename_table(&old, &pair.table(), &[]);
            }
        } else if rest.eat_any(&[
            "create index",
            "create unique index",
            "create fulltext index",
            "create spatial index",
            "drop index",
        ]) {
            rest.eat_any(&["if not exists", "if exists"]);
            let (name, Some(mut rest)) = (rest.name(), rest.after("on")) else { return true };
            let (table, is_fulltext) = (rest.table(), self.statement.is("create fulltext"));
            self.session.schema.drop_constraint(&table, &name);
            if self.statement.is("create") {
                let index = Index { name: name.clone(), keys: keys(rest), is_fulltext, ..Index::default() };
                self.session.schema.get(&table).table.indexes.push(index);
            }
            let method = match () {
                () if is_fulltext || self.statement.is("create spatial") => Method::Locked,
                () if name.eq_ignore_ascii_case("primary") => Method::Copy,
                () => Method::InPlace,
            };
            self.report_method(&table, method, rest);
        } else {
            return false;
        }
        true
    }

    pub(super) fn mysql_maintenance(&mut self) {
        let mut rest = self.statement;
        if rest.eat_any(&["lock tables", "lock table"]) {
            self.say(Severity::Warning, Rule::LocksTables, "LOCK TABLES");
        } else if rest.eat("optimize") {
            for table in rest.after("table").into_iter().flat_map(Cursor::tables) {
                self.report_method(&table, Method::Rebuild, rest.until(rest));
            }
        }
    }

    fn alter_mysql_table(&mut self, table: &TableName, rest: Cursor<'t>) {
        let actions = rest.list();
        let (mut method, mut renamed) = (Method::Instant, None);
        if self.statement.until(rest).has("ignore") {
            let rows = format!("each row of `{table}` that does not fit its new definition");
            self.about(table, Severity::Error, Rule::DropsObject, &rows);
            if actions.iter().any(|action| action.has("unique") || action.has("primary")) {
                method = Method::Copy;
            }
        }
        for mut action in actions.iter().copied() {
            self.part = action;
            if action.is("rename") && !action.is_any(&["rename column", "rename index", "rename key"]) {
                action.eat_any(&["rename to", "rename as", "rename"]);
                let new = action.table();
                // SQLite's `RENAME a TO b` is about a column.
                match action.eat("to") {
                    true => self.rename_column(table, &new.name, &action.name()),
                    false => renamed = Some((new, self.part)),
                }
                continue;
            }
            method = method.max(self.mysql_action(table, action, rest));
            // A list of partitions has commas of its own.
            if action.has("partition") {
                break;
            }
        }
        // Columns change instantly only where no index is built beside them.
        if actions.iter().any(|action| adds_index(*action)) && actions.iter().any(|action| moves_columns(*action)) {
            method = method.max(Method::Rebuild);
        }
        self.part = self.statement;
        self.report_method(table, method, rest);
        if let Some((new, action)) = renamed {
            self.part = action;
            self.rename_table(table, &new, &[]);
        }
    }

    fn mysql_action(&mut self, table: &TableName, mut action: Cursor<'t>, all: Cursor<'t>) -> Method {
        if action.eat_any(&["drop partition", "truncate partition"]) {
            self.about(table, Severity::Error, Rule::DropsObject, &format!("the rows of a partition of `{table}`"));
            Method::InPlace
        } else if action.is("discard") {
            self.about(table, Severity::Error, Rule::Truncates, &table.to_string());
            Method::InPlace
        } else if action.is("drop system versioning") {
            self.about(table, Severity::Error, Rule::DropsObject, &format!("the history of `{table}`"));
            Method::Copy
        } else if action.is("add partition") {
            if action.has("values") { Method::InPlace } else { Method::Locked }
        } else if action.is_any(&["reorganize", "coalesce", "rebuild"]) {
            Method::Locked
        } else if action.has("partition by")
            || action.is_any(&["remove partitioning", "convert to", "order by", "add system versioning"])
        {
            Method::Copy
        } else if action.eat("add") {
            action.eat_any(&["column if not exists", "column", "if not exists"]);
            let elements = action.bracket().map_or_else(|| vec![action], Cursor::list);
            elements.into_iter().map(|element| self.mysql_add(table, element)).max().unwrap_or(Method::Instant)
        } else if action.is("drop primary key") {
            let is_replaced = all.list().iter().any(|other| other.is("add") && other.has("primary key"));
            if is_replaced { Method::Rebuild } else { Method::Copy }
        } else if action.eat_any(&["drop index", "drop key", "drop foreign key", "drop check", "drop constraint"]) {
            action.eat("if exists");
            let (name, entry) = (action.name(), &self.session.schema.get(table).table);
            let is_check = self.part.is("drop check") || entry.checks.iter().any(|check| check.name == name);
            let is_key = self.part.is("drop foreign")
                || self.part.is("drop constraint") && entry.foreign_keys.iter().any(|key| key.name == name);
            self.session.schema.drop_constraint(table, &name);
            match () {
                () if is_check => Method::Instant,
                () if is_key => self.definition_only(),
                () => Method::InPlace,
            }
        } else if action.eat_any(&["drop column", "drop"]) {
            action.eat("if exists");
            let (is_mariadb, definition_only) = (self.is_mariadb(), self.definition_only());
            let (column, entry) = (action.name(), &self.session.schema.get(table).table);
            let widest =
                entry.indexes.iter().filter(|index| index.keys.contains(&column)).map(|index| index.keys.len()).max();
            let method = match () {
                () if entry.primary_key.contains(&column) => Method::Copy,
                () if !has_instant_columns(entry) => Method::Rebuild,
                () if is_mariadb && widest == Some(1) => Method::InPlace,
                () if widest.is_some() => Method::Rebuild,
                // Only the last virtual column can go instantly, and an index on an expression hides one.
                () if entry.column(&column).is_some_and(|own| own.generated.is_some()) => definition_only,
                () => Method::Instant,
            };
            self.drop_column(table, &column);
            method
        } else if action.eat("rename column") {
            let old = action.name();
            action.eat("to");
            self.rename_column(table, &old, &action.name());
            self.renaming(table, &old)
        } else if action.eat_any(&["modify column", "modify", "change column", "change"]) {
            action.eat("if exists");
            let old = if self.part.is("change") { action.name() } else { action.clone().name() };
            let definition = ColumnDefinition::read(action);
            let renaming = if definition.name == old { Method::Instant } else { self.renaming(table, &old) };
            self.redefine(table, &old, &definition).max(renaming)
        } else if action.is_any(&["alter check", "alter constraint"]) {
            if action.has("not enforced") { Method::Instant } else { Method::Copy }
        } else if action.eat_any(&["rename index", "rename key"]) {
            // A query can name an index in a hint.
            self.breaks_clients(table, &action.name(), &[]);
            self.definition_only()
        } else if action.is("alter index") {
            self.definition_only()
        } else if action.is_any(&["alter", "algorithm", "lock"]) {
            Method::Instant
        } else if action.option("engine").is_some_and(|engine| engine != "innodb") || action.has("encryption") {
            Method::Copy
        } else if ["engine", "force", "row_format", "key_block_size"].iter().any(|option| action.has(option)) {
            Method::Rebuild
        } else {
            self.definition_only()
        }
    }

    fn mysql_add(&mut self, table: &TableName, element: Cursor<'t>) -> Method {
        let (is_mariadb, definition_only) = (self.is_mariadb(), self.definition_only());
        let checks_keys = !matches!(self.session.setting("foreign_key_checks"), Some("0" | "off"));
        let entry = &self.session.schema.get(table).table;
        let is_indexed = |columns: &[String]| {
            entry
                .indexes
                .iter()
                .map(|index| &index.keys)
                .chain([&entry.primary_key])
                .any(|keys| keys.starts_with(columns))
        };
        let is_long = |name: &String| {
            entry
                .column(name)
                .is_some_and(|column| column.type_name.ends_with("text") || column.type_name.ends_with("blob"))
        };
        let of_constraint = |constraint: &Constraint<'_>| match constraint.kind {
            ConstraintKind::Check if !constraint.is_validated() => Method::Instant,
            ConstraintKind::Check => Method::Copy,
            ConstraintKind::Foreign if checks_keys => Method::Copy,
            ConstraintKind::Foreign if is_indexed(&constraint.columns) => definition_only,
            // MariaDB adds a hidden column with a hash, unless the key is a prefix such as `(note(20))`.
            ConstraintKind::Unique
                if is_mariadb
                    && constraint.columns.iter().any(is_long)
                    && constraint.body.all_positions().filter(|at| at.is("(")).count() == 1 =>
            {
                Method::Copy
            }
            ConstraintKind::Fulltext | ConstraintKind::Spatial => Method::Locked,
            ConstraintKind::Primary => Method::Rebuild,
            _ => Method::InPlace,
        };
        if let Some(constraint) = Constraint::read(element) {
            let method = of_constraint(&constraint);
            self.record_constraint(table, &constraint);
            return method;
        }
        let column = ColumnDefinition::read(element);
        let varies = |value: Cursor<'_>| match is_mariadb {
            true => value
                .all_positions()
                .any(|mut at| at.is_any(VOLATILE) || at.tokens.is_name(at.at) && entry.column(&at.name()).is_some()),
            false => value.is("("),
        };
        let own = match column.computed() {
            Some(computed) if computed.has("stored") || computed.has("persistent") => Method::Copy,
            Some(_) => Method::Instant,
            None if column.default().is_some_and(varies) => Method::Copy,
            None if column.is_numbered() => Method::Locked,
            None if !has_instant_columns(entry) || column.has("unique") => Method::Rebuild,
            None => Method::Instant,
        };
        // MariaDB does not test the rows against a column's own check.
        let is_tested = |constraint: &&Constraint<'_>| !is_mariadb || constraint.kind != ConstraintKind::Check;
        let method = column.constraints().iter().filter(is_tested).map(of_constraint).fold(own, Method::max);
        self.record_column(table, &column);
        method
    }

    /// A column that a foreign key refers to cannot be renamed instantly.
    fn renaming(&mut self, table: &TableName, column: &str) -> Method {
        let mut referenced = self.session.schema.get(table).table.referenced_by.iter().flat_map(|key| &key.references);
        if referenced.any(|name| name.eq_ignore_ascii_case(column)) { self.definition_only() } else { Method::Instant }
    }

    /// MODIFY or CHANGE.
    fn redefine(&mut self, table: &TableName, name: &str, definition: &ColumnDefinition<'_>) -> Method {
        if !name.eq_ignore_ascii_case(&definition.name) && !self.is_alone {
            self.breaks_clients(table, name, &[]);
        }
        let (is_mariadb, definition_only) = (self.is_mariadb(), self.definition_only());
        let (mut new, entry) = (definition.column(), &mut self.session.schema.get(table).table);
        new.nullable &= !entry.primary_key.iter().any(|key| key.eq_ignore_ascii_case(name));
        let is_own = |key: &String| key.eq_ignore_ascii_case(name);
        let is_indexed = entry.indexes.iter().flat_map(|index| &index.keys).chain(&entry.primary_key).any(is_own);
        // Without a character set, a column takes the table's, which only its other columns can tell.
        let is_text = |column: &&Column| column.type_name.contains("char") || column.type_name.contains("text");
        let charsets: Vec<_> = entry.columns.iter().filter(is_text).map(|column| column.charset.clone()).collect();
        if new.charset.is_none() && is_text(&&new) && !charsets.contains(&None) {
            new.charset = charsets.into_iter().next().flatten();
        }
        let Some(slot) = entry.columns.iter_mut().find(|column| column.name.eq_ignore_ascii_case(name)) else {
            entry.columns.push(new);
            return Method::LikelyCopy;
        };
        let old = std::mem::replace(slot, new.clone());
        let is_moved = definition.has("first") || definition.has("after");
        let moves_instantly = is_mariadb && has_instant_columns(entry);
        let is_key = entry.primary_key.iter().any(is_own);
        let rest = match () {
            () if new.identity.is_some() && old.identity.is_none()
                || old.generated.is_some() != new.generated.is_some() =>
            {
                Method::Copy
            }
            () if definition.has("check") && !is_mariadb => Method::Copy,
            () if definition.has("collate") && is_indexed && (is_key || !is_mariadb) => Method::LikelyCopy,
            () if is_moved && !moves_instantly || old.nullable != new.nullable || definition.has("primary") => {
                Method::Rebuild
            }
            () if definition.has("unique") || definition.has("collate") && is_indexed => Method::InPlace,
            () if definition.has("collate") => definition_only,
            () => Method::Instant,
        };
        let retyping = retyping(&old, &new, is_mariadb);
        if (retyping == Method::Copy || old.nullable && !new.nullable) && self.session.is_lenient() {
            let message = format!(
                "outside strict mode, alters each value of `{}` that does not fit, and does not fail",
                excerpt(name)
            );
            if let Some(remark) = self.about(table, Severity::Warning, Rule::LosesGuarantee, &message) {
                remark.hint("add `STRICT_ALL_TABLES` to `sql_mode` first");
            }
        }
        retyping.max(rest)
    }
}

fn adds_index(mut action: Cursor<'_>) -> bool {
    action.eat("add")
        && Constraint::read(action).is_some_and(|it| matches!(it.kind, ConstraintKind::Index | ConstraintKind::Unique))
}

/// Whether an action adds, drops or reorders a column.
fn moves_columns(mut action: Cursor<'_>) -> bool {
    if action.eat("add") {
        return Constraint::read(action).is_none();
    }
    match action.eat("drop") {
        true => !action.is_any(&["index", "key", "foreign", "primary", "check", "constraint"]),
        false => action.is_any(&["modify", "change"]) && (action.has("first") || action.has("after")),
    }
}

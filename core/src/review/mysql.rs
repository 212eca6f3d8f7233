//! How InnoDB makes each change: at once, in place, or by copying the table. The rules are those of MySQL 8.0.29 on.

use super::{
    Severity,
    cursor::Cursor,
    elements::{ColumnDefinition, Constraint, ConstraintKind, keys},
    reviewer::{Reviewer, shown},
};
use crate::{
    Dialect, Lock, Rule, TableName,
    catalog::{Column, Index, Server, Table},
};

/// Cheapest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Method {
    Instant,
    InPlace,
    /// In place, and it writes every row anew.
    Rebuild,
    /// In place, and writes wait.
    Locked,
    /// A copy, unless the column's present type, which is unknown, allows better.
    LikelyCopy,
    Copy,
}

impl Method {
    fn clause(self) -> &'static str {
        match self {
            Self::Instant => "ALGORITHM=INSTANT",
            Self::InPlace | Self::Rebuild => "ALGORITHM=INPLACE, LOCK=NONE",
            Self::Locked => "ALGORITHM=INPLACE, LOCK=SHARED",
            Self::LikelyCopy | Self::Copy => "ALGORITHM=COPY, LOCK=SHARED",
        }
    }
}

impl<'t> Reviewer<'_, '_, 't> {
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
        if rest.eat_any(&["alter table", "alter online table", "alter ignore table"]) {
            rest.eat("if exists");
            self.alter_mysql_table(&rest.table(), rest);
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
        } else if action.is("add partition") {
            if action.has("values") { Method::InPlace } else { Method::Locked }
        } else if action.is_any(&["reorganize", "coalesce", "rebuild"]) {
            Method::Locked
        } else if action.has("partition by") || action.is_any(&["remove partitioning", "convert to", "order by"]) {
            Method::Copy
        } else if action.eat("add") {
            action.eat_any(&["column if not exists", "column", "if not exists"]);
            let elements = action.bracket().map_or_else(|| vec![action], Cursor::list);
            elements.into_iter().map(|element| self.mysql_add(table, element)).max().unwrap_or(Method::Instant)
        } else if action.is("drop primary key") {
            let is_replaced = all.list().iter().any(|other| other.is("add") && other.has("primary key"));
            if is_replaced { Method::Rebuild } else { Method::Copy }
        } else if action.eat_any(&["drop index", "drop key", "drop foreign key", "drop check", "drop constraint"]) {
            let (name, checks) = (action.name(), &self.session.schema.get(table).table.checks);
            let is_check = self.part.is("drop check") || checks.iter().any(|check| check.name == name);
            self.session.schema.drop_constraint(table, &name);
            if is_check { Method::Instant } else { Method::InPlace }
        } else if action.eat_any(&["drop column", "drop"]) {
            action.eat("if exists");
            let (column, entry) = (action.name(), &self.session.schema.get(table).table);
            let is_indexed = entry.indexes.iter().any(|index| index.keys.contains(&column));
            let method = match () {
                () if entry.primary_key.contains(&column) => Method::Copy,
                () if is_indexed || !has_instant_columns(entry) => Method::Rebuild,
                // Only the last virtual column can go instantly, and an index on an expression hides one.
                () if entry.column(&column).is_some_and(|own| own.generated.is_some()) => Method::InPlace,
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
            Method::InPlace
        } else if action.is("alter index") {
            Method::InPlace
        } else if action.is_any(&["alter", "algorithm", "lock"]) {
            Method::Instant
        } else if action.option("engine").is_some_and(|engine| engine != "innodb") || action.has("encryption") {
            Method::Copy
        } else if ["engine", "force", "row_format", "key_block_size"].iter().any(|option| action.has(option)) {
            Method::Rebuild
        } else {
            Method::InPlace
        }
    }

    fn mysql_add(&mut self, table: &TableName, element: Cursor<'t>) -> Method {
        let is_instant = has_instant_columns(&self.session.schema.get(table).table);
        let checks_keys = !matches!(self.session.setting("foreign_key_checks"), Some("0" | "off"));
        let of_constraint = |constraint: &Constraint<'_>| match constraint.kind {
            ConstraintKind::Check if !constraint.is_validated() => Method::Instant,
            ConstraintKind::Check => Method::Copy,
            ConstraintKind::Foreign if checks_keys => Method::Copy,
            ConstraintKind::Fulltext | ConstraintKind::Spatial => Method::Locked,
            ConstraintKind::Primary => Method::Rebuild,
            _ => Method::InPlace,
        };
        if let Some(constraint) = Constraint::read(element) {
            self.record_constraint(table, &constraint);
            return of_constraint(&constraint);
        }
        let column = ColumnDefinition::read(element);
        let own = match column.computed() {
            Some(computed) if computed.has("stored") || computed.has("persistent") => Method::Copy,
            Some(_) => Method::Instant,
            None if column.default().is_some_and(|value| value.is("(")) => Method::Copy,
            None if column.is_numbered() => Method::Locked,
            None if !is_instant => Method::Rebuild,
            None => Method::Instant,
        };
        self.record_column(table, &column);
        column.constraints().iter().map(of_constraint).fold(own, Method::max)
    }

    /// A column that a foreign key refers to cannot be renamed instantly.
    fn renaming(&mut self, table: &TableName, column: &str) -> Method {
        let mut referenced = self.session.schema.get(table).table.referenced_by.iter().flat_map(|key| &key.references);
        if referenced.any(|name| name.eq_ignore_ascii_case(column)) { Method::InPlace } else { Method::Instant }
    }

    /// MODIFY or CHANGE.
    fn redefine(&mut self, table: &TableName, name: &str, definition: &ColumnDefinition<'_>) -> Method {
        if !name.eq_ignore_ascii_case(&definition.name) && !self.is_alone {
            self.breaks_clients(table, name, &[]);
        }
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
        let rest = match () {
            () if new.identity.is_some() && old.identity.is_none()
                || old.generated.is_some() != new.generated.is_some() =>
            {
                Method::Copy
            }
            () if definition.has("check") => Method::Copy,
            () if definition.has("collate") && is_indexed => Method::LikelyCopy,
            () if is_moved || old.nullable != new.nullable || definition.has("primary") => Method::Rebuild,
            () if definition.has("unique") || definition.has("collate") => Method::InPlace,
            () => Method::Instant,
        };
        retyping(&old, &new).max(rest)
    }

    /// `options` holds the statement's own ALGORITHM and LOCK, if it has them.
    fn report_method(&mut self, table: &TableName, mut method: Method, options: Cursor<'_>) {
        let relation = self.session.schema.get(table);
        if relation.is_new || options.tokens.dialect != Dialect::Mysql {
            return;
        }
        let is_other_engine = !is_innodb(&relation.table);
        let has_fulltext = relation.table.indexes.iter().any(|index| index.is_fulltext);
        if is_other_engine && method > Method::Instant || has_fulltext && method == Method::Rebuild {
            method = Method::Copy;
        }
        let stated = |name| options.option(name).filter(|value| value != "default");
        let (algorithm, lock) = (stated("algorithm"), stated("lock"));
        let most = match (algorithm.as_deref(), lock.as_deref()) {
            (Some("instant"), _) => Method::Instant,
            (_, Some("none")) => Method::Rebuild,
            (Some("inplace" | "nocopy"), _) => Method::Locked,
            _ => Method::Copy,
        };
        match method {
            // The server refuses whatever is worse than what the statement allows.
            Method::LikelyCopy if most < method => method = most.min(Method::Rebuild),
            _ if method > most => {
                let message =
                    format!("the server refuses this ALGORITHM or LOCK, since the change needs {}", method.clause());
                self.fails(&message, Rule::CopiesTable.hint());
                return;
            }
            _ => {}
        }
        method = method.max(match (algorithm.as_deref(), lock.as_deref()) {
            (Some("copy"), _) => Method::Copy,
            (_, Some("shared" | "exclusive")) => Method::Locked,
            (Some("inplace"), _) => Method::InPlace,
            _ => Method::Instant,
        });
        let name = shown(table);
        let (rule, message) = match method {
            Method::Instant => (Rule::OnlineChange, format!("changes `{name}` instantly")),
            Method::InPlace => (Rule::OnlineChange, format!("changes `{name}` in place, while reads and writes go on")),
            Method::Rebuild => {
                (Rule::OnlineChange, format!("rebuilds `{name}` in place, while reads and writes go on"))
            }
            Method::Locked => {
                (Rule::BlocksWrites, format!("changes `{name}` in place, and blocks writes until it is done"))
            }
            Method::LikelyCopy => (
                Rule::CopiesTable,
                format!("copies all of `{name}` and blocks writes, if the column's type or collation changes"),
            ),
            Method::Copy => (Rule::CopiesTable, format!("copies all of `{name}`, and blocks writes until it is done")),
        };
        let is_online = rule == Rule::OnlineChange;
        let pinned = match () {
            () if method >= Method::LikelyCopy || algorithm.is_some() || lock.is_some() => None,
            // These take no further clause.
            () if self.statement.is("optimize") => None,
            () if options.has("partition") || options.has("tablespace") => None,
            () if self.statement.is("alter") => Some(format!("{}, {}", self.statement.text(), method.clause())),
            () => Some(format!("{} {}", self.statement.text(), method.clause().replace(',', ""))),
        };
        if let Some(remark) =
            self.about(table, if is_online { Severity::Note } else { Severity::Error }, rule, &message)
        {
            let blocks = if is_online { "other schema changes" } else { "writes" };
            remark.suggest(pinned.as_slice()).finding.lock =
                Some(Lock { mode: method.clause().into(), blocks: blocks.into() });
        }
        self.ask_for_timeout("SET lock_wait_timeout = 2");
    }
}

/// Whether a server is MySQL 8.0.29 or later.
pub(super) fn follows_these_rules(server: &Server) -> bool {
    let Some(version) = server.version.strip_prefix("MySQL ") else { return false };
    let numbers: Vec<u32> = version.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    // Vitess and TiDB borrow MySQL's version, and have rules of their own.
    numbers >= vec![8, 0, 29] && !["Vitess", "TiDB"].iter().any(|other| version.contains(other))
}

fn is_innodb(table: &Table) -> bool {
    table.storage.as_ref().is_none_or(|engine| engine.eq_ignore_ascii_case("innodb"))
}

/// Whether a column can be added or dropped without a rebuild.
fn has_instant_columns(table: &Table) -> bool {
    is_innodb(table) && !table.indexes.iter().any(|index| index.is_fulltext)
}

/// A type's name with its attributes, and what its bracket holds.
fn type_parts(type_name: &str) -> (String, String) {
    let (name, rest) = type_name.split_once('(').unwrap_or((type_name, ""));
    let (inside, attributes) = rest.rsplit_once(')').unwrap_or(("", ""));
    let name = format!("{name} {attributes}").to_lowercase();
    let words = name.split_whitespace().filter(|word| *word != "signed").map(|word| match word {
        "integer" => "int",
        "bool" | "boolean" => "tinyint",
        "numeric" | "dec" => "decimal",
        word => word,
    });
    let name = words.collect::<Vec<_>>().join(" ");
    let inside = inside.split(',').map(str::trim).collect::<Vec<_>>().join(",");
    let inside = match name.split(' ').next() {
        // The width of an integer is only for display.
        Some("tinyint" | "smallint" | "mediumint" | "int" | "bigint") => String::new(),
        Some("decimal") if !inside.contains(',') => format!("{},0", if inside.is_empty() { "10" } else { &inside }),
        _ => inside,
    };
    (name, inside)
}

fn retyping(old: &Column, new: &Column) -> Method {
    let ((old_name, old_size), (new_name, new_size)) = (type_parts(&old.type_name), type_parts(&new.type_name));
    let charset = old.charset.as_deref().unwrap_or("utf8mb4");
    if old_name != new_name || new.charset.as_deref().unwrap_or("utf8mb4") != charset {
        return Method::Copy;
    }
    let width = match charset {
        _ if old_name == "varbinary" => 1,
        "utf8mb4" | "utf16" | "utf32" | "gb18030" => 4,
        "utf8" | "utf8mb3" | "ujis" => 3,
        "ucs2" | "gbk" | "big5" | "sjis" | "euckr" => 2,
        _ => 1,
    };
    let bytes = |size: &str| size.parse::<u32>().ok().map(|length| length.saturating_mul(width));
    let stored_bytes = |labels: &str| {
        let count = labels.split("','").count();
        if old_name == "set" { count.div_ceil(8).min(5) } else { count.div_ceil(255).min(2) }
    };
    match (old_name.as_str(), bytes(&old_size), bytes(&new_size)) {
        _ if old_size == new_size => Method::Instant,
        // A length of 256 bytes or more is stored in two bytes.
        ("varchar" | "varbinary", Some(old), Some(new)) if new > old && (old < 256) == (new < 256) => Method::InPlace,
        ("enum" | "set", ..)
            if new_size.starts_with(&(old_size.clone() + ","))
                && stored_bytes(&old_size) == stored_bytes(&new_size) =>
        {
            Method::Instant
        }
        _ => Method::Copy,
    }
}

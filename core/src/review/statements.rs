//! The statements that PostgreSQL and MySQL share.

use super::{
    Severity,
    cursor::{Cursor, LONGEST_NAME},
    elements::{ColumnDefinition, Constraint},
    locks::Mode,
    reviewer::Reviewer,
};
use crate::{Rule, TableName, catalog::TableKind, finding::excerpt, text::unquote};

impl<'t> Reviewer<'_, '_, 't> {
    /// Any statement of a script.
    pub fn any_statement(&mut self) {
        let mut rest = self.statement;
        self.check_names();
        match self.is_postgres() {
            true => self.check_new_labels(),
            false => self.note_implicit_commit(),
        }
        if rest.eat_any(&["begin", "start transaction"]) {
            self.begin();
        } else if rest.eat_any(&["commit", "end", "rollback", "abort"]) {
            self.end(rest);
        } else if rest.eat("set") {
            self.set(rest);
        } else if rest.eat("reset") {
            self.reset(rest);
        } else if rest.eat("use") {
            self.session.schema.search_path = vec![rest.name()];
        } else if rest.is_any(&["call", "execute"]) {
            self.say(Severity::Warning, Rule::OpaqueCode, &rest.word().to_uppercase())
                .hint("review that code by itself");
        } else if rest.is_any(&["insert", "replace", "update", "delete", "merge", "with", "select", "perform", "copy"])
        {
            self.rows_statement(rest);
        } else if !self.create(rest) && !self.table_statement() {
            self.drop_object();
            self.check_compatibility();
            match self.is_postgres() {
                true => self.postgres_object(),
                false => self.mysql_maintenance(),
            }
        }
    }

    /// The statements that change one table. It says whether this is one.
    pub fn table_statement(&mut self) -> bool {
        let mut rest = self.statement;
        if rest.eat_any(&["drop table", "drop tables", "drop temporary table", "drop materialized view"]) {
            rest.eat("if exists");
            rest.tables().iter().for_each(|table| self.drop_table(table));
        } else if rest.eat("truncate") {
            rest.eat("table");
            self.truncate(rest.tables());
        } else {
            return if self.is_postgres() { self.postgres_table() } else { self.mysql_table() };
        }
        true
    }

    fn check_names(&mut self) {
        let tokens = self.statement.tokens;
        let long = self.statement.all_positions().filter(|at| at.word().len() > LONGEST_NAME && tokens.is_name(at.at));
        for name in long.map(|at| unquote(at.word())) {
            if self.is_postgres() && name.len() > LONGEST_NAME {
                self.say(Severity::Warning, Rule::LongName, &name);
            } else if name.chars().count() > 64 && self.statement.is_any(&["create", "alter"]) {
                self.fails(&format!("the name `{}` is longer than 64 characters", excerpt(&name)), "shorten it");
            }
        }
    }

    /// CREATE TABLE, and whatever else makes something that holds rows. It says whether this is such a statement.
    fn create(&mut self, mut rest: Cursor<'t>) -> bool {
        if !rest.eat("create") {
            return false;
        }
        let replaces = rest.eat("or replace");
        while rest.eat_any(&["global", "local", "temporary", "temp", "unlogged"]) {}
        if !rest.eat_any(&["table", "materialized view"]) {
            return false;
        }
        let may_exist = rest.eat("if not exists");
        let name = rest.table();
        if may_exist && self.session.schema.get(&name).is_complete {
            return true;
        }
        if replaces {
            self.drop_table(&name);
        }
        let parent = rest.eat("partition of").then(|| rest.table());
        let elements = rest.bracket();
        let is_copy = rest.has("as") || rest.has("select");
        let has_others =
            is_copy || parent.is_some() || rest.is("like") || elements.is_some_and(|list| list.has("like"));
        let is_partitioned = self.is_postgres() && rest.has("partition by");
        let may_be_old = may_exist && !self.session.schema.has_catalog();
        let relation = self.session.schema.create(&name);
        relation.may_be_old = may_be_old;
        (relation.is_filled, relation.is_complete) = (is_copy, !has_others);
        relation.table.kind = if is_partitioned { TableKind::Partitioned } else { TableKind::Table };
        if is_copy && !rest.has("with no data") {
            self.reads_sources(rest);
        }
        for element in elements.into_iter().flat_map(Cursor::list).filter(|element| !element.is("like")) {
            match Constraint::read(element) {
                Some(constraint) => self.record_constraint(&name, &constraint),
                None => self.record_column(&name, &ColumnDefinition::read(element)),
            }
        }
        if let Some(parent) = parent {
            self.lock(&parent, Mode::AccessExclusive);
            self.adopt(&parent, &name);
        }
        let inherited = rest.after("inherits").and_then(|mut list| list.bracket());
        self.lock_related(inherited.into_iter().flat_map(Cursor::tables), Mode::ShareUpdateExclusive);
        true
    }

    pub fn record_column(&mut self, table: &TableName, definition: &ColumnDefinition<'_>) {
        let relation = self.session.schema.get(table);
        let may_be_old = !relation.is_complete && self.part.has("if not exists");
        if !relation.is_new && !may_be_old {
            self.session.new_columns.push((self.session.schema.resolve(table), definition.name.clone()));
        }
        self.check_counter(table, definition);
        self.session.schema.get(table).table.columns.push(definition.column());
        definition.constraints().iter().for_each(|constraint| self.record_constraint(table, constraint));
    }

    pub fn record_constraint(&mut self, table: &TableName, constraint: &Constraint<'_>) {
        self.lock_related(constraint.parent.clone(), Mode::ShareRowExclusive);
        // MySQL makes the index by itself.
        if constraint.parent.is_some() && self.is_postgres() {
            self.session.new_keys.push((self.session.line, table.clone(), constraint.columns.clone()));
            self.check_reference(table, constraint);
        }
        self.session.schema.add_constraint(table, constraint);
    }

    fn drop_table(&mut self, name: &TableName) {
        self.lock(name, Mode::AccessExclusive);
        let is_derived = self.statement.is("drop materialized");
        let severity = if is_derived { Severity::Warning } else { Severity::Error };
        let kind = if is_derived { "materialized view" } else { "table" };
        self.about(name, severity, Rule::DropsObject, &format!("the {kind} `{name}` with all its rows"));
        let table = self.session.schema.remove(name).table;
        let referrers = table.referenced_by.into_iter().filter(|_| self.statement.has("cascade")).map(|key| key.child);
        let parents = if table.is_partition { table.parents } else { Vec::new() };
        let related: Vec<_> =
            table.foreign_keys.into_iter().map(|key| key.parent).chain(referrers).chain(parents).collect();
        let own = table.name;
        self.lock_related(related.into_iter().filter(|other| *other != own), Mode::AccessExclusive);
    }

    fn truncate(&mut self, mut tables: Vec<TableName>) {
        let cascades = self.statement.has("cascade") && !self.is_alone;
        let mut seen = Vec::new();
        tables.reverse();
        while let Some(table) = tables.pop() {
            let resolved = self.session.schema.resolve(&table);
            if seen.contains(&resolved) {
                continue;
            }
            seen.push(resolved);
            self.lock(&table, Mode::AccessExclusive);
            self.about(&table, Severity::Error, Rule::Truncates, &table.to_string());
            let relation = self.session.schema.get(&table);
            if cascades && relation.is_complete {
                tables.extend(relation.table.referenced_by.iter().map(|key| key.child.clone()));
            } else if cascades {
                self.about(&table, Severity::Error, Rule::Cascades, &format!("the rows of `{table}`"));
            }
        }
    }

    /// A DROP of anything but a table or an index.
    fn drop_object(&mut self) {
        let mut rest = self.statement;
        if !rest.eat("drop") {
            return;
        }
        let (kind, cascades) = (rest.name().to_lowercase(), rest.has("cascade"));
        rest.eat("if exists");
        let name = rest.table();
        let object = format!("the {kind} `{name}`");
        match kind.as_str() {
            "database" => _ = self.say(Severity::Error, Rule::DropsDatabase, &object),
            "schema" if cascades || !self.is_postgres() => _ = self.say(Severity::Error, Rule::DropsDatabase, &object),
            "owned" => _ = self.say(Severity::Error, Rule::DropsSeveral, "all that a role owns"),
            // The columns of such a type go with it.
            "type" | "domain" | "extension" | "collation" if cascades => {
                _ = self.say(Severity::Error, Rule::Cascades, &object)
            }
            "view" | "function" | "procedure" | "sequence" if cascades => {
                _ = self.say(Severity::Warning, Rule::Cascades, &object)
            }
            "trigger" | "policy" if rest.after("on").is_some_and(|mut rest| self.is_new(&rest.table())) => {}
            "view" | "function" | "procedure" | "sequence" | "trigger" | "policy" => {
                self.warn_unless_restored(Rule::DropsObject, &object, format!("{kind} {}", name.name));
            }
            _ => {}
        }
    }

    pub fn drop_column(&mut self, table: &TableName, column: &str) {
        let own = (self.session.schema.resolve(table), column.to_owned());
        if !self.session.new_columns.contains(&own) {
            let subject = format!("the column `{column}` of `{table}` with all its values");
            self.about(table, Severity::Error, Rule::DropsObject, &subject);
        }
        let table = &mut self.session.schema.get(table).table;
        table.columns.retain(|other| other.name != column);
        let (dropped, kept) = table.foreign_keys.drain(..).partition::<Vec<_>, _>(|key| key.columns.contains(&own.1));
        table.foreign_keys = kept;
        self.lock_related(dropped.into_iter().map(|key| key.parent), Mode::AccessExclusive);
    }

    pub fn rename_column(&mut self, table: &TableName, old: &str, new: &str) {
        self.breaks_clients(table, old, &[]);
        let columns = &mut self.session.schema.get(table).table.columns;
        columns.iter_mut().filter(|column| column.name == old).for_each(|column| new.clone_into(&mut column.name));
    }

    pub fn rename_table(&mut self, old: &TableName, new: &TableName, steps: &[String]) {
        self.breaks_clients(old, &old.name, steps);
        self.session.schema.rename(old, new);
    }

    pub fn breaks_clients(&mut self, table: &TableName, name: &str, steps: &[String]) {
        let lock = self.is_postgres().then(|| Mode::AccessExclusive.into());
        if let Some(remark) = self.about(table, Severity::Warning, Rule::BreaksClients, name) {
            remark.suggest(steps).finding.lock = lock;
        }
    }
}

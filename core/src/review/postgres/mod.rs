//! PostgreSQL's statements, but for ALTER TABLE and those about indexes.

mod alter;
mod columns;
mod constraints;
mod indexes;
mod types;

use super::{
    Severity,
    cursor::Cursor,
    elements::ColumnDefinition,
    locks::Mode,
    reviewer::{Reviewer, shown},
};
use crate::{Rule, TableName, catalog::Domain, finding::excerpt};

/// Whether an option is on, as in `VACUUM FULL` and `VACUUM (FULL, ANALYZE)`.
fn is_on(options: Option<Cursor<'_>>, name: &str) -> bool {
    options.and_then(|options| options.after(name)).is_some_and(|value| !value.is_any(&["false", "off", "0"]))
}

impl<'t> Reviewer<'_, '_, 't> {
    pub(super) fn postgres_table(&mut self) -> bool {
        let mut rest = self.statement;
        if rest.eat_any(&["alter table", "alter view", "alter materialized view", "alter foreign table"]) {
            self.alter_table(rest);
        } else if rest.eat_any(&["create index", "create unique index"]) {
            self.create_index(rest);
        } else if rest.eat("drop index") {
            self.drop_index(rest);
        } else if rest.eat("reindex") {
            self.reindex(rest);
        } else if rest.eat_any(&["vacuum", "analyze", "analyse", "cluster"]) {
            self.vacuum(rest);
        } else if rest.eat("refresh materialized view") {
            let is_concurrent = rest.eat("concurrently");
            let view = rest.table();
            self.lock(&view, if is_concurrent { Mode::Exclusive } else { Mode::AccessExclusive });
            if !is_concurrent && !rest.has("no data") {
                let steps = [format!("REFRESH MATERIALIZED VIEW CONCURRENTLY {}", self.beside(&view, &view.name))];
                self.blocks(&view, Mode::AccessExclusive, Rule::RebuildsTable, &steps);
            }
        } else {
            return false;
        }
        true
    }

    /// VACUUM, ANALYZE or CLUSTER.
    fn vacuum(&mut self, mut rest: Cursor<'t>) {
        let rebuilds = is_on(rest.bracket(), "full") || rest.eat("full") || self.statement.is("cluster");
        while rest.eat_any(&["freeze", "verbose", "analyze", "analyse"]) {}
        if self.statement.is("vacuum") || rebuilds && rest.is_empty() {
            self.refuse_in_transaction(&self.statement.word().to_uppercase());
        }
        if rebuilds && rest.is_empty() {
            self.say(Severity::Error, Rule::RebuildsTable, "every table");
        }
        for table in rest.after("on").unwrap_or(rest).tables() {
            match rebuilds {
                true => self.blocks(&table, Mode::AccessExclusive, Rule::RebuildsTable, &[]),
                false => self.lock(&table, Mode::ShareUpdateExclusive),
            }
        }
    }

    /// The statements about other objects, many of which lock a table too.
    pub(super) fn postgres_object(&mut self) {
        let mut rest = self.statement;
        let is_create = rest.eat_any(&["create or replace", "create"]);
        let table_after = |word| self.statement.after(word).map(|mut rest| rest.table());
        if self.statement.is_any(&[
            "create database",
            "drop database",
            "create tablespace",
            "drop tablespace",
            "alter system",
        ]) {
            self.refuse_in_transaction(&rest.tokens.heading(self.statement.at).0);
        } else if is_create && rest.is_any(&["trigger", "constraint trigger"]) {
            self.lock_related(table_after("on"), Mode::ShareRowExclusive);
        } else if is_create && rest.is("rule") {
            self.lock_related(table_after("to"), Mode::AccessExclusive);
        } else if rest.is_any(&[
            "policy",
            "alter policy",
            "drop policy",
            "drop trigger",
            "alter trigger",
            "drop rule",
            "alter rule",
        ]) {
            self.lock_related(table_after("on"), Mode::AccessExclusive);
        } else if is_create && rest.eat("view") || rest.eat_any(&["drop view if exists", "drop view"]) {
            let views = if is_create { vec![rest.table()] } else { rest.tables() };
            let known = self.session.schema.known;
            let exists = |view: &TableName| {
                let view = self.session.schema.resolve(view);
                known.table(view.schema.as_deref(), &view.name).is_some()
            };
            let views: Vec<_> = views.into_iter().filter(exists).collect();
            self.lock_related(views, Mode::AccessExclusive);
        } else if is_create && rest.is("statistics") {
            self.lock_related(table_after("from"), Mode::ShareUpdateExclusive);
        } else if rest.eat("comment on table") {
            self.lock(&rest.table(), Mode::ShareUpdateExclusive);
        } else if rest.eat("comment on column") {
            let mut table = Cursor { end: rest.before(&["is"]).end.saturating_sub(2), ..rest };
            self.lock(&table.table(), Mode::ShareUpdateExclusive);
        } else if rest.eat_any(&["lock table", "lock"]) {
            let named = rest
                .after("in")
                .map(|mode| mode.before(&["mode"]).text().split_whitespace().collect::<Vec<_>>().join(" "));
            let is_named =
                |mode: &Mode| named.as_deref().unwrap_or("access exclusive").eq_ignore_ascii_case(mode.name());
            Mode::ALL.into_iter().filter(is_named).for_each(|mode| self.lock_related(rest.tables(), mode));
        } else if is_create && rest.eat("function") {
            self.session.functions.insert(rest.table().name, !rest.has("immutable") && !rest.has("stable"));
        } else if is_create && rest.eat("domain") {
            self.create_domain(rest);
        } else if rest.eat("alter domain") {
            self.alter_domain(rest);
        } else if is_create && rest.eat("type") {
            self.session.transaction.iter_mut().for_each(|transaction| transaction.new_enums.push(rest.table().name));
        } else if rest.eat("alter type") {
            self.alter_enum(rest);
        } else if rest.eat("alter schema") && rest.has("rename") {
            self.say(Severity::Warning, Rule::BreaksClients, &rest.name());
        } else if rest.eat("alter index") && rest.has("set tablespace") {
            rest.eat("if exists");
            let index = rest.table();
            let table = self.session.schema.table_of_index(&index).unwrap_or(index);
            self.about(&table, Severity::Error, Rule::RebuildsTable, &shown(&table));
        }
    }

    fn create_domain(&mut self, mut rest: Cursor<'t>) {
        let name = rest.table();
        // From its name, or from AS, a domain reads like a column.
        let definition = ColumnDefinition::read(Cursor { at: rest.at - usize::from(!rest.is("as")), ..rest });
        let inherits = self.domain(definition.kind.text()).is_some_and(|base| base.is_constrained);
        let is_constrained = inherits || definition.has("check") || definition.has("not null");
        self.session.domains.push(Domain { name, base_type: definition.kind.text().to_owned(), is_constrained });
    }

    fn alter_domain(&mut self, mut rest: Cursor<'t>) {
        let name = rest.table().name;
        if rest.is_any(&["add", "set not null"]) {
            self.session
                .domains
                .iter_mut()
                .filter(|domain| domain.name.name == name)
                .for_each(|domain| domain.is_constrained = true);
        }
        if !rest.is_any(&["add", "set not null", "validate"]) || rest.has("not valid") {
            return;
        }
        let has_column = |table: &&crate::catalog::Table| {
            table.columns.iter().any(|column| types::is_named(&column.type_name, &name))
        };
        let users: Vec<_> = self.session.schema.tables().filter(has_column).map(|table| table.name.clone()).collect();
        users.iter().for_each(|table| self.blocks(table, Mode::Share, Rule::ScansTable, &[]));
        if self.domain(&self.quote(&name)).is_none() {
            self.say(Severity::Error, Rule::ScansTable, &format!("each table that uses {name}"));
        }
    }

    fn alter_enum(&mut self, mut rest: Cursor<'t>) {
        let name = rest.table().name;
        if rest.eat("rename value") {
            self.say(Severity::Warning, Rule::BreaksClients, &crate::text::unquote(rest.word()));
        } else if rest.eat_any(&["add value if not exists", "add value"])
            && let Some(transaction) = &mut self.session.transaction
            && !transaction.new_enums.contains(&name)
        {
            transaction.new_labels.push(rest.word().to_owned());
        }
    }

    /// `BEGIN; ALTER TYPE mood ADD VALUE 'calm'; UPDATE t SET mood = 'calm'` fails with "unsafe use of new value".
    pub(super) fn check_new_labels(&mut self) {
        let Some(transaction) = &self.session.transaction else { return };
        let statement = self.statement;
        let is_used = |label: &&String| statement.all_positions().any(|at| at.word() == *label);
        if !statement.is_any(&["alter type", "create type", "comment"])
            && let Some(label) = transaction.new_labels.iter().find(is_used)
        {
            let message = format!("uses the enum label {}, which is not committed yet", excerpt(label));
            self.fails(&message, "add the label in a migration of its own");
        }
    }
}

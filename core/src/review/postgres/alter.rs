//! ALTER TABLE: the lock of each action, and the actions on the table as a whole.

use crate::{
    Rule, TableName,
    finding::excerpt,
    review::{
        Severity,
        cursor::Cursor,
        elements::{ColumnDefinition, Constraint},
        locks::Mode,
        reviewer::{Reviewer, shown},
    },
};

/// The table of an ALTER TABLE.
pub(super) struct Target<'t> {
    pub table: TableName,
    /// The statement up to its first action, for the steps of a suggestion.
    pub alter: &'t str,
}

fn lock_of(mut action: Cursor<'_>) -> Mode {
    let is_of_column = !action.is("alter constraint") && action.eat_any(&["alter column", "alter"]);
    if is_of_column {
        action.skip();
    }
    let is_light = ["validate", "set statistics", "set (", "reset (", "cluster on", "set without cluster", "attach"];
    match () {
        () if action.all_positions().any(|at| at.is("user_catalog_table")) => Mode::AccessExclusive,
        () if action.is_any(&is_light) => Mode::ShareUpdateExclusive,
        () if action.is("detach") && (action.has("concurrently") || action.has("finalize")) => {
            Mode::ShareUpdateExclusive
        }
        () if action.is_any(&["enable", "disable"]) && action.has("trigger") => Mode::ShareRowExclusive,
        () if action.is("add") && action.has("foreign key") => Mode::ShareRowExclusive,
        () => Mode::AccessExclusive,
    }
}

impl<'t> Reviewer<'_, '_, 't> {
    pub(super) fn alter_table(&mut self, mut rest: Cursor<'t>) {
        if rest.is("all in tablespace") {
            self.say(Severity::Error, Rule::RebuildsTable, "every table of the tablespace");
            return;
        }
        let target = Target { table: self.altered_table(&mut rest), alter: self.statement.until(rest).text() };
        let is_move = rest.is_any(&["rename", "set schema"]);
        if self.is_alone && !is_move && !self.statement.is("alter table") {
            return;
        }
        for action in rest.list() {
            self.part = action;
            self.lock(&target.table, lock_of(action));
            self.action(&target, action);
            self.check_guarantees(&target.table, action);
        }
    }

    fn action(&mut self, target: &Target<'_>, mut action: Cursor<'t>) {
        let table = &target.table;
        if action.eat("add") {
            if let Some(constraint) = Constraint::read(action) {
                return self.add_constraint(target, &constraint);
            }
            action.eat("column");
            let may_exist = action.eat("if not exists");
            let definition = ColumnDefinition::read(action);
            let exists = self.session.schema.get(table).table.columns.iter().any(|own| own.name == definition.name);
            if exists && !may_exist {
                self.may_fail(&format!("`{}` has a column `{}` already", shown(table), excerpt(&definition.name)));
            }
            if !exists || !may_exist {
                self.add_column(target, &definition);
            }
        } else if action.eat("validate constraint") {
            let name = action.name();
            let checks = &mut self.session.schema.get(table).table.checks;
            checks.iter_mut().filter(|check| check.name == name).for_each(|check| check.is_unvalidated = false);
            self.reads_all_of(table);
        } else if action.eat_any(&["drop constraint if exists", "drop constraint"]) {
            let name = action.name();
            let key = self.session.schema.get(table).table.foreign_keys.iter().find(|key| key.name == name);
            let parent = key.map(|key| key.parent.clone());
            self.lock_related(parent, Mode::AccessExclusive);
            self.session.schema.drop_constraint(table, &name);
        } else if action.eat_any(&["drop column", "drop"]) {
            action.eat("if exists");
            self.drop_column(table, &action.name());
        } else if action.is_any(&["alter constraint", "rename constraint"]) {
            // The lock is all that these have to tell.
        } else if action.eat_any(&["alter column", "alter"]) {
            self.alter_column(target, &action.name(), action);
        } else if action.eat("rename to") {
            let new = TableName { schema: self.session.schema.resolve(table).schema, name: action.name() };
            let view = format!(
                "CREATE VIEW {} AS SELECT * FROM {}",
                self.beside(table, &new.name),
                self.beside(table, &table.name)
            );
            self.rename_table(table, &new, &[view]);
        } else if action.eat_any(&["rename column", "rename"]) {
            let old = action.name();
            action.eat("to");
            self.rename_column(table, &old, &action.name());
        } else if action.eat("set schema") && !self.is_alone {
            self.rename_table(table, &TableName::new(Some(&action.name()), &table.name), &[]);
        } else if action.is_any(&["set logged", "set unlogged", "set tablespace", "set access method"]) {
            if !self.session.schema.is_partitioned(table) {
                self.blocks(table, Mode::AccessExclusive, Rule::RewritesTable, &[]);
            }
        } else if action.eat("attach partition") {
            self.attach(table, &action.table());
        } else if action.eat("detach partition") {
            self.detach(table, &action.table(), action);
        } else if action.eat("inherit") {
            self.lock_related([action.table()], Mode::ShareUpdateExclusive);
        }
    }

    fn attach(&mut self, parent: &TableName, partition: &TableName) {
        self.lock_related([partition.clone()], Mode::AccessExclusive);
        let checks = &self.session.schema.get(partition).table.checks;
        if checks.iter().any(|check| !check.is_unvalidated) {
            let message = format!("checks every row of `{}`, unless its checks imply the bounds", shown(partition));
            if let Some(remark) = self.about(partition, Severity::Warning, Rule::ScansTable, "") {
                remark.finding.message = message;
            }
        } else if !self.is_alone {
            self.blocks(partition, Mode::AccessExclusive, Rule::ScansTable, &[]);
        }
        self.adopt(parent, partition);
    }

    /// A partition takes on its parent's foreign keys, and the parent the partition's rows.
    pub(in crate::review) fn adopt(&mut self, parent: &TableName, partition: &TableName) {
        let (parent_name, name) = (self.session.schema.resolve(parent), self.session.schema.resolve(partition));
        let child = self.session.schema.get(partition);
        (child.table.is_partition, child.table.parents) = (true, vec![parent_name]);
        let is_new = child.is_new;
        let relation = self.session.schema.get(parent);
        relation.is_new &= is_new;
        relation.table.children.push(name);
        let referenced: Vec<_> = relation.table.foreign_keys.iter().map(|key| key.parent.clone()).collect();
        self.lock_related(referenced, Mode::ShareRowExclusive);
    }

    fn detach(&mut self, parent: &TableName, partition: &TableName, rest: Cursor<'_>) {
        self.lock_related([partition.clone()], Mode::AccessExclusive);
        if rest.is("concurrently") {
            self.refuse_in_transaction("DETACH PARTITION CONCURRENTLY");
        } else if rest.is_empty() {
            let steps = [format!("{} CONCURRENTLY", self.statement.text())];
            if let Some(remark) = self.about(parent, Severity::Note, Rule::DetachNotConcurrent, &parent.to_string()) {
                remark.suggest(&steps);
            }
        }
        self.session.schema.get(partition).table.parents.clear();
        let name = self.session.schema.resolve(partition);
        let table = &mut self.session.schema.get(parent).table;
        table.children.retain(|child| *child != name);
        let referenced: Vec<_> = table.foreign_keys.iter().map(|key| key.parent.clone()).collect();
        self.lock_related(referenced, Mode::ShareRowExclusive);
    }
}

//! ALTER TABLE … ADD CONSTRAINT.

use std::collections::BTreeSet;

use super::{alter::Target, indexes::new_name};
use crate::{
    Rule, TableName,
    review::{
        cursor::Cursor,
        elements::{Constraint, ConstraintKind},
        locks::Mode,
        reviewer::Reviewer,
        session::version,
    },
};

impl Reviewer<'_, '_, '_> {
    pub(super) fn add_constraint(&mut self, target: &Target<'_>, constraint: &Constraint<'_>) {
        let adopted = constraint.body.after("using index").filter(|index| !index.is("tablespace"));
        match (constraint.kind, adopted) {
            (ConstraintKind::Foreign | ConstraintKind::Check | ConstraintKind::NotNull, _) => {
                self.add_checked(target, constraint)
            }
            (_, Some(mut index)) => return self.adopt_index(target, constraint, &index.name()),
            (_, None) => {
                let steps = self.index_first(target, constraint);
                self.blocks(
                    &target.table,
                    Mode::AccessExclusive,
                    Rule::UniqueUnderLock,
                    steps.as_deref().unwrap_or(&[]),
                );
            }
        }
        self.record_constraint(&target.table, constraint);
    }

    fn name_of(&self, target: &Target<'_>, constraint: &Constraint<'_>) -> String {
        let (columns, suffix) = match constraint.kind {
            _ if !constraint.name.is_empty() => return self.quote(&constraint.name),
            ConstraintKind::Foreign => (&constraint.columns[..], "fkey"),
            ConstraintKind::Unique => (&constraint.columns[..], "key"),
            ConstraintKind::Primary => (&[][..], "pkey"),
            _ => (&[][..], "check"),
        };
        self.quote(&new_name(&target.table, columns, suffix))
    }

    /// A constraint that every row is checked against.
    fn add_checked(&mut self, target: &Target<'_>, constraint: &Constraint<'_>) {
        let (table, is_key) = (&target.table, constraint.kind == ConstraintKind::Foreign);
        let [major, ..] = version(&self.session.schema.known.server);
        let must_validate = is_key && self.session.schema.is_partitioned(table) && (1..18).contains(&major);
        if !constraint.is_validated() {
            if must_validate {
                let message = "before PostgreSQL 18, a partitioned table takes no NOT VALID foreign key";
                self.fails(message, "add and validate the key on each partition, then add it to the parent");
            }
            return;
        }
        let name = self.name_of(target, constraint);
        let unchecked = format!("ADD CONSTRAINT {name} {} NOT VALID", constraint.body.text());
        let mut steps =
            vec![self.edited(self.part, &unchecked), format!("{} VALIDATE CONSTRAINT {name}", target.alter)];
        if must_validate {
            steps.clear();
            for partition in self.leaves(table) {
                let alter = format!("ALTER TABLE {}", self.beside(&partition, &partition.name));
                steps.extend([format!("{alter} {unchecked}"), format!("{alter} VALIDATE CONSTRAINT {name}")]);
            }
            steps.push(self.statement.text().to_owned());
        }
        let mode = if is_key { Mode::ShareRowExclusive } else { Mode::AccessExclusive };
        self.blocks(table, mode, Rule::ConstraintValidates, &steps);
    }

    /// The partitions that hold a table's rows.
    fn leaves(&mut self, table: &TableName) -> Vec<TableName> {
        let (mut unread, mut seen) = (vec![table.clone()], BTreeSet::new());
        while let Some(table) = unread.pop() {
            if seen.insert(table.clone()) {
                unread.extend(self.session.schema.get(&table).table.children.iter().cloned());
            }
        }
        self.session.schema.consulted.extend(seen.iter().cloned());
        seen.into_iter().filter(|table| !self.session.schema.is_partitioned(table)).collect()
    }

    /// The steps that build a key's index concurrently, where PostgreSQL can adopt one.
    fn index_first(&mut self, target: &Target<'_>, constraint: &Constraint<'_>) -> Option<Vec<String>> {
        let (table, body) = (&target.table, constraint.body);
        let is_plain =
            !body.has("with") && !body.has("using") && !body.all_positions().any(|at| at.is("without overlaps"));
        if constraint.kind == ConstraintKind::Exclusion || !is_plain || self.session.schema.is_partitioned(table) {
            return None;
        }
        let keys = body.positions().find(|at| at.is("("))?;
        let mut rest = keys;
        rest.skip();
        if rest.eat("include") {
            rest.skip();
        }
        let (name, keys) = (self.name_of(target, constraint), keys.until(rest).text());
        let nulls = if body.has("nulls not distinct") { " NULLS NOT DISTINCT" } else { "" };
        let kind = if constraint.kind == ConstraintKind::Primary { "PRIMARY KEY" } else { "UNIQUE" };
        Some(vec![
            format!("CREATE UNIQUE INDEX CONCURRENTLY {name} ON {} {keys}{nulls}", self.beside(table, &table.name)),
            self.edited(
                Cursor { end: rest.at, ..self.part },
                &format!("ADD CONSTRAINT {name} {kind} USING INDEX {name}"),
            ),
        ])
    }

    /// A primary key makes its columns NOT NULL, which is a scan even where the index is ready.
    fn adopt_index(&mut self, target: &Target<'_>, constraint: &Constraint<'_>, index: &str) {
        if self.session.schema.is_partitioned(&target.table) {
            self.fails(
                "a partitioned table cannot adopt an index",
                "add the constraint to each partition, then to the parent",
            );
        }
        let table = &self.session.schema.get(&target.table).table;
        let index = table.indexes.iter().find(|own| own.name == index && constraint.kind == ConstraintKind::Primary);
        let keys = index.iter().flat_map(|index| &index.keys).filter(|key| table.column(key).is_some());
        for column in keys.cloned().collect::<Vec<_>>() {
            self.set_not_null(target, &column);
        }
    }
}

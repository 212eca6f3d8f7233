//! Keys that will run out of numbers.

use super::{
    Severity,
    elements::{ColumnDefinition, Constraint, keys},
    reviewer::{Reviewer, shown},
};
use crate::{Rule, TableName, finding::excerpt};

impl Reviewer<'_, '_, '_> {
    fn integer_bits(&self, type_name: &str) -> Option<u32> {
        Some(match type_name.split([' ', '(']).next()?.to_ascii_lowercase().as_str() {
            "tinyint" => 8,
            "smallint" | "int2" | "smallserial" | "serial2" => 16,
            "mediumint" => 24,
            "serial" if !self.is_postgres() => 64,
            "int" | "integer" | "int4" | "serial" | "serial4" => 32,
            "bigint" | "int8" | "bigserial" | "serial8" => 64,
            _ => return None,
        })
    }

    pub fn check_counter(&mut self, table: &TableName, column: &ColumnDefinition<'_>) {
        if column.is_numbered()
            && let Some(bits @ ..64) = self.integer_bits(column.kind.text())
        {
            let (table, column) = (shown(table), excerpt(&column.name));
            let message =
                format!("`{column}` has {bits} bits, and inserts into `{table}` fail when its numbers run out");
            self.say(Severity::Note, Rule::NarrowKey, &message);
        }
    }

    /// PostgreSQL lets a foreign key be narrower than the key that it refers to.
    pub fn check_reference(&mut self, table: &TableName, key: &Constraint<'_>) {
        let Some(parent) = key.parent.as_ref().filter(|_| !self.is_alone) else { return };
        let mut referenced = key.body.after("references").map(keys).unwrap_or_default();
        if referenced.is_empty() {
            referenced.clone_from(&self.session.schema.get(parent).table.primary_key);
        }
        for (own, theirs) in key.columns.iter().zip(&referenced) {
            let mut bits = |table, column: &str| {
                let type_name = self.session.schema.get(table).table.column(column)?.type_name.clone();
                self.integer_bits(&type_name)
            };
            if let (Some(bits), Some(needed)) = (bits(table, own), bits(parent, theirs))
                && bits < needed
            {
                let (own, parent) = (excerpt(own), shown(parent));
                let message =
                    format!("`{own}` has {bits} bits, and the key of `{parent}` that it must hold has {needed}");
                self.say(Severity::Warning, Rule::NarrowKey, &message);
            }
        }
    }
}

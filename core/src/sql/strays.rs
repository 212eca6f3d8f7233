//! SQLite resolves the columns of a CTE where the CTE is used, so they can come from the queries around any use.

use rustc_hash::FxHashSet;

use super::{
    scope::{Columns, Frame, is_key_alias, same},
    tree::{Name, Query},
    walk::Walker,
};
use crate::Dialect;

#[derive(Default)]
pub(super) struct Strays<'a> {
    /// How many frames lie outside the CTE that is being walked.
    outer_frames: Option<usize>,
    /// Columns that their own CTE is not known to supply.
    columns: Vec<Name<'a>>,
    /// The alias, schema and name of each table with denied columns that is in sight of a use.
    tables: FxHashSet<(&'a str, Option<&'a str>, &'a str)>,
    is_wanted: bool,
}

impl<'a> Strays<'a> {
    /// `depth` is that of the frame known to supply the column.
    pub fn note_column(&mut self, column: Name<'a>, depth: Option<usize>) {
        if self.outer_frames.is_some_and(|outer| depth.is_none_or(|depth| depth < outer)) {
            self.columns.push(column);
        }
    }

    /// The last of `frames` is the one whose FROM names a CTE.
    pub fn note_use(&mut self, frames: &[Frame<'a>]) {
        for frame in frames.iter().rev().skip(1).filter(|_| self.is_wanted) {
            let guarded =
                frame.visible().iter().filter_map(|relation| Some((relation.alias, relation.guarded_table()?)));
            let tables = guarded.chain(frame.inner_names.iter().copied());
            self.tables.extend(tables.map(|(alias, table)| (alias, table.qualifier, table.name)));
        }
    }
}

impl<'a> Walker<'_, '_, 'a> {
    pub(super) fn cte_body(&mut self, query: &'a Query<'a>) -> Columns<'a> {
        if self.tokens.dialect != Dialect::Sqlite || !self.report.rules.access.has_column_rules() {
            return self.query(query).columns;
        }
        (self.tracks_columns, self.strays.is_wanted) = (true, true);
        let outer = self.strays.outer_frames.replace(self.frames.len());
        let columns = self.query(query).columns;
        self.strays.outer_frames = outer;
        columns
    }

    pub(super) fn report_strays(&mut self) {
        let is = |a: &str, b: &str| same(Dialect::Sqlite, a, b);
        for column in &self.strays.columns {
            let span = self.tokens.name_span(column.at);
            let may_own = |(alias, ..): &&(&str, _, _)| column.qualifier.is_none_or(|name| is(name, alias));
            for (alias, schema, table) in self.strays.tables.iter().filter(may_own) {
                self.report.column(*schema, table, column.name, span);
                if is_key_alias(Dialect::Sqlite, column.name) || is(alias, column.name) {
                    self.report.whole_row(*schema, table, span);
                }
            }
        }
    }
}

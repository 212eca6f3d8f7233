//! PostgreSQL's row-level security can show a row to a read and keep it from an update or delete, which then skips it
//! without a word. So a prediction applies the write's own policies.

use std::borrow::Cow;

use sandal_core::catalog::Table;
use sandal_core::{Piece, Plan, Rows, Selection};

use super::SqlWriter;
use super::predict::{Subject, fails_the_write};
use crate::engine::{Ran, RowPolicy};
use crate::rows::{Caps, RowsBuilder};
use crate::{Result, Warning, WarningLevel};

/// The rows that row-level security keeps from a statement.
#[derive(Default, Clone, Copy)]
pub(super) struct Shielded {
    /// Those that a read has counted.
    pub rows: u64,
    /// There may be others.
    pub is_partial: bool,
}

impl SqlWriter<'_> {
    /// The statement's plan, in which each selection leaves out the rows that its write would skip.
    pub(super) async fn under_policies<'s>(&mut self, subject: Subject<'s>) -> Result<(Cow<'s, Plan>, Shielded)> {
        let (mut plan, mut shielded) = (Cow::Borrowed(subject.plan), Shielded::default());
        for (position, write) in subject.plan.writes.iter().enumerate() {
            let target = self.target(write).filter(|target| target.table.has_row_security);
            let (Some(target), Rows::Selected(selection)) = (target, &write.rows) else { continue };
            // Through a view, the policies may be those of its owner.
            let policy = match target.is_through_view() {
                true => RowPolicy::Unknown,
                false => self.session.row_policy(&target.table.name, write.action).await?,
            };
            let RowPolicy::Condition(condition) = policy else {
                shielded.is_partial |= policy == RowPolicy::Unknown;
                continue;
            };
            let passes = self.passes(target.table, &selection.qualifier, &condition);
            match self.count_selection(subject, &narrowed(selection, &format!("NOT {passes}"))).await {
                Ok(rows) => shielded.rows += rows,
                // A policy may read what the login cannot.
                Err(error) if !fails_the_write(&error) => {
                    shielded.is_partial = true;
                    continue;
                }
                Err(error) => return Err(error),
            }
            if let Some(write) = plan.to_mut().writes.get_mut(position) {
                write.rows = Rows::Selected(narrowed(selection, &passes));
            }
        }
        Ok((plan, shielded))
    }

    /// A policy knows the row by its table's name, whatever the statement calls it.
    fn passes(&self, table: &Table, qualifier: &str, condition: &str) -> String {
        let readable = table.columns.iter().filter(|column| !column.is_unreadable);
        let columns: Vec<_> =
            readable.map(|column| format!("{qualifier}.{}", self.dialect.quote(&column.name))).collect();
        let name = self.dialect.quote(&table.name.name);
        format!("EXISTS (SELECT FROM (SELECT {}) AS {name} WHERE {condition})", columns.join(", "))
    }

    pub(super) fn note_shielded(&mut self, shielded: Shielded) {
        self.trace.shielded = shielded;
        let notes = &mut self.trace.set.notes;
        notes.extend((shielded.rows > 0).then(|| left_alone(shielded.rows)));
        notes.extend(shielded.is_partial.then(|| "row-level security may leave some of these rows alone".into()));
    }

    pub(super) fn warn_of_shielded(&self, ran: &mut Ran) {
        let Shielded { rows, is_partial } = self.trace.shielded;
        let counts = self.trace.set.affected.zip(ran.direct).filter(|_| is_partial);
        let rows = rows + counts.map_or(0, |(listed, changed)| listed.saturating_sub(changed));
        if rows > 0 {
            let mut warned = RowsBuilder::new(Caps::NONE);
            warned.warn(Warning::new(WarningLevel::Warning, "01000", Some(&left_alone(rows))));
            ran.rows.followed_by(warned.finish());
        }
    }
}

fn left_alone(rows: u64) -> String {
    format!("row-level security keeps it from {rows} of the rows that its filter selects")
}

fn narrowed(selection: &Selection, condition: &str) -> Selection {
    let (mut narrowed, text) = (selection.clone(), |text: &str| Piece::Text(text.to_owned()));
    let filter = &mut narrowed.filter.0;
    if !filter.is_empty() {
        filter.insert(0, text("("));
        filter.push(text("\n) AND "));
    }
    filter.push(text(condition));
    narrowed
}

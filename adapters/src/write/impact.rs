//! The counts that a preview shows, and what they mean for its approval.

use sandal_core::{Dialect, Verdict};
use serde::{Deserialize, Serialize};

use super::ceiling::Split;
use super::query::{Counter, Source};
use super::survey::Survey;
use super::tally::count_tables;
use crate::{Database, Result};

/// A number of rows of one table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableRows {
    /// The table.
    pub table: String,
    /// Its rows.
    pub rows: u64,
}

/// The counts of a [`Preview`](super::Preview).
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Impact {
    /// The rows that the statement selects, inserts or destroys, without cascades.
    pub affected: Option<u64>,
    /// The rows that foreign keys would delete or update besides, in each table that has any.
    pub cascades: Vec<TableRows>,
    /// The rows that a DROP or TRUNCATE would destroy, in each table that has any.
    pub lost: Vec<TableRows>,
    /// The most rows that an approval allows in all, cascades included, unless it names another number.
    pub ceiling: Option<u64>,
    /// It changes rows that could not all be counted, so an approval must name a ceiling or accept that there is none.
    pub uncounted: bool,
    /// A failure undoes all of it.
    pub atomic: bool,
    /// The triggers that would fire, as `name on table`.
    pub triggers: Vec<String>,
    /// What else a person should know before approving.
    pub notes: Vec<String>,
    pub(super) split: Option<Split>,
    pub(super) selects_every_row: bool,
    /// Something other than the verdict calls for a person.
    pub(super) must_ask: bool,
}

impl Database {
    pub(super) async fn impact(&self, survey: &Survey, verdict: &Verdict) -> Result<Impact> {
        let (plan, dialect) = (verdict.plan(), self.dialect());
        let counter = &mut Counter::new(Source::Pool(self));
        let own = survey.count_own(dialect, counter).await?;
        let lost = count_tables(&survey.lost, counter).await?;
        let cascades = if own.is_some() { count_tables(&survey.cascades, counter).await? } else { None };
        let has_rows = !plan.writes.is_empty() || !plan.lost.is_empty();
        let affected = match survey.selected.as_slice() {
            [] if survey.other_gap.is_some() && plan.writes.is_empty() => None,
            [] => own.zip(lost.as_ref()).filter(|_| has_rows).map(|(own, lost)| own.expected + lost.total()),
            selected => counter.sum(selected).await?,
        };
        let unheld = (!survey.can_hold_ceiling(dialect, verdict)).then_some("this engine cannot hold it to one");
        let gap = survey.own_gap.or(survey.other_gap).or(unheld).map(str::to_owned).or(counter.gap.take());
        let split = match (own, &lost, &cascades) {
            (Some(own), Some(lost), Some(cascades)) if has_rows && gap.is_none() => {
                Some(Split { own: own.most + lost.total(), cascades: cascades.changes.clone() })
            }
            _ => None,
        };
        let cascades = cascades.unwrap_or_default();
        let dangerous = affected.unwrap_or(0) + cascades.total() > self.policy().threshold;
        let mut impact = Impact {
            affected,
            ceiling: split.as_ref().map(Split::total),
            uncounted: has_rows && split.is_none(),
            atomic: !survey.irreversible && !plan.outside_transaction,
            selects_every_row: dangerous
                && verdict.phrase.is_none()
                && survey.selects_every_row(dialect, counter).await?,
            cascades: cascades.rows,
            lost: lost.unwrap_or_default().rows,
            triggers: survey.triggers.clone(),
            split,
            ..Impact::default()
        };
        // MySQL and MongoDB commit all DDL on its own, but undo a statement that fails.
        let can_stop_halfway = match dialect {
            Dialect::Mysql | Dialect::Mongodb => !impact.atomic && !plan.writes.is_empty(),
            Dialect::Postgres | Dialect::Sqlite => !impact.atomic,
        };
        let cautions = [
            impact.uncounted.then(|| {
                format!("there is no full count and no ceiling: {}", gap.as_deref().unwrap_or("it cannot be read"))
            }),
            can_stop_halfway.then(|| "it cannot be rolled back, so a failure can leave it half done".into()),
            (survey.reaches_closed && !impact.cascades.is_empty())
                .then(|| "foreign keys reach a table that the access rules close".into()),
        ];
        impact.notes.extend(cautions.into_iter().flatten());
        impact.must_ask = !impact.notes.is_empty();
        if !impact.triggers.is_empty() {
            let note = "rows that triggers update or delete count against the ceiling; rows that they insert do not";
            impact.notes.push(note.into());
        }
        Ok(impact)
    }
}

//! Holds what a write did against what was approved.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::TableRows;
use super::survey::Survey;
use crate::engine::Applied;
use crate::{Error, Excess, Result};

/// How a stored preview names a table, without giving away one that the access rules close.
pub(super) fn key_of(id: &str) -> String {
    crate::digest(&id).chars().take(16).collect()
}

/// Rows, split as a preview shows them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Split {
    /// In the statement's own tables, and in any that no foreign key accounts for.
    pub own: u64,
    /// In each table that foreign keys reach.
    pub cascades: BTreeMap<String, u64>,
}

impl Split {
    pub fn total(&self) -> u64 {
        self.own + self.cascades.values().sum::<u64>()
    }

    /// What a write did. Rows that a trigger adds elsewhere, as to a history table, harm nothing and are left out.
    /// Rows that it updates or deletes count.
    pub fn of(applied: &Applied, survey: &Survey) -> Self {
        let direct = applied.direct.unwrap_or(0);
        let (mut split, mut in_targets) = (Self::default(), 0);
        for change in &applied.changes {
            let is_target = survey.targets.iter().any(|target| target.id == change.table);
            let inserted = if survey.inserted_into.contains(&change.table) { change.inserted } else { 0 };
            match (survey.cascades.iter().any(|cascade| cascade.id == change.table), is_target) {
                (true, false) => *split.cascades.entry(key_of(&change.table)).or_default() += change.changed,
                // The table refers to itself, so only the statement's own count tells the two kinds of row apart.
                (true, true) => {
                    let own = direct.saturating_sub(in_targets).min(change.changed + inserted);
                    split.cascades.insert(key_of(&change.table), change.changed + inserted - own);
                    (split.own, in_targets) = (split.own + own, in_targets + own);
                }
                (false, _) => split.own += change.changed + inserted,
            }
        }
        split.own = split.own.max(direct);
        split
    }

    /// The cascaded rows by name, for people.
    pub fn labelled(&self, survey: &Survey) -> Vec<TableRows> {
        let mut rows = self.cascades.clone();
        let tables = survey.cascades.iter().filter_map(|cascade| {
            let rows = rows.remove(&key_of(&cascade.id)).filter(|rows| *rows > 0)?;
            Some(TableRows { table: cascade.label.clone(), rows })
        });
        tables.collect()
    }
}

/// What was approved.
#[derive(Debug, Clone)]
pub(super) enum Ceiling {
    /// The preview's counts: each table is held to its own.
    Previewed(Split),
    /// One number for all tables together.
    Total(u64),
    None,
}

impl Ceiling {
    /// The most rows that the statement may change itself, if `cascaded` others change with them.
    pub fn own(&self, cascaded: u64) -> Option<u64> {
        match self {
            Self::Previewed(split) => Some(split.own),
            Self::Total(total) => Some(total.saturating_sub(cascaded)),
            Self::None => None,
        }
    }

    pub fn check(&self, actual: &Split, survey: &Survey) -> Result<()> {
        let hold = |approved, actual, place: &str| match actual > approved {
            true => Err(Error::exceeded(Excess { approved, actual }, place)),
            false => Ok(()),
        };
        let with_triggers = if survey.triggers.is_empty() { "" } else { ", counting those of its triggers" };
        match self {
            Self::None => Ok(()),
            Self::Total(total) if actual.total() > actual.own => hold(*total, actual.total(), ", counting cascades"),
            Self::Total(total) => hold(*total, actual.own, with_triggers),
            Self::Previewed(approved) => {
                let rows = |split: &Split, id: &str| split.cascades.get(&key_of(id)).copied().unwrap_or(0);
                let is_target = |id: &String| survey.targets.iter().any(|target| target.id == *id);
                let (inward, outward): (Vec<_>, Vec<_>) =
                    survey.cascades.iter().partition(|cascade| is_target(&cascade.id));
                hold(approved.own, actual.own, with_triggers)?;
                for cascade in inward {
                    let both = |split: &Split| split.own + rows(split, &cascade.id);
                    hold(both(approved), both(actual), &format!(" of `{}`, counting cascades", cascade.label))?;
                }
                outward.into_iter().try_for_each(|cascade| {
                    let place = format!(" of `{}` through a cascade", cascade.label);
                    hold(rows(approved, &cascade.id), rows(actual, &cascade.id), &place)
                })
            }
        }
    }
}

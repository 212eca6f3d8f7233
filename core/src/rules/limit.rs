//! The limit arithmetic.

use std::{borrow::Cow, ops::Range};

use bson::{Bson, Document};

use crate::Limits;

/// The limit that a read asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Asked {
    Nothing,
    Rows(u64),
    /// All rows, or a number known only when it runs.
    Open,
}

/// The limit that it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    /// Its own stands.
    Kept(u64),
    Imposed(u64),
}

pub(crate) fn bound(asked: Asked, limits: &Limits) -> Bound {
    match asked {
        Asked::Nothing => Bound::Imposed(limits.default_rows.min(limits.max_rows)),
        Asked::Rows(rows) if rows <= limits.max_rows => Bound::Kept(rows),
        Asked::Rows(_) | Asked::Open => Bound::Imposed(limits.max_rows),
    }
}

/// Where an imposed limit stands in the rewritten read, so that an adapter can ask for one row more.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Probe {
    #[default]
    Unchanged,
    /// In this range of the SQL.
    Number(Range<usize>),
    /// Twice in the SQL.
    Numbers(Range<usize>, Range<usize>),
    /// In the command's `limit`, or its pipeline's last stage.
    Command,
}

impl Probe {
    pub fn apply<'a>(&self, query: &'a str, row_limit: Option<u64>) -> Cow<'a, str> {
        let (first, second, rows) = match (self, row_limit) {
            (Self::Number(first), Some(rows)) => (first, None, rows),
            (Self::Numbers(first, second), Some(rows)) => (first, Some(second), rows),
            _ => return query.into(),
        };
        let (mut query, more) = (query.to_owned(), rows.saturating_add(1).to_string());
        for range in second.into_iter().chain([first]) {
            // A caller may have replaced the verdict's query.
            if query.get(range.clone()).is_some_and(|number| number.parse() == Ok(rows)) {
                query.replace_range(range.clone(), &more);
            }
        }
        query.into()
    }

    pub fn apply_to_command(&self, mut command: Document, row_limit: Option<u64>) -> Document {
        if let (Self::Command, Some(rows)) = (self, row_limit) {
            let more = Bson::Int64(i64::try_from(rows).unwrap_or(i64::MAX).saturating_add(1));
            match command.get_array_mut("pipeline").ok().and_then(|stages| stages.last_mut()?.as_document_mut()) {
                Some(stage) => stage.insert("$limit", more),
                None => command.insert("limit", more),
            };
        }
        command
    }
}

/// What runs in place of the caller's text.
#[derive(Debug, Default)]
pub(crate) struct Runnable {
    pub query: String,
    pub row_limit: Option<u64>,
    pub probe: Probe,
    pub dry_run: Vec<crate::DryRun>,
}

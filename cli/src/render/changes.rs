//! The rows that a write changes, with their values before and after.

use sandal_adapters::{Cause, Change, ChangeAction, Sample};
use serde_json::{Map, Value};

use super::screen::{counted, one_line, shorten};
use super::sheet::{Entry, Sheet};
use super::table;

/// A row that goes or comes is there to be recognised, so its long values are cut.
pub const GLIMPSE: usize = 32;

/// A value that is overwritten is there to be read.
const LONGEST_VALUE: usize = 240;

/// Such as `Cascades to order_items: 60 rows deleted`.
pub fn heading(change: &Change) -> String {
    let step = change.step.map_or_else(String::new, |step| format!("Step {step}. "));
    let how = match change.cause {
        Cause::Statement => "In",
        Cause::ForeignKey => "Cascades to",
        Cause::Trigger => "By a trigger, in",
    };
    let done = match change.action {
        ChangeAction::Insert => "inserted",
        ChangeAction::Update => "updated",
        ChangeAction::Delete => "deleted",
    };
    format!("{step}{how} {}: {} {done}", change.table, counted(change.rows, "row"))
}

/// The sampled rows, if there are any.
pub fn sample(change: &Change, width: usize) -> Option<String> {
    if change.sample.is_empty() {
        return None;
    }
    let drawn = match change.action {
        ChangeAction::Update => differences(&change.sample, width),
        ChangeAction::Insert | ChangeAction::Delete => whole_rows(&change.sample).glimpse(GLIMPSE, width),
    };
    let unshown = change.rows.saturating_sub(change.sample.len() as u64);
    Some(if unshown > 0 { format!("{drawn}\n+ {}", counted(unshown, "row")) } else { drawn })
}

fn whole_rows(samples: &[Sample]) -> Sheet {
    let fields = |sample: &Sample| {
        let values = sample.after.iter().chain(&sample.before).take(1).flatten();
        sample.key.iter().chain(values).map(|(name, value)| (name.clone(), value.clone())).collect()
    };
    Sheet::of_objects(samples.iter().map(fields))
}

/// A line for each value that is assigned.
fn differences(samples: &[Sample], width: usize) -> String {
    let text = |text: &str| one_line(&shorten(text, LONGEST_VALUE)).into_owned();
    let shown = |values: &Option<Map<String, Value>>, name: &str, absent: &str| {
        let value = values.as_ref().and_then(|values| values.get(name));
        value.map_or_else(|| absent.to_owned(), |value| text(Entry::of_field(value.clone()).text()))
    };
    let mut lines = Vec::new();
    for Sample { key, before, after } in samples {
        let pair = |(name, value): (&String, &Value)| format!("{name} {}", Entry::of_field(value.clone()).text());
        let mut row = text(&key.iter().map(pair).collect::<Vec<_>>().join(", "));
        let is_new = |name: &&String| !before.as_ref().is_some_and(|before| before.contains_key(*name));
        let names = before.iter().flat_map(Map::keys).chain(after.iter().flat_map(Map::keys).filter(is_new));
        for name in names {
            let (old, new) = (shown(before, name, "(none)"), shown(after, name, "(not known yet)"));
            lines.push(vec![std::mem::take(&mut row), text(name), old, new]);
        }
    }
    table::draw(&["row", "column", "before", "after"].map(str::to_owned), &lines, &[], Some(width))
}

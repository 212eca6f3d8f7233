//! One table's change, with its sampled rows before and after.

use maud::{Markup, html};
use sandal_adapters::{Cause, Change, ChangeAction, Sample, WriteState};
use serde_json::{Map, Value};

use super::layout::{rows, visible};

/// In a longer text the part that differs is marked.
const SHORT_TEXT: usize = 24;

pub fn render(change: &Change, state: WriteState) -> Markup {
    let done = match change.action {
        ChangeAction::Insert => "inserted",
        ChangeAction::Update => "updated",
        ChangeAction::Delete => "deleted",
    };
    let cause = match change.cause {
        Cause::Statement => "",
        Cause::ForeignKey => " through a foreign key",
        Cause::Trigger => " by a trigger",
    };
    let heading = html! {
        @if let Some(step) = change.step { span.muted { "Step " (step) " · " } }
        code { (visible(&change.table)) } " " @match state {
            WriteState::Applied | WriteState::Undone => span.(done) { (rows(change.rows)) " " (done) },
            WriteState::Declined | WriteState::Expired => span.muted { (rows(change.rows)) " not " (done) },
            _ => span.(done) { (rows(change.rows)) " to " (change.action.as_str()) },
        } span.muted { (cause) }
    };
    let unshown = change.rows.saturating_sub(change.sample.len() as u64);
    html! {
        @if change.sample.is_empty() {
            div.change { p.heading { (heading) } }
        } @else {
            details.change open[change.cause == Cause::Statement] {
                summary.heading { (heading) }
                div.scroll tabindex="0" role="group" aria-label={"Rows of " (visible(&change.table))} {
                    @if change.action == ChangeAction::Update { (updates(&change.sample)) } @else { (whole_rows(&change.sample, done)) }
                }
                @if unshown > 0 { p.more { "and " (rows(unshown)) " more" } }
            }
        }
    }
}

fn whole_rows(samples: &[Sample], done: &str) -> Markup {
    let fields = |sample: &Sample| -> Map<String, Value> {
        let values = sample.after.iter().chain(&sample.before).take(1).flatten();
        sample.key.iter().chain(values).map(|(name, value)| (name.clone(), value.clone())).collect()
    };
    let rows: Vec<_> = samples.iter().map(fields).collect();
    let names: Map<_, _> = rows.iter().flat_map(Map::keys).map(|name| (name.clone(), Value::Null)).collect();
    html! {
        table.rows.(done) {
            thead { tr { @for name in names.keys() { th scope="col" { (visible(name)) } } } }
            tbody { @for row in &rows { tr { @for name in names.keys() { td { (value(row.get(name), "")) } } } } }
        }
    }
}

fn updates(samples: &[Sample]) -> Markup {
    html! {
        table.updates {
            thead { tr { @for name in ["Row", "Column", "Before", "After"] { th scope="col" { (name) } } } }
            @for sample in samples { tbody { (update(sample)) } }
        }
    }
}

fn update(Sample { key, before, after }: &Sample) -> Markup {
    let names: Map<_, _> =
        before.iter().chain(after).flat_map(Map::keys).map(|name| (name.clone(), Value::Null)).collect();
    html! {
        @for (index, name) in names.keys().enumerate() {
            @let [old, new] = [before, after].map(|values| values.as_ref().and_then(|values| values.get(name)));
            tr.same[old == new] {
                @if index == 0 {
                    th.key scope="rowgroup" rowspan=(names.len()) {
                        @for (column, part) in key { div { span.muted { (visible(column)) } " " (value(Some(part), "")) } }
                    }
                }
                th.column scope="row" { (visible(name)) }
                td.before { del { (marked(old, new, "not set")) } }
                td.after { ins { (marked(new, old, "not known yet")) } }
            }
        }
    }
}

fn marked(own: Option<&Value>, other: Option<&Value>, absent: &str) -> Markup {
    let (Some(Value::String(text)), Some(Value::String(other))) = (own, other) else { return value(own, absent) };
    if text.len() <= SHORT_TEXT {
        return value(own, absent);
    }
    let [text, other]: [Vec<char>; 2] = [text, other].map(|text| visible(text).chars().collect());
    let start = text.iter().zip(&other).take_while(|(a, b)| a == b).count();
    let end = text.iter().skip(start).rev().zip(other.iter().skip(start).rev()).take_while(|(a, b)| a == b).count();
    let part = |from: usize, to: usize| text.iter().take(to).skip(from).collect::<String>();
    html! { (part(0, start)) mark { (part(start, text.len() - end)) } (part(text.len() - end, text.len())) }
}

/// Text is shown as it is. What is no text of the row's own is set apart by its style.
fn value(value: Option<&Value>, absent: &str) -> Markup {
    html! {
        @match value {
            None => span.none { (absent) },
            Some(Value::Null) => span.none { "NULL" },
            Some(Value::String(text)) if text.is_empty() => span.none { "empty" },
            Some(Value::String(text)) => (visible(text)),
            Some(other) => (visible(&other.to_string())),
        }
    }
}

//! Lets a connection take the placeholders of the driver that its caller is used to.
//!
//! The text is rewritten to the engine's own placeholders before it is judged, and the values are still bound.

use std::collections::{BTreeMap, HashMap};
use std::sync::{LazyLock, Mutex};

use sandal_adapters::{Dialect, Error, ErrorCode, Guard, Placeholder, Placeholders, Policy, Result, Rule, Span, Value};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::locked;

/// The values of a statement's parameters.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Params {
    Listed(#[schemars(with = "Vec<Json>")] Vec<Value>),
    Named(#[schemars(with = "BTreeMap<String, Json>")] BTreeMap<String, Value>),
}

/// A statement with the engine's own placeholders.
pub(crate) struct Native {
    pub query: String,
    pub params: Vec<Value>,
    pub offsets: Offsets,
}

/// Where the rewritten text and the caller's meet again, after each replacement.
pub(crate) struct Offsets(Vec<Meeting>);

struct Meeting {
    native: usize,
    written: usize,
}

impl Offsets {
    pub const SAME: Self = Self(Vec::new());

    /// The same stretch in the caller's text.
    pub fn written(&self, span: Span) -> Span {
        let offset = |native: usize| match self.0.iter().rfind(|meeting| meeting.native <= native) {
            Some(meeting) => meeting.written + (native - meeting.native),
            None => native,
        };
        Span { start: offset(span.start), end: offset(span.end) }
    }
}

/// The engine's own placeholders work in any `style`, so one policy can serve a guard and a connection. A text with no
/// parameters is left alone, as the drivers leave it.
pub(crate) fn to_native(dialect: Dialect, style: Placeholders, query: &str, params: Params) -> Result<Native> {
    let unchanged = |params| Ok(Native { query: query.to_owned(), params, offsets: Offsets::SAME });
    match params {
        Params::Listed(values) if values.is_empty() || style == Placeholders::Native || dialect == Dialect::Mongodb => {
            unchanged(values)
        }
        Params::Listed(values) => {
            let placeholders = reader(dialect, style).placeholders(query);
            let Some(last) = placeholders.iter().map(|placeholder| placeholder.position).max() else {
                refuse_misplaced(dialect, &[style], query)?;
                return unchanged(values);
            };
            if last + 1 != values.len() {
                let message = format!("the statement takes {} parameters, but {} were given", last + 1, values.len());
                return Err(bad(message).with_hint("pass one value for each placeholder, in order"));
            }
            Ok(rewrite(dialect, style, query, &placeholders, values))
        }
        Params::Named(values) if values.is_empty() => unchanged(Vec::new()),
        Params::Named(values) => by_name(dialect, query, &values),
    }
}

fn by_name(dialect: Dialect, query: &str, values: &BTreeMap<String, Value>) -> Result<Native> {
    for style in [Placeholders::Native, Placeholders::Pyformat, Placeholders::Named] {
        let placeholders = reader(dialect, style).placeholders(query);
        let names: Option<BTreeMap<_, _>> =
            placeholders.iter().map(|placeholder| Some((placeholder.position, placeholder.name.as_ref()?))).collect();
        let Some(names) = names.filter(|names| !names.is_empty()) else { continue };
        let value = |name: &String| {
            values.get(name).cloned().ok_or_else(|| bad(format!("no value was given for the parameter `{name}`")))
        };
        return Ok(rewrite(
            dialect,
            style,
            query,
            &placeholders,
            names.into_values().map(value).collect::<Result<_>>()?,
        ));
    }
    refuse_misplaced(dialect, &[Placeholders::Pyformat, Placeholders::Named], query)?;
    Err(bad("the parameters are given by name, but the statement has no named placeholders".into())
        .with_hint("write each as `:name` or `%(name)s`, or pass the values in order"))
}

/// In `LIKE '%smith' AND id = %s`, the cause is the first `%s`. The engine would blame the second.
fn refuse_misplaced(dialect: Dialect, styles: &[Placeholders], query: &str) -> Result<()> {
    if !reader(dialect, Placeholders::Native).placeholders(query).is_empty() {
        return Ok(());
    }
    let findings = styles.iter().flat_map(|style| reader(dialect, *style).check(query).findings);
    match findings.into_iter().find(|finding| finding.rule == Rule::BadParameter) {
        Some(finding) => Err(bad(finding.message).with_hint(finding.hint)),
        None => Ok(()),
    }
}

fn rewrite(dialect: Dialect, style: Placeholders, query: &str, found: &[Placeholder], values: Vec<Value>) -> Native {
    let mut writer =
        Writer { query, style, native: String::with_capacity(query.len()), copied: 0, meetings: Vec::new() };
    for placeholder in found {
        writer.copy_to(placeholder.span.start);
        match dialect {
            Dialect::Postgres => writer.replace(placeholder.span.end, &format!("${}", placeholder.position + 1)),
            _ => writer.replace(placeholder.span.end, "?"),
        }
    }
    writer.copy_to(query.len());
    let params = match dialect {
        Dialect::Postgres => values,
        // Each `?` takes a value of its own.
        _ => found.iter().filter_map(|placeholder| values.get(placeholder.position).cloned()).collect(),
    };
    Native { query: writer.native, params, offsets: Offsets(writer.meetings) }
}

struct Writer<'a> {
    query: &'a str,
    style: Placeholders,
    native: String,
    copied: usize,
    meetings: Vec<Meeting>,
}

impl Writer<'_> {
    /// Copies text that holds no placeholder, and undoes the style's escapes in it.
    fn copy_to(&mut self, end: usize) {
        let escape = match self.style {
            Placeholders::Native => None,
            Placeholders::Pyformat => Some(("%%", "%")),
            Placeholders::Named => Some(("\\:", ":")),
        };
        while let Some(text) = self.query.get(self.copied..end) {
            let Some((escape, sign, before)) =
                escape.and_then(|(escape, sign)| Some((escape, sign, text.split_once(escape)?.0)))
            else {
                self.native += text;
                break;
            };
            self.native += before;
            self.replace(self.copied + before.len() + escape.len(), sign);
        }
        self.copied = end;
    }

    fn replace(&mut self, end: usize, with: &str) {
        self.native += with;
        self.copied = end;
        self.meetings.push(Meeting { native: self.native.len(), written: end });
    }
}

/// A guard that only reads placeholders.
fn reader(dialect: Dialect, placeholders: Placeholders) -> Guard {
    static READERS: LazyLock<Mutex<HashMap<(&str, u8), Guard>>> = LazyLock::new(Mutex::default);
    let build = || Guard::new(dialect, Policy { placeholders, ..Policy::default() });
    locked(&READERS).entry((dialect.as_str(), placeholders as u8)).or_insert_with(build).clone()
}

fn bad(message: String) -> Error {
    Error::new(ErrorCode::InvalidArgument, message)
}

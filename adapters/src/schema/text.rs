//! The compact text form of a schema.

use std::fmt;

use sandal_core::Show;

use super::{Field, Schema, Table, TableKind};

/// Comments and expressions are other people's text, and one of them must not fill a prompt.
const MAX_TEXT_CHARS: usize = 200;

/// A CHECK can list a column's values, and a validator holds a whole schema.
const MAX_CHECK_CHARS: usize = 600;

const MAX_LABELS: usize = 50;

/// Room for the functions, where nothing else limits the text.
const FUNCTION_BYTES: usize = 4000;

/// Room for saying how much of a table was left out.
const ELLIPSIS_BYTES: usize = 60;

const MASKS_NOTE: &str = "-- A masked column comes back as *** or a token. It can be returned, counted, grouped, tested \
    for NULL, written, and joined to one with the same mask; with lookup, also tested for equality with a real value. \
    It cannot be sorted, matched by pattern or passed to a function, and a mask is never a value.\n";

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tables.iter().try_for_each(|table| writeln!(f, "{table}"))?;
        f.write_str(&self.notes(&self.tables, FUNCTION_BYTES))
    }
}

/// One line: `orders (~5000 rows): id integer PK, user_id integer -> users(id), note text?; index(user_id)`.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Line::of(self).within(usize::MAX, |_| false))
    }
}

impl Schema {
    /// The lines that follow `tables`: what masks allow, the functions that fit in `room`, and the server.
    pub(super) fn notes<'a>(&self, tables: impl IntoIterator<Item = &'a Table>, room: usize) -> String {
        let has_masks = tables.into_iter().flat_map(|table| &table.columns).any(|column| column.mask.is_some());
        let mut notes = if has_masks { MASKS_NOTE.to_owned() } else { String::new() };
        let mut listed = String::new();
        for (position, function) in self.functions.iter().enumerate() {
            listed += if position == 0 { "-- functions: " } else { ", " };
            if listed.len() + function.len() > room {
                listed += &format!("{} more", self.functions.len() - position);
                break;
            }
            listed += &one_line(function);
        }
        if !listed.is_empty() {
            notes.extend([&listed, "\n"]);
        }
        if !self.server.is_empty() {
            notes.extend(["-- ", &one_line(&self.server), "\n"]);
        }
        notes
    }
}

/// A table's line, in parts that can be left out.
pub(super) struct Line<'a> {
    table: &'a Table,
    head: String,
    columns: Vec<String>,
    constraints: Vec<String>,
}

impl<'a> Line<'a> {
    pub fn of(table: &'a Table) -> Self {
        let size = table.rows.map(|rows| format!("~{rows} rows"));
        let kind = match table.kind {
            TableKind::View => Some("view"),
            TableKind::MaterializedView => Some("materialized view"),
            TableKind::Table | TableKind::Collection => size.as_deref(),
        };
        let traits: Vec<_> = kind.into_iter().chain(table.read_only.then_some("read-only")).collect();
        let traits = if traits.is_empty() { String::new() } else { format!(" ({})", traits.join(", ")) };
        let head = format!("{}{traits}{}", table.reference, comment(table.comment.as_deref()));
        let columns = table.columns.iter().map(|column| column_text(table, column)).collect();
        Self { table, head, columns, constraints: constraints(table) }
    }

    pub fn len(&self) -> usize {
        self.head.len() + self.columns.iter().chain(&self.constraints).map(|part| part.len() + 2).sum::<usize>()
    }

    /// The line in about `most` bytes. It keeps the keys first, then the columns that `is_wanted` names, then the rest.
    pub fn within(&self, most: usize, is_wanted: impl Fn(&str) -> bool) -> String {
        let mut room = if self.len() <= most { most } else { most.saturating_sub(self.head.len() + ELLIPSIS_BYTES) };
        let mut fits = |part: &String| room.checked_sub(part.len() + 2).map(|left| room = left).is_some();
        let is_key = |name: &String| {
            self.table.primary_key.contains(name)
                || self.table.foreign_keys.iter().any(|key| key.columns.contains(name))
        };
        let mut kept: Vec<_> = self.table.columns.iter().zip(&self.columns).enumerate().collect();
        kept.sort_by_cached_key(|(_, (column, _))| (!is_key(&column.name), !is_wanted(&column.name)));
        kept.retain(|(_, (_, text))| fits(text));
        kept.sort_unstable_by_key(|(position, _)| *position);
        let mut line = self.head.clone();
        for (position, (_, (_, text))) in kept.iter().enumerate() {
            line.extend([if position == 0 { ": " } else { ", " }, text]);
        }
        if kept.len() < self.columns.len() {
            line += &format!(", … {} more columns (search for this table)", self.columns.len() - kept.len());
        }
        for constraint in self.constraints.iter().filter(|constraint| fits(constraint)) {
            line.extend(["; ", constraint]);
        }
        one_line(&line)
    }
}

fn column_text(table: &Table, column: &Field) -> String {
    let mut text = format!("{} {}{}", column.reference, column.type_name, if column.nullable { "?" } else { "" });
    if table.primary_key.contains(&column.name) {
        text += " PK";
    }
    // SQLite, which has no schemas, numbers every integer key.
    if let (Some(identity), Some(_)) = (&column.identity, &table.schema) {
        text += if identity == "always" { " identity always" } else { " identity" };
    }
    // MySQL's type lists its labels.
    if !column.labels.is_empty() && !column.type_name.contains('\'') {
        let quoted = |label: &String| format!("'{}'", cut(label, MAX_TEXT_CHARS).replace('\'', "''"));
        let labels = column.labels.iter().take(MAX_LABELS).map(quoted).collect::<Vec<_>>().join(", ");
        text += &format!(" in ({labels}{})", if column.labels.len() > MAX_LABELS { ", …" } else { "" });
    }
    for (word, expression) in [("default", &column.default), ("generated as", &column.generated)] {
        text.extend(expression.iter().map(|expression| format!(" {word} {}", cut(expression, MAX_TEXT_CHARS))));
    }
    if let Some(mask) = column.mask {
        let show = match mask.show {
            Show::Hidden => "hidden",
            Show::Last4 => "last4",
            Show::Token => "token",
        };
        text += &format!(" masked({show}{})", if mask.lookup { ", lookup" } else { "" });
    }
    for key in table.foreign_keys.iter().filter(|key| key.columns == std::slice::from_ref(&column.name)) {
        text += &format!(" -> {}({})", key.table, key.references.join(", "));
        text += if key.on_delete == "cascade" { " cascade" } else { "" };
    }
    text + &comment(column.comment.as_deref())
}

fn constraints(table: &Table) -> Vec<String> {
    let written = |names: &[String]| {
        let reference =
            |name: &String| table.columns.iter().find(|column| column.name == *name).map(|it| &it.reference);
        names.iter().map(|name| cut(reference(name).unwrap_or(name), MAX_TEXT_CHARS)).collect::<Vec<_>>().join(", ")
    };
    let keys = table.foreign_keys.iter().filter(|key| key.columns.len() > 1);
    let keys = keys.map(|key| format!("({}) -> {}({})", written(&key.columns), key.table, key.references.join(", ")));
    let checks = table.checks.iter().map(|condition| format!("check({})", cut(condition, MAX_CHECK_CHARS)));
    let indexes = table.indexes.iter().map(|index| {
        let only = index.predicate.iter().map(|predicate| format!(" where {}", cut(predicate, MAX_TEXT_CHARS)));
        let kind = if index.unique { "unique" } else { "index" };
        format!("{kind}({}){}", written(&index.columns), only.collect::<String>())
    });
    keys.chain(checks).chain(indexes).collect()
}

fn comment(comment: Option<&str>) -> String {
    comment.map_or_else(String::new, |text| format!(" /* {} */", cut(text, MAX_TEXT_CHARS).replace("*/", "* /")))
}

fn cut(text: &str, most: usize) -> String {
    format!("{text:.most$}{}", if text.chars().nth(most).is_some() { "…" } else { "" })
}

/// Turns control characters into spaces, so that a name or comment cannot start a line or drive a terminal.
pub(super) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

//! A result as named columns of text, the same for SQL rows and MongoDB documents.

use std::collections::HashMap;

use comfy_table::CellAlignment;
use sandal_adapters::{Cell, Rows};
use serde_json::{Map, Value};
use unicode_width::UnicodeWidthStr;

use super::screen::{counted, lines, one_line, shorten};
use super::table;

/// On a terminal a longer value is cut. `--json`, `--csv` and a pipe get all of it.
const LONGEST_CELL: usize = 500;

/// A longer document within a document is laid out over several lines.
const LONGEST_NESTED: usize = 60;

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Null,
    /// The number as the engine gave it, which a double might not hold.
    Number(String),
    Text(String),
    /// A document or an array within a document, as JSON on one line.
    Nested(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// A table, unless that would not fit or would break up a value's lines.
    Fitted,
    /// One field a line.
    Expanded,
}

impl Entry {
    pub fn text(&self) -> &str {
        match self {
            Self::Null => "NULL",
            Self::Number(text) | Self::Text(text) | Self::Nested(text) => text,
        }
    }

    /// Its value, if it is a finite number.
    pub fn number(&self) -> Option<f64> {
        let Self::Number(text) = self else { return None };
        text.parse().ok().filter(|value: &f64| value.is_finite())
    }

    /// The value with its own lines and indentation, safe to print.
    fn laid_out(&self) -> String {
        match self {
            Self::Nested(json) if json.len() > LONGEST_NESTED => {
                lines(&serde_json::from_str::<Value>(json).map_or_else(|_| json.clone(), |value| format!("{value:#}")))
            }
            // A lone carriage return, or one before a line break, is part of the value.
            _ => self
                .text()
                .split('\n')
                .map(|line| one_line(&line.replace('\t', "    ")).into_owned())
                .collect::<Vec<_>>()
                .join("\n"),
        }
    }

    fn of_cell(cell: Cell) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Int(_) | Cell::UInt(_) | Cell::Float(_) | Cell::Decimal(_) => Self::Number(cell.to_string()),
            _ => Self::Text(cell.to_string()),
        }
    }

    pub fn of_field(field: Value) -> Self {
        let wrapped = field.as_object().filter(|object| object.len() == 1).and_then(|object| object.iter().next());
        match (&field, wrapped.map(|(key, value)| (key.as_str(), value.as_str()))) {
            (Value::Null, _) => Self::Null,
            (Value::Number(number), _) => Self::Number(number.to_string()),
            (Value::String(text), _) => Self::Text(text.clone()),
            (_, Some(("$numberLong" | "$numberDecimal" | "$numberDouble", Some(text)))) => {
                Self::Number(text.to_owned())
            }
            (_, Some(("$oid" | "$date", Some(text)))) => Self::Text(text.to_owned()),
            (Value::Bool(_), _) => Self::Text(field.to_string()),
            _ => Self::Nested(field.to_string()),
        }
    }
}

pub struct Sheet {
    pub names: Vec<String>,
    pub rows: Vec<Vec<Entry>>,
}

impl From<&Rows> for Sheet {
    fn from(rows: &Rows) -> Self {
        if rows.columns().is_empty() {
            return Self::of_objects(rows.iter().map(|document| match serde_json::to_value(document) {
                Ok(Value::Object(fields)) => fields,
                other => Map::from_iter([("value".to_owned(), other.unwrap_or_else(|error| error.to_string().into()))]),
            }));
        }
        let names = rows.columns().iter().map(|column| column.name.clone()).collect();
        Self { names, rows: rows.iter().map(|row| row.iter().map(Entry::of_cell).collect()).collect() }
    }
}

impl Sheet {
    /// A column for each top-level field, in the order first seen.
    pub fn of_objects(objects: impl Iterator<Item = Map<String, Value>>) -> Self {
        let (mut names, mut positions, mut rows) = (Vec::new(), HashMap::new(), Vec::new());
        for fields in objects {
            let mut row = Vec::new();
            for (name, field) in fields {
                let position = *positions.entry(name).or_insert_with_key(|name| {
                    names.push(name.clone());
                    names.len() - 1
                });
                row.resize(names.len(), Entry::Null);
                if let Some(entry) = row.get_mut(position) {
                    *entry = Entry::of_field(field);
                }
            }
            rows.push(row);
        }
        rows.iter_mut().for_each(|row| row.resize(names.len(), Entry::Null));
        Self { names, rows }
    }

    pub fn column(&self, index: usize) -> impl Iterator<Item = &Entry> {
        self.rows.iter().filter_map(move |row| row.get(index))
    }

    fn is_numeric(&self, index: usize) -> bool {
        let mut present = self.column(index).filter(|entry| **entry != Entry::Null).peekable();
        present.peek().is_some() && present.all(|entry| matches!(entry, Entry::Number(_)))
    }

    /// Whether the column holds quantities: numbers, and not ones that only identify something.
    pub fn is_measure(&self, index: usize) -> bool {
        let is_identifier = |name: &String| {
            let lower = name.to_lowercase();
            let last_word = lower.rsplit(['_', ' ', '.']).next().unwrap_or_default();
            let camel = name.ends_with("Id") || (name.ends_with("ID") && *name != name.to_uppercase());
            camel || matches!(last_word, "id" | "rowid" | "oid" | "pid" | "pk" | "fk" | "key" | "zip" | "code")
        };
        self.is_numeric(index) && !self.names.get(index).is_some_and(is_identifier)
    }

    /// The rows, fitted to `width` if there is one.
    pub fn draw(&self, layout: Layout, width: Option<usize>) -> String {
        // PostgreSQL gives a plan as one row a line, and MySQL as one value.
        if matches!(self.names.as_slice(), [name] if name == "QUERY PLAN" || name == "EXPLAIN") {
            return self.column(0).map(Entry::laid_out).collect::<Vec<_>>().join("\n");
        }
        let has_lines = |entry: &Entry| match entry {
            Entry::Nested(json) => json.len() > LONGEST_NESTED,
            _ => entry.text().contains('\n'),
        };
        // A pipe keeps one line a row, for `grep`.
        let expands = layout == Layout::Expanded || (width.is_some() && self.rows.iter().flatten().any(has_lines));
        if expands && !self.rows.is_empty() {
            let header: Vec<_> = self.names.iter().map(|name| one_line(name).into_owned()).collect();
            let rows: Vec<_> = self.rows.iter().map(|row| row.iter().map(Entry::laid_out).collect()).collect();
            return table::records(&header, &rows, width.unwrap_or(usize::MAX));
        }
        self.table(width.map_or(usize::MAX, |_| LONGEST_CELL), width)
    }

    /// A line for each row: values cut to `longest`, and as many columns as fit `width`.
    pub fn glimpse(mut self, longest: usize, width: usize) -> String {
        let (all, mut used) = (self.names.len(), 1);
        let fits = |(index, name): &(usize, &String)| {
            let texts = self.column(*index).map(Entry::text).chain([name.as_str()]);
            used += 3 + texts.map(|text| one_line(&shorten(text, longest)).width()).max().unwrap_or(0);
            used <= width
        };
        let shown = self.names.iter().enumerate().take_while(fits).count().max(1);
        self.names.truncate(shown);
        self.rows.iter_mut().for_each(|row| row.truncate(shown));
        let rest = (all > shown).then(|| format!("\n+ {}", counted((all - shown) as u64, "column")));
        self.table(longest, Some(width)) + &rest.unwrap_or_default()
    }

    fn table(&self, longest: usize, width: Option<usize>) -> String {
        let show = |text: &str| one_line(&shorten(text, longest)).into_owned();
        let header: Vec<_> = self.names.iter().map(|name| show(name)).collect();
        let rows: Vec<_> = self.rows.iter().map(|row| row.iter().map(|entry| show(entry.text())).collect()).collect();
        let align = |index| if self.is_numeric(index) { CellAlignment::Right } else { CellAlignment::Left };
        table::draw(&header, &rows, &(0..header.len()).map(align).collect::<Vec<_>>(), width)
    }
}

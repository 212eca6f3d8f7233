//! Result rows. However many there are, they live in four buffers, and cells borrow from them.

mod builder;
mod json;
mod packed;
mod warning;

use std::fmt;

use bson::RawDocument;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use builder::{Caps, RowsBuilder};
pub(crate) use json::{Hex, non_finite_name};
pub use packed::PackedRows;
pub use warning::{Warning, WarningLevel};

/// A column of a result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Column {
    /// Its name, which need not be unique.
    pub name: String,
    /// The engine's name for its type, such as `int8`.
    #[serde(rename = "type")]
    pub type_name: String,
}

/// The cap that cut a result short.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cut {
    /// There were more rows than the row limit.
    Rows,
    /// The next row would have passed `max_bytes`.
    Bytes,
}

/// One value of a result, exact. Its serde form is the JSON of every interface, and `Display` gives plain text.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cell<'a> {
    /// SQL `NULL`.
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer. In JSON it is a string beyond ±(2⁵³ − 1).
    Int(i64),
    /// A MySQL `BIGINT UNSIGNED` above `i64::MAX`.
    UInt(u64),
    /// A double. In JSON, `NaN`, `Infinity` and `-Infinity` are strings.
    Float(f64),
    /// An exact decimal, or `NaN` or an infinity. A string in JSON.
    Decimal(&'a str),
    /// Text, and every type without a variant of its own, as the server prints it: intervals, enums, ranges.
    Text(&'a str),
    /// Binary data. In JSON it is `\x` and hexadecimal digits.
    Bytes(&'a [u8]),
    /// The text of a JSON value, which is embedded as it is in JSON.
    Json(&'a str),
    /// `2024-01-31`. Dates and times that ISO 8601 cannot spell, such as `infinity`, are `Text`.
    Date(&'a str),
    /// `13:45:00.25`.
    Time(&'a str),
    /// `2024-01-31T13:45:00.25`.
    Timestamp(&'a str),
    /// `2024-01-31T13:45:00.25+01:00`.
    TimestampTz(&'a str),
    /// A hyphenated UUID.
    Uuid(&'a str),
    /// A PostgreSQL array. Each further dimension is an array within it.
    Array(Row<'a>),
    /// A MongoDB document, the only cell of its row. In JSON it is relaxed Extended JSON.
    Document(&'a RawDocument),
}

impl<'a> Cell<'a> {
    /// The text of any variant that holds text.
    pub fn as_str(self) -> Option<&'a str> {
        match self {
            Self::Decimal(text) | Self::Text(text) | Self::Json(text) | Self::Uuid(text) => Some(text),
            Self::Date(text) | Self::Time(text) | Self::Timestamp(text) | Self::TimestampTz(text) => Some(text),
            _ => None,
        }
    }

    /// The value of an integer, or of a decimal that is a whole number.
    pub fn as_i64(self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(value),
            Self::Decimal(text) => text.parse().ok(),
            _ => None,
        }
    }
}

/// Which variant of [`Cell`] a stretch of text belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum TextKind {
    Decimal,
    Text,
    Json,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Uuid,
}

/// A stored cell. The pairs are ranges in the buffers of [`Rows`].
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Slot {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f64),
    Text(TextKind, usize, usize),
    Bytes(usize, usize),
    Document(usize, usize),
    Array(usize, usize),
}

/// The rows of one result. They serialise as an array of arrays, or of documents for MongoDB.
#[derive(Clone, Default)]
pub struct Rows {
    columns: Vec<Column>,
    len: usize,
    width: usize,
    cut: Option<Cut>,
    warnings: Vec<Warning>,
    slots: Vec<Slot>,
    elements: Vec<Slot>,
    text: String,
    bytes: Vec<u8>,
}

impl Rows {
    /// The columns. MongoDB results have none.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether rows were really left out.
    pub fn truncated(&self) -> bool {
        self.cut.is_some()
    }

    /// The cap that left rows out, if one did.
    pub fn cut(&self) -> Option<Cut> {
        self.cut
    }

    /// One sentence that tells a reader that rows were left out, and what to do about it.
    pub fn notice(&self) -> Option<String> {
        let (cause, advice, key) = match self.cut? {
            Cut::Rows => (
                "row limit",
                "filter, aggregate or page through the rest",
                "`limits.default_rows` and `limits.max_rows` set",
            ),
            Cut::Bytes => {
                ("size limit", "select fewer columns, or part of each large value", "`limits.max_bytes` sets")
            }
        };
        let rows = if self.len == 1 { "1 row".to_owned() } else { format!("{} rows", self.len) };
        Some(format!("the result was cut at the {cause} after {rows}, and more exist: {advice} ({key} the limit)"))
    }

    /// What the server warned of while it ran the statement, such as a value that it cut short.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The row at `index`.
    pub fn get(&self, index: usize) -> Option<Row<'_>> {
        (index < self.len).then(|| self.row(index))
    }

    /// The rows in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        (0..self.len).map(|index| self.row(index))
    }

    /// The first `rows` rows, marked as cut by size if there are more.
    #[must_use]
    pub fn head(&self, rows: usize) -> Self {
        let mut head = self.clone();
        if rows < self.len {
            head.slots.truncate(rows * self.width);
            (head.len, head.cut) = (rows, Some(Cut::Bytes));
        }
        head
    }

    /// Makes a column text: each cell but NULL becomes what `write` adds to an empty string for it.
    pub(crate) fn replace_column(&mut self, column: usize, write: impl Fn(Cell<'_>, &mut String)) {
        let mut replacement = String::new();
        for index in (column..self.slots.len()).step_by(self.width.max(1)) {
            let Some(slot) = self.slots.get(index).filter(|slot| !matches!(slot, Slot::Null)) else { continue };
            replacement.clear();
            write(self.cell(*slot), &mut replacement);
            let start = self.text.len();
            self.text.push_str(&replacement);
            if let Some(slot) = self.slots.get_mut(index) {
                *slot = Slot::Text(TextKind::Text, start, self.text.len());
            }
        }
        if let Some(column) = self.columns.get_mut(column) {
            column.type_name = "text".into();
        }
    }

    /// Replaces each MongoDB document with what `replacement` gives for it.
    pub(crate) fn replace_documents<E>(
        &mut self,
        replacement: impl Fn(&RawDocument) -> Result<bson::RawDocumentBuf, E>,
    ) -> Result<(), E> {
        let (mut slots, mut bytes) = (Vec::with_capacity(self.len), Vec::with_capacity(self.bytes.len()));
        for document in self.iter().filter_map(Row::document) {
            let start = bytes.len();
            bytes.extend_from_slice(replacement(document)?.as_bytes());
            slots.push(Slot::Document(start, bytes.len()));
        }
        (self.len, self.slots, self.bytes) = (slots.len(), slots, bytes);
        Ok(())
    }

    /// The buffer that the text of every cell lies in.
    pub(crate) fn all_text(&self) -> &str {
        &self.text
    }

    /// About how much memory the rows take.
    pub(crate) fn bytes(&self) -> usize {
        self.text.len() + self.bytes.len() + 8 * (self.slots.len() + self.elements.len())
    }

    /// Takes the rows of a later statement in place of these, if it returns any, and keeps the warnings of both.
    pub(crate) fn followed_by(&mut self, mut later: Self) {
        self.warnings.append(&mut later.warnings);
        if !later.columns.is_empty() || !later.is_empty() {
            *self = Self { warnings: std::mem::take(&mut self.warnings), ..later };
        }
    }

    fn row(&self, index: usize) -> Row<'_> {
        Row { rows: self, slots: self.slots.get(index * self.width..(index + 1) * self.width).unwrap_or_default() }
    }

    #[inline]
    fn cell(&self, slot: Slot) -> Cell<'_> {
        let bytes = |start, end| self.bytes.get(start..end).unwrap_or_default();
        match slot {
            Slot::Null => Cell::Null,
            Slot::Bool(value) => Cell::Bool(value),
            Slot::Int(value) => Cell::Int(value),
            Slot::UInt(value) => Cell::UInt(value),
            Slot::Float(value) => Cell::Float(value),
            Slot::Bytes(start, end) => Cell::Bytes(bytes(start, end)),
            Slot::Document(start, end) => RawDocument::from_bytes(bytes(start, end)).map_or(Cell::Null, Cell::Document),
            Slot::Array(start, end) => {
                Cell::Array(Row { rows: self, slots: self.elements.get(start..end).unwrap_or_default() })
            }
            Slot::Text(kind, start, end) => {
                let text = self.text.get(start..end).unwrap_or_default();
                match kind {
                    TextKind::Decimal => Cell::Decimal(text),
                    TextKind::Text => Cell::Text(text),
                    TextKind::Json => Cell::Json(text),
                    TextKind::Date => Cell::Date(text),
                    TextKind::Time => Cell::Time(text),
                    TextKind::Timestamp => Cell::Timestamp(text),
                    TextKind::TimestampTz => Cell::TimestampTz(text),
                    TextKind::Uuid => Cell::Uuid(text),
                }
            }
        }
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// The cells of one row, or the elements of one array.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    rows: &'a Rows,
    slots: &'a [Slot],
}

impl<'a> Row<'a> {
    /// The number of cells.
    pub fn len(self) -> usize {
        self.slots.len()
    }

    /// Whether there are no cells.
    pub fn is_empty(self) -> bool {
        self.slots.is_empty()
    }

    /// The cell at `index`.
    #[inline]
    pub fn get(self, index: usize) -> Option<Cell<'a>> {
        self.slots.get(index).map(|slot| self.rows.cell(*slot))
    }

    /// The cells in order.
    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = Cell<'a>> {
        self.slots.iter().map(move |slot| self.rows.cell(*slot))
    }

    /// The document, if this is a MongoDB row.
    pub fn document(self) -> Option<&'a RawDocument> {
        match self.get(0) {
            Some(Cell::Document(document)) => Some(document),
            _ => None,
        }
    }

    /// A catalog's text, where null reads as empty. MySQL sends some of it as binary.
    pub(crate) fn text(self, index: usize) -> &'a str {
        match self.get(index) {
            Some(Cell::Bytes(bytes)) => std::str::from_utf8(bytes).unwrap_or_default(),
            cell => cell.and_then(Cell::as_str).unwrap_or_default(),
        }
    }

    pub(crate) fn optional_text(self, index: usize) -> Option<String> {
        Some(self.text(index)).filter(|text| !text.is_empty()).map(str::to_owned)
    }

    pub(crate) fn count(self, index: usize) -> Option<u64> {
        self.get(index)?.as_i64()?.try_into().ok()
    }

    pub(crate) fn flag(self, index: usize) -> bool {
        matches!(self.get(index), Some(Cell::Bool(true) | Cell::Int(1..)))
    }
}

impl PartialEq for Row<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

//! Collects rows under the row and byte caps. Every engine fills one of these, so the caps are written once.

use super::{Column, Cut, Rows, Slot, TextKind, Warning};

/// The bytes that any cell counts for at least, so that wide rows of numbers are bounded too.
const CELL_BYTES: usize = 8;

/// A statement may warn once for each row. A few of each kind tell as much.
const MAX_WARNINGS_OF_A_CODE: usize = 5;

/// Stored code can make up any number of codes.
const MAX_WARNINGS: usize = 50;

/// How much of a result is kept.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Caps {
    pub rows: usize,
    pub bytes: usize,
}

impl Caps {
    /// For our own catalog queries.
    pub const NONE: Self = Self { rows: usize::MAX, bytes: usize::MAX };
}

pub(crate) struct RowsBuilder {
    rows: Rows,
    caps: Caps,
    used: usize,
}

impl RowsBuilder {
    pub fn new(caps: Caps) -> Self {
        Self { rows: Rows::default(), caps, used: 0 }
    }

    pub fn set_columns(&mut self, columns: Vec<Column>) {
        self.rows.columns = columns;
    }

    /// Whether a row of at least `bytes` may follow. If not, the result is marked as cut.
    #[inline]
    pub fn admits(&mut self, bytes: usize) -> bool {
        if self.rows.cut.is_none() {
            if self.rows.len >= self.caps.rows {
                self.rows.cut = Some(Cut::Rows);
            } else if bytes > self.caps.bytes - self.used {
                self.rows.cut = Some(Cut::Bytes);
            }
        }
        self.rows.cut.is_none()
    }

    #[inline]
    pub fn push(&mut self, slot: Slot) {
        self.rows.slots.push(slot);
    }

    /// Keeps the cells pushed since the last row if they fit, and says whether they did.
    #[inline]
    pub fn end_row(&mut self) -> bool {
        let start = self.rows.len * self.rows.width;
        let row = self.rows.slots.get(start..).unwrap_or_default();
        let (width, bytes) = (row.len(), self.size(row));
        if !self.admits(bytes) {
            self.rows.slots.truncate(start);
            return false;
        }
        self.rows.width = width;
        self.rows.len += 1;
        self.used += bytes;
        true
    }

    fn size(&self, slots: &[Slot]) -> usize {
        let size = |slot: &Slot| match *slot {
            Slot::Text(_, start, end) | Slot::Bytes(start, end) | Slot::Document(start, end) => end - start,
            Slot::Array(start, end) => self.size(self.rows.elements.get(start..end).unwrap_or_default()),
            _ => 0,
        };
        slots.iter().map(|slot| size(slot).max(CELL_BYTES)).sum()
    }

    #[inline]
    pub fn text(&mut self, kind: TextKind, text: &str) -> Slot {
        self.joined(kind, [text])
    }

    #[inline]
    pub fn joined<'a>(&mut self, kind: TextKind, parts: impl IntoIterator<Item = &'a str>) -> Slot {
        let start = self.rows.text.len();
        parts.into_iter().for_each(|part| self.rows.text.push_str(part));
        Slot::Text(kind, start, self.rows.text.len())
    }

    /// Text, or the exact bytes if they are not UTF-8.
    #[inline]
    pub fn utf8(&mut self, kind: TextKind, bytes: &[u8]) -> Slot {
        match std::str::from_utf8(bytes) {
            Ok(text) => self.text(kind, text),
            Err(_) => self.bytes(bytes),
        }
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> Slot {
        let start = self.rows.bytes.len();
        self.rows.bytes.extend_from_slice(bytes);
        Slot::Bytes(start, self.rows.bytes.len())
    }

    pub fn array(&mut self, elements: &[Slot]) -> Slot {
        let start = self.rows.elements.len();
        self.rows.elements.extend_from_slice(elements);
        Slot::Array(start, self.rows.elements.len())
    }

    /// Adds a MongoDB row if it fits, and says whether it did.
    pub fn document(&mut self, document: &bson::RawDocument) -> bool {
        let (start, bytes) = (self.rows.bytes.len(), document.as_bytes());
        if !self.admits(bytes.len()) {
            return false;
        }
        self.rows.bytes.extend_from_slice(bytes);
        self.push(Slot::Document(start, start + bytes.len()));
        self.end_row()
    }

    pub fn warn(&mut self, warning: Warning) {
        let kept = &mut self.rows.warnings;
        let alike = kept.iter().filter(|other| (other.level, &other.code) == (warning.level, &warning.code)).count();
        if alike < MAX_WARNINGS_OF_A_CODE && kept.len() < MAX_WARNINGS && !kept.contains(&warning) {
            kept.push(warning);
        }
    }

    pub fn columns_mut(&mut self) -> &mut [Column] {
        &mut self.rows.columns
    }

    /// Decodes a column of text again, once its type is known.
    pub fn redo_column(&mut self, column: usize, decode: impl Fn(&str, &mut Self) -> Slot) {
        for index in (column..self.rows.slots.len()).step_by(self.rows.width.max(1)) {
            let cell = self.rows.slots.get(index).and_then(|slot| self.rows.cell(*slot).as_str());
            if let Some(text) = cell.map(str::to_owned) {
                let decoded = decode(&text, self);
                self.rows.slots.get_mut(index).into_iter().for_each(|slot| *slot = decoded);
            }
        }
    }

    /// Whether it holds as much as a batch of this size should.
    #[inline]
    pub fn reaches(&self, size: Caps) -> bool {
        self.rows.len >= size.rows || self.used >= size.bytes
    }

    /// Gives the rows so far, and goes on with the same columns.
    pub fn take_batch(&mut self) -> Rows {
        let Rows { columns, slots, text, .. } = &self.rows;
        let (slots, text) = (Vec::with_capacity(slots.len()), String::with_capacity(text.len()));
        self.used = 0;
        let next = Rows { columns: columns.clone(), slots, text, ..Rows::default() };
        std::mem::replace(&mut self.rows, next)
    }

    pub fn finish(self) -> Rows {
        self.rows
    }
}

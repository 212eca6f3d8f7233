//! The text of a value. All those of one read share a buffer, since a write may hold a hundred thousand rows.

use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;

#[derive(Clone)]
pub(super) struct Text {
    buffer: Arc<str>,
    range: Range<usize>,
}

/// A copy of the text that some rows hold.
pub(super) struct SharedText<'r> {
    original: &'r str,
    copy: Arc<str>,
}

impl<'r> SharedText<'r> {
    pub fn new(original: &'r str) -> Self {
        Self { original, copy: original.into() }
    }

    /// The same text as `part`, which needs no room of its own if it lies within the original.
    pub fn part(&self, part: &str) -> Text {
        let start = part.as_ptr().addr().checked_sub(self.original.as_ptr().addr());
        match start.map(|start| start..start + part.len()).filter(|range| range.end <= self.original.len()) {
            Some(range) => Text { buffer: Arc::clone(&self.copy), range },
            None => part.into(),
        }
    }
}

impl<T: Into<Arc<str>>> From<T> for Text {
    fn from(text: T) -> Self {
        let buffer: Arc<str> = text.into();
        Self { range: 0..buffer.len(), buffer }
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        self.buffer.get(self.range.clone()).unwrap_or_default()
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

//! Makes the core's byte offsets index the string that the host passed.

use sandal_adapters::{Span, Verdict};
use serde::{Deserialize, Serialize};

use crate::placeholders::Offsets;

/// How a host indexes its strings.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Indexing {
    /// Code points, as in Python.
    Chars,
    /// UTF-16 units, as in JavaScript.
    Utf16,
}

/// The text that a caller wrote, and how the text that was judged differs from it.
pub(crate) struct Written<'a> {
    pub text: &'a str,
    pub offsets: &'a Offsets,
}

impl<'a> From<&'a str> for Written<'a> {
    fn from(text: &'a str) -> Self {
        static SAME: Offsets = Offsets::SAME;
        Self { text, offsets: &SAME }
    }
}

impl Indexing {
    /// Without `written` the caller gave no text for the spans to index, so they are dropped.
    pub(crate) fn apply(self, verdict: &mut Verdict, written: Option<&Written<'_>>) {
        for finding in &mut verdict.findings {
            finding.span =
                finding.span.zip(written).map(|(span, written)| self.span(written.offsets.written(span), written.text));
        }
    }

    pub(crate) fn span(self, span: Span, text: &str) -> Span {
        match self {
            Self::Chars => span.in_chars(text),
            Self::Utf16 => span.in_utf16(text),
        }
    }

    pub(crate) fn length(self, text: &str) -> usize {
        self.span(Span { start: 0, end: text.len() }, text).end
    }
}

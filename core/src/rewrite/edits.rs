//! An edit to a statement's text, and the one place that applies edits.

use std::{borrow::Cow, ops::Range};

use crate::{
    Piece,
    plan::Places,
    text::{Run, Tokens},
};

#[derive(Clone)]
struct Edit {
    /// The bytes that it replaces, which for an insertion are none.
    range: Range<usize>,
    side: Side,
    content: Content,
}

/// Which token an edit belongs to. At one place, edits apply in this order, and then in the order they were made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    After,
    Before,
    Instead,
}

#[derive(Clone)]
pub(super) enum Content {
    Text(Cow<'static, str>),
    /// A copy of some tokens.
    Tokens(Run),
    /// Text whose place in the result is wanted.
    Marked(Mark, String),
    /// A parameter or a proposed value, in a read that is built from the statement.
    Piece(Piece),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    /// The number of a limit that we impose.
    Rows,
    FilterStart,
    FilterEnd,
    Returning,
    /// Where a write's own LIMIT clause starts, or could.
    LimitStart,
    LimitEnd,
}

impl From<&'static str> for Content {
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<Mark> for Content {
    fn from(mark: Mark) -> Self {
        Self::Marked(mark, String::new())
    }
}

/// A stretch of the edited text.
pub(super) enum Stretch<'e> {
    Text(&'e str),
    Marked(Mark, &'e str),
    Piece(&'e Piece),
}

#[derive(Clone)]
pub(super) struct Edits<'t> {
    pub tokens: &'t Tokens<'t>,
    list: Vec<Edit>,
}

impl<'t> Edits<'t> {
    pub fn new(tokens: &'t Tokens<'t>) -> Self {
        Self { tokens, list: Vec::new() }
    }

    pub fn before(&mut self, token: usize, content: impl Into<Content>) {
        let at = self.tokens.get(token).range().start;
        self.list.push(Edit { range: at..at, side: Side::Before, content: content.into() });
    }

    /// Adds to the end of the run that ends at `end`.
    pub fn after(&mut self, end: usize, content: impl Into<Content>) {
        let at = self.tokens.get(end.wrapping_sub(1)).range().end;
        self.list.push(Edit { range: at..at, side: Side::After, content: content.into() });
    }

    pub fn replace(&mut self, run: Run, content: impl Into<Content>) {
        let span = self.tokens.span(run);
        self.list.push(Edit { range: span.start..span.end, side: Side::Instead, content: content.into() });
    }

    /// Puts the edits in the order of the text, which [`write`](Self::write) needs.
    pub fn sort(&mut self) {
        self.list.sort_by_key(|edit| (edit.range.start, edit.side));
    }

    /// The statement with every edit, and where each marked one came to stand.
    pub fn apply(mut self) -> (String, Vec<(Mark, Range<usize>)>) {
        self.sort();
        let whole = self.tokens.runnable();
        let (mut text, mut marks) = (String::with_capacity(whole.len() + 24), Vec::new());
        self.write(whole, true, &mut |stretch| match stretch {
            Stretch::Text(own) => join(&mut text, own),
            Stretch::Marked(mark, own) => {
                join(&mut text, own);
                marks.push((mark, text.len() - own.len()..text.len()));
            }
            Stretch::Piece(_) => {}
        });
        (text, marks)
    }

    /// Gives out some bytes of the text with the edits that belong to them: the replacements, and perhaps insertions.
    pub fn write(&self, bytes: Range<usize>, with_insertions: bool, out: &mut dyn FnMut(Stretch<'_>)) {
        let source = |range: Range<usize>| Stretch::Text(self.tokens.text.get(range).unwrap_or(""));
        let first = self.list.partition_point(|edit| (edit.range.start, edit.side) < (bytes.start, Side::Before));
        let within =
            self.list.iter().skip(first).take_while(|edit| (edit.range.start, edit.side) <= (bytes.end, Side::After));
        let mut copied = bytes.start;
        for edit in within {
            // An edit within what another replaced has gone with it.
            if edit.range.start < copied || edit.range.end > bytes.end || !with_insertions && edit.side != Side::Instead
            {
                continue;
            }
            out(source(copied..edit.range.start));
            match &edit.content {
                Content::Text(text) => out(Stretch::Text(text)),
                Content::Marked(mark, text) => out(Stretch::Marked(*mark, text)),
                Content::Piece(piece) => out(Stretch::Piece(piece)),
                Content::Tokens(run) => {
                    let span = self.tokens.span(run.clone());
                    self.write(span.start..span.end, false, out);
                }
            }
            copied = edit.range.end;
        }
        out(source(copied..bytes.end));
    }
}

/// Appends a stretch. `SELECT*FROM` and `LIMIT(5)` have no space of their own, which an edit there needs.
pub(super) fn join(text: &mut String, stretch: &str) {
    let is_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$' | '"' | '`' | '\'');
    if text.ends_with(is_word) && stretch.starts_with(is_word) {
        text.push(' ');
    }
    text.push_str(stretch);
}

/// A write that was rewritten, with conditions added to its filter and outputs to its RETURNING.
pub(crate) fn amend(query: &str, places: &Places, conditions: &[&str], outputs: Option<&str>) -> Option<String> {
    let mut insertions = Vec::new();
    if !conditions.is_empty() {
        let filter = places.filter.clone()?;
        let conditions = conditions.join(") AND (");
        match places.has_filter {
            true => insertions.extend([(filter.start, "(".to_owned()), (filter.end, format!(") AND ({conditions})"))]),
            false => insertions.push((filter.end, format!(" WHERE ({conditions})"))),
        }
    }
    if let Some(outputs) = outputs {
        insertions
            .push((places.returning?, format!("{}{outputs}", if places.has_returning { ", " } else { " RETURNING " })));
    }
    let mut amended = query.to_owned();
    for (at, text) in insertions.iter().rev() {
        amended.is_char_boundary(*at).then(|| amended.insert_str(*at, text))?;
    }
    Some(amended)
}

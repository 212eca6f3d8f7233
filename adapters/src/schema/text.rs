//! The compact text form of a schema, and the search that fits a large one into a prompt.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt::{self, Write};

use super::{Schema, Table, TableKind};

/// Comments are other people's text, and one of them must not fill a prompt.
const MAX_COMMENT_CHARS: usize = 200;

/// Room kept for the sentence that says what was left out.
const FOOTER_BYTES: usize = 120;

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tables.iter().try_for_each(|table| writeln!(f, "{table}"))
    }
}

/// One line: `orders (~5000 rows): id integer PK, user_id integer -> users(id), note text?; index(user_id)`.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let f = &mut OneLine(f);
        f.write_str(&self.reference)?;
        match (self.kind, self.rows) {
            (TableKind::View, _) => f.write_str(" (view)")?,
            (TableKind::MaterializedView, _) => f.write_str(" (materialized view)")?,
            (_, Some(rows)) => write!(f, " (~{rows} rows)")?,
            (_, None) => {}
        }
        write_comment(f, self.comment.as_deref())?;
        for (position, column) in self.columns.iter().enumerate() {
            let alone = std::slice::from_ref(&column.name);
            let plain = column.name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
            let quote = if plain { "" } else { "\"" };
            write!(f, "{} {quote}{}{quote} {}", if position == 0 { ':' } else { ',' }, column.name, column.type_name)?;
            f.write_str(if column.nullable { "?" } else { "" })?;
            f.write_str(if self.primary_key.contains(&column.name) { " PK" } else { "" })?;
            for key in self.foreign_keys.iter().filter(|key| key.columns == alone) {
                write!(f, " -> {}({})", key.table, key.references.join(", "))?;
                f.write_str(if key.on_delete == "cascade" { " cascade" } else { "" })?;
            }
            write_comment(f, column.comment.as_deref())?;
        }
        for key in self.foreign_keys.iter().filter(|key| key.columns.len() > 1) {
            write!(f, "; ({}) -> {}({})", key.columns.join(", "), key.table, key.references.join(", "))?;
        }
        for index in &self.indexes {
            write!(f, "; {}({})", if index.unique { "unique" } else { "index" }, index.columns.join(", "))?;
        }
        Ok(())
    }
}

fn write_comment(f: &mut impl Write, comment: Option<&str>) -> fmt::Result {
    let Some(comment) = comment else { return Ok(()) };
    let more = if comment.chars().nth(MAX_COMMENT_CHARS).is_some() { "…" } else { "" };
    write!(f, " /* {:.MAX_COMMENT_CHARS$}{more} */", comment.replace("*/", "* /"))
}

/// Turns control characters into spaces, so that a name or comment cannot start a line or drive a terminal.
struct OneLine<W>(W);

impl<W: Write> Write for OneLine<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|c| self.0.write_char(if c.is_control() { ' ' } else { c }))
    }
}

impl Schema {
    /// The tables that match any word of `terms` by name, column or comment, best first.
    pub fn search(&self, terms: &str) -> Vec<&Table> {
        let whole = terms.trim().to_lowercase();
        let words = whole.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.len() > 1);
        let words: HashSet<_> = words.map(singular).collect();
        let mut scored: Vec<_> = self.tables.iter().map(|table| (score(table, &whole, &words), table)).collect();
        scored.retain(|(score, _)| *score > 0);
        scored.sort_by_key(|(score, table)| (Reverse(*score), table.name.len()));
        scored.into_iter().map(|(_, table)| table).collect()
    }

    /// The text form in at most about `max_bytes`: all of it if it fits, and otherwise the tables that match `topic`,
    /// then the tables that those refer to, then the rest. Tables that do not fit are listed by name or counted.
    pub fn prompt(&self, topic: &str, max_bytes: usize) -> String {
        let found = self.search(topic);
        let parents = found.iter().take(10).flat_map(|table| &table.foreign_keys).filter_map(|k| self.table(&k.table));
        let mut seen = HashSet::new();
        let ranked = found.iter().take(10).copied().chain(parents).chain(found.iter().copied()).chain(&self.tables);
        Self::describe(&ranked.filter(|table| seen.insert(&table.reference)).collect::<Vec<_>>(), max_bytes)
    }

    /// Describes as many of `tables` as fit, in order, and names or counts the others.
    pub(crate) fn describe(tables: &[&Table], max_bytes: usize) -> String {
        let (mut text, mut ends) = (String::new(), Vec::new());
        for table in tables {
            if text.len() <= max_bytes {
                let _ = writeln!(text, "{table}");
                ends.push(text.len());
            }
        }
        if text.len() <= max_bytes {
            return text;
        }
        let room = max_bytes.saturating_sub(FOOTER_BYTES);
        // The best match is shown even if it leaves no room for names.
        let mut described =
            ends.iter().enumerate().filter(|(i, end)| **end <= if *i == 0 { room } else { room * 2 / 3 });
        let (described, end) = described.next_back().map_or((0, 0), |(index, end)| (index + 1, *end));
        text.truncate(end);
        let mut named = 0;
        for table in tables.iter().skip(described) {
            if text.len() + table.reference.len() >= room {
                break;
            }
            let _ = write!(OneLine(&mut text), "{}{}", if named == 0 { "also: " } else { ", " }, table.reference);
            named += 1;
        }
        let (omitted, unnamed) = (tables.len() - described, tables.len() - described - named);
        text + &format!("\n({omitted} tables are not described here, and {unnamed} of them are not named)\n")
    }
}

fn singular(word: &str) -> &str {
    ["ies", "s", "y"].iter().find_map(|end| word.strip_suffix(end)).filter(|stem| stem.len() > 2).unwrap_or(word)
}

fn score(table: &Table, whole: &str, words: &HashSet<&str>) -> usize {
    let name = table.name.to_lowercase();
    let columns = table.columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(" ").to_lowercase();
    let comments = table.comment.iter().chain(table.columns.iter().filter_map(|column| column.comment.as_ref()));
    let comments = comments.map(String::as_str).collect::<Vec<_>>().join(" ").to_lowercase();
    let word_score = |word: &&str| match () {
        () if singular(&name) == *word => 100,
        () if name.split('_').any(|part| singular(part) == *word) => 30,
        // Short words such as "of" are part of too many names.
        () if word.len() < 3 => 0,
        () if name.contains(word) => 10,
        () => 4 * usize::from(columns.contains(word)) + 2 * usize::from(comments.contains(word)),
    };
    let named = whole == name || whole == table.reference.to_lowercase();
    1000 * usize::from(named) + words.iter().map(word_score).sum::<usize>()
}

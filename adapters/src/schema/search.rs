//! Finds the tables that a question is about, and fits a large schema into a prompt.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::text::{Line, one_line};
use super::{Schema, Table};

/// Room kept for the sentence that says what was left out.
const FOOTER_BYTES: usize = 120;

/// A table is shortened to no less than this part of a prompt, or than `LEAST_LINE_BYTES`.
const LEAST_SHARE: usize = 12;

const LEAST_LINE_BYTES: usize = 300;

impl Schema {
    /// The tables that match any word of `terms` by name, column or comment, best first.
    pub fn search(&self, terms: &str) -> Vec<&Table> {
        let whole = terms.trim().to_lowercase();
        let words = words_of(&whole);
        let mut scored: Vec<_> = self.tables.iter().map(|table| (score(table, &whole, &words), table)).collect();
        scored.retain(|(score, _)| *score > 0);
        scored.sort_by_key(|(score, table)| (Reverse(*score), table.name.len()));
        scored.into_iter().map(|(_, table)| table).collect()
    }

    /// The same schema, with only the tables that [`search`](Self::search) finds.
    #[must_use]
    pub fn matching(&self, terms: &str) -> Self {
        let tables = self.search(terms).into_iter().cloned().collect();
        Self { server: self.server.clone(), tables, functions: self.functions.clone() }
    }

    /// The text form in at most about `max_bytes`: all of it if it fits, and otherwise the tables that match `topic`,
    /// then the tables that those refer to, then the rest. A wide table keeps its keys and the columns that match, and
    /// tables that do not fit are listed by name or counted.
    pub fn prompt(&self, topic: &str, max_bytes: usize) -> String {
        let found = self.search(topic);
        let parents = found.iter().take(10).flat_map(|table| &table.foreign_keys).filter_map(|k| self.table(&k.table));
        let mut seen = HashSet::new();
        let ranked = found.iter().take(10).copied().chain(parents).chain(found.iter().copied()).chain(&self.tables);
        self.describe(&ranked.filter(|table| seen.insert(&table.reference)).collect::<Vec<_>>(), topic, max_bytes)
    }

    /// Describes as many of `tables` as fit, in order, and names or counts the others.
    pub(crate) fn describe(&self, tables: &[&Table], topic: &str, max_bytes: usize) -> String {
        let notes = self.notes(tables.iter().copied(), max_bytes / 8);
        let room = max_bytes.saturating_sub(notes.len());
        let least = (room / LEAST_SHARE).max(LEAST_LINE_BYTES);
        let (mut lines, mut needed) = (Vec::new(), 0);
        for table in tables {
            if needed > room {
                break;
            }
            let line = Line::of(table);
            needed += line.len().min(least) + 1;
            lines.push(line);
        }
        let topic = topic.to_lowercase();
        let words = words_of(&topic);
        let shortened =
            |line: &Line, most| line.within(most, |name| words.iter().any(|word| mentions(name, word))) + "\n";
        if needed <= room {
            let most = widest_that_fits(lines.iter().map(Line::len).collect(), room);
            return lines.iter().map(|line| shortened(line, most)).collect::<String>() + &notes;
        }
        let room = room.saturating_sub(FOOTER_BYTES);
        let (mut text, mut described) = (String::new(), 0);
        for line in &lines {
            // The best match has a larger share.
            let line = shortened(line, if described == 0 { least.max(room / 3) } else { least });
            if text.len() + line.len() > if described == 0 { room } else { room * 2 / 3 } {
                break;
            }
            text += &line;
            described += 1;
        }
        let mut named = 0;
        for table in tables.iter().skip(described) {
            if text.len() + table.reference.len() >= room {
                break;
            }
            text.extend([if named == 0 { "also: " } else { ", " }, &one_line(&table.reference)]);
            named += 1;
        }
        let (omitted, unnamed) = (tables.len() - described, tables.len() - described - named);
        format!("{text}\n({omitted} tables are not described here, and {unnamed} of them are not named)\n{notes}")
    }
}

/// The width to which the longest lines must be cut, so that all of them fit.
fn widest_that_fits(mut lengths: Vec<usize>, mut room: usize) -> usize {
    lengths.sort_unstable();
    for (position, length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - position);
        if *length >= share {
            return share.saturating_sub(1);
        }
        room -= length + 1;
    }
    usize::MAX
}

fn words_of(lower_case: &str) -> HashSet<&str> {
    let words = lower_case.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.len() > 1);
    words.map(singular).collect()
}

fn mentions(name: &str, word: &str) -> bool {
    word.len() >= 3 && name.to_lowercase().contains(word)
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

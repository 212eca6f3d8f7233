//! What only the text of a CREATE statement tells, since no pragma reports it. SQLite has already accepted that text.

use std::sync::LazyLock;

use regex_automata::meta::Regex;
use sandal_core::catalog::{Check, Event, Trigger};

/// A comment, a string or quoted name, a word, or else one sign.
const TOKEN: &str = r#"(?sx)
    --[^\n]* | /\*.*?(?:\*/|$)
    | '(?:[^']|'')*' | "(?:[^"]|"")*" | `(?:[^`]|``)*` | \[[^\]]*\]
    | [0-9A-Za-z_$\x{80}-\x{10FFFF}]+
    | [^\t-\r\x20]"#;

/// A token, or a pair of brackets with all that they hold.
#[derive(Clone, Copy)]
struct Item<'a> {
    text: &'a str,
    start: usize,
}

impl<'a> Item<'a> {
    fn is(self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    fn inside(self) -> Option<&'a str> {
        self.text.strip_prefix('(')?.strip_suffix(')')
    }

    fn name(self) -> String {
        let mut chars = self.text.chars();
        match (chars.next(), chars.next_back()) {
            (Some('['), _) => chars.collect(),
            (Some(quote @ ('\'' | '"' | '`')), _) => {
                chars.as_str().replace(&format!("{quote}{quote}"), &quote.to_string())
            }
            _ => self.text.to_owned(),
        }
    }
}

fn items(sql: &str) -> Vec<Item<'_>> {
    static TOKENS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(TOKEN).ok());
    let (mut items, mut depth, mut start) = (Vec::new(), 0_usize, 0);
    for token in TOKENS.iter().flat_map(|tokens| tokens.find_iter(sql)) {
        if depth == 0 {
            start = token.start();
        }
        match sql.get(token.range()) {
            Some("(") => depth += 1,
            Some(")") => depth = depth.saturating_sub(1),
            Some(text) if text.starts_with("--") || text.starts_with("/*") => continue,
            _ => {}
        }
        if depth == 0 {
            items.extend(sql.get(start..token.end()).map(|text| Item { text, start }));
        }
    }
    items
}

/// The text from the first of these items to the last.
fn text_of<'a>(sql: &'a str, items: &[Item<'_>]) -> &'a str {
    let ends = items.first().zip(items.last());
    ends.and_then(|(first, last)| sql.get(first.start..last.start + last.text.len())).unwrap_or("")
}

fn without_edge_comments(sql: &str) -> String {
    text_of(sql, &items(sql)).to_owned()
}

/// What the first pair of brackets holds, and the items after it.
fn first_list<'a, 'i>(items: &'i [Item<'a>]) -> Option<(&'a str, &'i [Item<'a>])> {
    items.iter().enumerate().find_map(|(at, item)| Some((item.inside()?, items.get(at + 1..)?)))
}

#[derive(Default)]
pub(super) struct TableDefinition {
    pub checks: Vec<Check>,
    /// Each generated column's name and expression.
    pub generated: Vec<(String, String)>,
    /// In the order of the text.
    pub foreign_keys: Vec<KeyDefinition>,
    pub replaces_on_conflict: bool,
}

#[derive(Clone, Default)]
pub(super) struct KeyDefinition {
    pub name: String,
    pub is_deferred: bool,
}

pub(super) fn table(sql: &str) -> TableDefinition {
    let mut table = TableDefinition::default();
    let Some((list, _)) = first_list(&items(sql)) else { return table };
    for part in items(list).split(|item| item.is(",")) {
        for at in 0..part.len() {
            let Some((before, [word, rest @ ..])) = part.split_at_checked(at) else { continue };
            match (rest.first().and_then(|next| next.inside()), part.first()) {
                (Some(condition), _) if word.is("check") => {
                    table.checks.push(Check {
                        name: constraint_name(before),
                        condition: without_edge_comments(condition),
                        ..Check::default()
                    });
                }
                // `total AS (price * quantity)`
                (Some(expression), Some(column)) if word.is("as") => {
                    table.generated.push((column.name(), without_edge_comments(expression)));
                }
                _ if word.is("references") => {
                    let name = match before {
                        [before @ .., foreign, _, _] if foreign.is("foreign") => constraint_name(before),
                        _ => constraint_name(before),
                    };
                    table.foreign_keys.push(KeyDefinition { name, is_deferred: false });
                }
                // Only `DEFERRABLE INITIALLY DEFERRED` defers. `NOT DEFERRABLE INITIALLY DEFERRED` is accepted too.
                _ if word.is("deferrable") => {
                    let says_deferred =
                        matches!(rest, [initially, how, ..] if initially.is("initially") && how.is("deferred"));
                    if let Some(key) = table.foreign_keys.last_mut() {
                        key.is_deferred = says_deferred && !before.last().is_some_and(|word| word.is("not"));
                    }
                }
                // `email text UNIQUE ON CONFLICT REPLACE`. After NOT NULL, it only puts in the default.
                _ if word.is("conflict") && rest.first().is_some_and(|next| next.is("replace")) => {
                    table.replaces_on_conflict |= !matches!(before, [.., null, _on] if null.is("null"));
                }
                _ => {}
            }
        }
    }
    table
}

fn constraint_name(before: &[Item<'_>]) -> String {
    match before {
        [.., constraint, name] if constraint.is("constraint") => name.name(),
        _ => String::new(),
    }
}

#[derive(Default)]
pub(super) struct IndexDefinition {
    /// Each as SQL, without its direction.
    pub keys: Vec<String>,
    pub predicate: Option<String>,
}

pub(super) fn index(sql: &str) -> IndexDefinition {
    let whole = items(sql);
    let Some((list, rest)) = first_list(&whole) else { return IndexDefinition::default() };
    let key = |key: &[Item<'_>]| match key {
        [expression @ .., direction] if direction.is("asc") || direction.is("desc") => text_of(list, expression),
        _ => text_of(list, key),
    };
    IndexDefinition {
        keys: items(list).split(|item| item.is(",")).map(|items| key(items).to_owned()).collect(),
        predicate: rest.split_first().map(|(_where, condition)| text_of(sql, condition).to_owned()),
    }
}

/// SQLite stores `CREATE TRIGGER name`, then the time if one was given, then the event.
pub(super) fn trigger(name: &str, sql: &str) -> Option<Trigger> {
    let whole = items(sql);
    let after_name = whole.get(3..)?;
    let events = [("insert", Event::Insert), ("update", Event::Update), ("delete", Event::Delete)];
    let (_, event) = after_name.iter().find_map(|item| events.into_iter().find(|(word, _)| item.is(word)))?;
    Some(Trigger { name: name.to_owned(), event, is_before: !after_name.first()?.is("after") })
}

/// The `USING module(arguments)` of a virtual table.
pub(super) struct Module {
    /// In lower case.
    pub name: String,
    /// The first name of each argument that is no option.
    pub arguments: Vec<String>,
    /// Each `key = value`, with the key in lower case.
    pub options: Vec<(String, String)>,
}

/// Gives nothing for a table that is not virtual.
pub(super) fn module(sql: &str) -> Option<Module> {
    if !sql.get(..14)?.eq_ignore_ascii_case("create virtual") {
        return None;
    }
    let whole = items(sql);
    let name = whole.iter().skip_while(|item| !item.is("using")).nth(1)?.name().to_ascii_lowercase();
    let mut module = Module { name, arguments: Vec::new(), options: Vec::new() };
    for argument in items(first_list(&whole).map_or("", |(list, _)| list)).split(|item| item.is(",")) {
        match argument {
            [key, equals, value @ ..] if equals.is("=") => {
                module.options.push((key.name().to_ascii_lowercase(), value.iter().map(|item| item.name()).collect()));
            }
            [first, ..] => module.arguments.push(first.name()),
            [] => {}
        }
    }
    Some(module)
}

//! Colours code. The grammars load on first use, so a shell that shows no code never pays for them.

use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, ScopeStack, SyntaxSet};

use super::screen::{self, paint};

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_nonewlines);

/// The terminal's own palette reads well on both light and dark backgrounds, which no fixed theme does.
const PALETTE: [(&str, AnsiColor); 8] = [
    ("comment", AnsiColor::BrightBlack),
    ("string", AnsiColor::Green),
    ("constant.numeric", AnsiColor::Yellow),
    ("constant.language", AnsiColor::Yellow),
    ("keyword", AnsiColor::Magenta),
    ("storage", AnsiColor::Magenta),
    ("support", AnsiColor::Cyan),
    ("entity", AnsiColor::Blue),
];

/// The lines of `code`, coloured if the terminal wants colour and the language is known.
pub fn highlight(code: &str, language: &str) -> Vec<String> {
    let coloured = screen::has_colour().then(|| colour(code, language)).flatten();
    coloured.unwrap_or_else(|| code.lines().map(str::to_owned).collect())
}

fn colour(code: &str, language: &str) -> Option<Vec<String>> {
    let token = match language.to_ascii_lowercase().as_str() {
        "" => return None,
        "postgres" | "postgresql" | "psql" | "pgsql" | "mysql" | "sqlite" => "sql",
        "mongodb" | "mongosh" | "ts" | "typescript" => "js",
        "shell" | "console" => "sh",
        _ => language,
    };
    let mut state = ParseState::new(SYNTAXES.find_syntax_by_token(token)?);
    let mut scopes = ScopeStack::new();
    let mut colour_line = |line| {
        let mut out = String::new();
        for (text, change) in ScopeRegionIterator::new(&state.parse_line(line, &SYNTAXES).ok()?, line) {
            scopes.apply(change).ok()?;
            if !text.is_empty() {
                out += &paint(style(&scopes), text);
            }
        }
        Some(out)
    };
    code.lines().map(&mut colour_line).collect()
}

fn style(scopes: &ScopeStack) -> Style {
    let names = scopes.as_slice().iter().rev().map(|scope| scope.build_string());
    let mut matches = names.filter_map(|name| PALETTE.iter().find(|(prefix, _)| name.starts_with(prefix)));
    matches.next().map_or_else(Style::new, |(_, colour)| colour.on_default())
}

//! Tells a model why its text did not parse, when the cause is a common one.

use super::tokens::Kind;
use crate::{Dialect, Finding, Placeholders, Rule, Span, dialect::resembles_mongodb, finding::Stop};

/// Backticks quote names in MySQL and SQLite, so a fence must be caught before the scanner sees it.
pub(crate) fn reject_fence(text: &str) -> Result<(), Stop> {
    let content = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if !content.starts_with('`') && !content.starts_with("~~~") {
        return Ok(());
    }
    let start = text.len() - content.len();
    let span = Span::new(start, text.len() - content.trim_start_matches(['`', '~']).len());
    let finding = Finding::new(Rule::SyntaxError, "the query is wrapped in a Markdown fence", Some(span));
    Err(finding.hinting("send the bare query, without the backticks of the Markdown fence").into())
}

/// Gives a syntax error a hint that names its cause.
pub(crate) fn improve(finding: Finding, text: &str, dialect: Dialect) -> Finding {
    if finding.rule != Rule::SyntaxError || finding.hint != Rule::SyntaxError.hint() {
        return finding;
    }
    match cause(text, dialect, finding.span) {
        Some(hint) => finding.hinting(hint),
        None => finding,
    }
}

fn cause(text: &str, dialect: Dialect, span: Option<Span>) -> Option<String> {
    if text.contains("```") {
        return Some("send the bare query, without the Markdown fence or the words around it".to_owned());
    }
    if resembles_mongodb(text) {
        return Some(format!("this looks like MongoDB, and the dialect is {dialect}: write SQL"));
    }
    if text.contains(['‘', '’', '“', '”']) && text.get(span?.start..)?.chars().take(80).any(|c| "‘’“”".contains(c))
    {
        return Some("use straight quotes in place of curly ones".to_owned());
    }
    if let Some(blank) = text.chars().find(|c| !c.is_ascii() && c.is_whitespace() || *c == '\u{200b}') {
        return Some(format!(
            "the text holds U+{:04X}, which SQL does not read as a space: use a plain one",
            u32::from(blank)
        ));
    }
    let tokens = super::tokenize(text, crate::syntax::Syntax::new(dialect, Placeholders::Native, "")).ok()?;
    let failed = span.map_or(0, |span| tokens.at_offset(span.start));
    let is_postgres = dialect == Dialect::Postgres;
    let foreign = |at: usize| {
        let is_top = tokens.word(at).eq_ignore_ascii_case("top") && tokens.follows(at, &["select", "distinct"]);
        let is_value = matches!(tokens.kind(at + 1), Kind::Number | Kind::Param);
        Some(match tokens.word(at) {
            _ if is_top && (is_value || tokens.kind(at + 1) == Kind::Open) => {
                ("`TOP` is SQL Server's", "end the query with `LIMIT n`")
            }
            _ if is_postgres && tokens.is(at, "limit") && is_value && tokens.kind(at + 2) == Kind::Comma => {
                ("`LIMIT offset, count` is MySQL's", "write `LIMIT count OFFSET offset`")
            }
            _ if is_postgres && at == failed && tokens.is(at, "limit") && tokens.is_any(0, &["update", "delete"]) => {
                ("a limit on a write is MySQL's", "select the keys in a subquery with the limit")
            }
            word if is_postgres && tokens.kind(at) == Kind::Operator && word.contains('`') => {
                ("backticks are MySQL's", "put names in double quotes")
            }
            "[" if at == failed => ("square brackets around names are SQL Server's", "leave them out"),
            "%" if at.abs_diff(failed) <= 1 && (tokens.word(at + 1) == "s" || tokens.kind(at + 1) == Kind::Open) => {
                ("`%s` is a driver's placeholder", "use the engine's own, or set `placeholders` to `pyformat`")
            }
            "?" | ":" if is_postgres && at.abs_diff(failed) <= 1 => {
                ("this placeholder is another engine's", "write `$1`")
            }
            "::" if !is_postgres => ("`::` is PostgreSQL's", "write `CAST(value AS type)`"),
            _ if !is_postgres && tokens.is(at, "ilike") => ("`ILIKE` is PostgreSQL's", "`LIKE` ignores case"),
            _ if !is_postgres && tokens.are(at, &["distinct", "on"]) => {
                ("`DISTINCT ON` is PostgreSQL's", "filter on `row_number() OVER (…)`")
            }
            _ if dialect == Dialect::Mysql && tokens.is(at, "filter") && tokens.is(at + 2, "where") => {
                ("`FILTER` is PostgreSQL's and SQLite's", "aggregate `CASE WHEN … THEN … END`")
            }
            _ if dialect == Dialect::Sqlite
                && tokens.word(at).eq_ignore_ascii_case("extract")
                && tokens.is(at + 3, "from") =>
            {
                ("`EXTRACT` is not SQLite's", "write `strftime('%Y', time)`")
            }
            _ if dialect == Dialect::Sqlite && tokens.is(at, "fetch") => {
                ("`FETCH FIRST` is not SQLite's", "write `LIMIT n`")
            }
            _ if at == 0 && dialect != Dialect::Mysql && tokens.word(0).eq_ignore_ascii_case("describe") => {
                ("`DESCRIBE` is MySQL's", "read the catalog, or ask for the schema")
            }
            _ => return None,
        })
    };
    let (what, instead) = (0..tokens.list.len()).find_map(foreign)?;
    Some(format!("{what}, and this dialect is {dialect}: {instead}"))
}

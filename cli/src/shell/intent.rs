//! Tells a typed query from a question. Either way, nothing runs but through the guard.

const STATEMENTS: [&str; 44] = [
    "select", "with", "insert", "update", "delete", "merge", "replace", "create", "alter", "drop", "truncate",
    "explain", "show", "describe", "desc", "pragma", "values", "table", "grant", "revoke", "vacuum", "analyze",
    "reindex", "comment", "begin", "start", "commit", "rollback", "set", "reset", "use", "call", "do", "copy",
    "attach", "lock", "rename", "refresh", "optimize", "kill", "flush", "load", "prepare", "execute",
];

/// What follows SHOW in a statement, as against "show me" and "show users".
const SHOWN: [&str; 17] = [
    "tables",
    "collections",
    "dbs",
    "databases",
    "schemas",
    "columns",
    "fields",
    "create",
    "index",
    "indexes",
    "full",
    "variables",
    "global",
    "processlist",
    "grants",
    "triggers",
    "timezone",
];

fn first_word(text: &str) -> &str {
    text.trim_start_matches(['(', ' ', '\n', '\t']).split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default()
}

/// Whether the text opens as a statement or a mongosh call does.
pub fn opens_like_a_query(text: &str) -> bool {
    is_code(text) || STATEMENTS.iter().any(|word| first_word(text).eq_ignore_ascii_case(word))
}

fn is_code(text: &str) -> bool {
    ["db.", "db[", "db\n", "{", "--", "/*", "//", "```"].iter().any(|start| text.starts_with(start))
}

/// Whether it is meant as a query even if it does not parse: code, a keyword in capitals, or a closing semicolon.
pub fn is_plainly_a_query(text: &str) -> bool {
    let shouted = !first_word(text).chars().any(char::is_lowercase) && !text.ends_with('?');
    is_code(text) || (opens_like_a_query(text) && (shouted || text.ends_with(';')))
}

/// Whether text that parses is still more likely English, as "Select all users" and "show revenue" are.
/// `names_a_table` says whether the statement that it parses as uses a table that exists.
pub fn reads_as_prose(text: &str, names_a_table: bool) -> bool {
    let lower = text.to_lowercase();
    if !lower.chars().all(|c| c.is_alphabetic() || c.is_whitespace() || c == '?') {
        return false;
    }
    let mut words = lower.split_whitespace();
    match words.next().unwrap_or_default() {
        "show" => !words.next().is_some_and(|word| SHOWN.contains(&word)),
        "analyze" | "use" | "do" | "set" | "load" | "call" | "start" => true,
        "select" | "explain" | "describe" | "delete" | "table" => !names_a_table,
        _ => false,
    }
}

/// Whether a query has an open quote or bracket, or stops where it cannot end, so that Enter should add a line.
/// An empty line always ends it.
pub fn is_unfinished(text: &str) -> bool {
    let query = text.trim();
    if text.trim_end_matches(' ').ends_with('\n') || query.starts_with('.') {
        return false;
    }
    if query.ends_with('\\') {
        return true;
    }
    let is_sentence = query.starts_with(char::is_uppercase) && !is_plainly_a_query(query);
    if is_sentence || !opens_like_a_query(query) || (query.ends_with(';') && !query.contains('\'')) {
        return false;
    }
    let (mut quote, mut depth, mut previous) = (None, 0, ' ');
    for c in query.chars() {
        match (quote, c) {
            (Some(open), _) if c == open && !(previous == '\\' && is_code(query)) => quote = None,
            // An apostrophe within a word is English.
            (None, '\'' | '"') if !previous.is_alphanumeric() => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            _ => {}
        }
        previous = c;
    }
    let last_word = query.rsplit(char::is_whitespace).next().unwrap_or_default();
    let dangling = ["select", "where", "and", "or", "join"].iter().any(|word| last_word.eq_ignore_ascii_case(word))
        || ["FROM", "BY", "ON", "SET", "VALUES"].contains(&last_word);
    // Once a statement spans lines, a line that could end it may well be followed by its WHERE.
    let awaits_semicolon = query.contains('\n') && !is_code(query) && !query.ends_with([';', '?', '.']);
    let only_names = query.chars().all(|c| c.is_alphabetic() || c.is_whitespace() || "*,._".contains(c));
    let lacks = |word: &str| !query.split_whitespace().any(|typed| typed.eq_ignore_ascii_case(word));
    let awaits_table = first_word(query).eq_ignore_ascii_case("select") && lacks("from") && query.ends_with('*');
    let awaits_clause = only_names
        && ((query.starts_with("SELECT ") && query.contains(',') && lacks("from"))
            || (query.starts_with("UPDATE ") && lacks("set")));
    quote.is_some()
        || depth > 0
        || dangling
        || query.ends_with(',')
        || awaits_semicolon
        || awaits_table
        || awaits_clause
}

/// In a script, whether `next` belongs to the statement before it, which has no semicolon yet.
pub fn continues(next: &str) -> bool {
    const CLAUSES: [&str; 19] = [
        "from",
        "where",
        "and",
        "or",
        "join",
        "left",
        "right",
        "inner",
        "cross",
        "on",
        "using",
        "group",
        "order",
        "having",
        "limit",
        "union",
        "set",
        "values",
        "returning",
    ];
    let is_clause = CLAUSES.iter().any(|word| first_word(next).eq_ignore_ascii_case(word)) && !next.ends_with('?');
    let is_method = next.starts_with('.') && next.contains('(');
    !next.trim().is_empty() && (is_clause || is_method || next.starts_with([' ', '\t', ')', ',', ';']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_and_capitals_are_queries_even_when_broken() {
        for text in ["SELECT * FORM users", "select * form users;", "db.users.find({", "{\"find\": \"users\"}"] {
            assert!(is_plainly_a_query(text), "{text}");
        }
        for text in ["Show the top 5 customers", "Delete old orders.", "DO WE HAVE ORDERS?", "count users;"] {
            assert!(!is_plainly_a_query(text), "{text}");
        }
    }

    #[test]
    fn english_that_happens_to_parse_is_a_question() {
        for text in ["Select all users", "show revenue", "Analyze orders", "select customers from Canada"] {
            assert!(reads_as_prose(text, false), "{text}");
        }
        for text in ["select email from users", "show tables", "show search_path", "drop table users", "select 1"] {
            assert!(!reads_as_prose(text, true), "{text}");
        }
    }

    #[test]
    fn enter_continues_only_what_cannot_be_finished() {
        for text in ["SELECT id,", "select * from t where", "SELECT 'a", "db.t.find({", "SELECT a,\nb FROM t", "a \\"] {
            assert!(is_unfinished(text), "{text}");
        }
        for text in [
            "SELECT 1",
            "Show orders from the '90s",
            r"SELECT 'C:\'",
            "SELECT 'it''s'",
            "SELECT (\n",
            "SELECT a,\nb;",
            "who (else",
        ] {
            assert!(!is_unfinished(text), "{text}");
        }
    }
}

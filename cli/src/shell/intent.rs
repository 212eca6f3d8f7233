//! Tells a typed query from a question. Either way, nothing runs but through the guard.

use sandal_adapters::{Ending, Guard, Rule, Schema, Tier};

#[rustfmt::skip]
const STATEMENTS: &[&str] = &[
    "select", "with", "insert", "update", "delete", "merge", "replace", "create", "alter", "drop", "truncate",
    "explain", "show", "describe", "desc", "pragma", "values", "table", "grant", "revoke", "vacuum", "analyze",
    "reindex", "comment", "begin", "start", "commit", "rollback", "set", "reset", "use", "call", "do", "copy",
    "attach", "lock", "rename", "refresh", "optimize", "kill", "flush", "load", "prepare", "execute", "end", "abort",
    "savepoint", "release", "checkpoint", "cluster", "discard", "declare", "detach", "unlock", "reassign", "repair",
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

/// What the shell knows that helps to tell the two apart.
pub struct Reader<'a> {
    /// A guard with no rules, for its lexer and parser.
    pub guard: &'a Guard,
    pub schema: &'a Schema,
    pub has_model: bool,
}

impl Reader<'_> {
    /// Whether the entry goes straight to the guard.
    pub fn is_typed(&self, entry: &str) -> bool {
        if is_plainly_a_query(entry) || !opens_like_a_query(entry) {
            return is_plainly_a_query(entry);
        }
        let verdict = self.guard.check(entry);
        if verdict.tier == Tier::Invalid {
            return !self.has_model && entry.contains(['*', '=', '(']);
        }
        let names_a_table = verdict.tables().iter().any(|name| self.schema.table(name).is_some());
        !self.has_model || !reads_as_prose(entry, names_a_table)
    }
}

pub fn first_word(text: &str) -> &str {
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
    is_code(text) || (opens_like_a_query(text) && (shouted || text.ends_with(';') || text.ends_with("\\G")))
}

/// Whether text that parses is still more likely English, as "Select all users" and "show revenue" are.
/// `names_a_table` says whether the statement that it parses as uses a table that exists.
fn reads_as_prose(text: &str, names_a_table: bool) -> bool {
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

/// Whether a query stops where it cannot end, so that Enter should add a line. An empty line always ends it.
pub fn is_unfinished(text: &str, guard: &Guard) -> bool {
    let query = text.trim();
    if text.trim_end_matches(' ').ends_with('\n') || query.starts_with(['.', '\\']) || query.ends_with("\\G") {
        return false;
    }
    if query.ends_with('\\') {
        return true;
    }
    let is_sentence = query.starts_with(char::is_uppercase) && !is_plainly_a_query(query);
    if is_sentence || !opens_like_a_query(query) || query.ends_with(['?', '.']) && !is_code(query) {
        return false;
    }
    match guard.split(query).last().map(|last| last.ending) {
        None | Some(Ending::Terminated) => false,
        // An apostrophe within a word is English.
        Some(Ending::Unfinished) => is_plainly_a_query(query) || query.contains(['(', '=']) || !query.contains("'s "),
        // Once a statement spans lines, a line that could end it may well be followed by its WHERE.
        Some(Ending::Bare) => !is_code(query) && (query.contains('\n') || lacks_a_clause(query, guard)),
    }
}

/// Whether one line of SQL is only the start of a statement.
fn lacks_a_clause(query: &str, guard: &Guard) -> bool {
    let words: Vec<_> = query.split_whitespace().map(str::to_lowercase).collect();
    let has = |word: &str| words.iter().any(|typed| typed == word);
    let is_last = |word: &&str| words.last().is_some_and(|last| last == word);
    if query.ends_with(',')
        || ["select", "from", "where", "and", "or", "join", "set", "values", "by"].iter().any(is_last)
    {
        return true;
    }
    // `SELECT name, count(*)` parses, and needs a table. `SELECT now()` is whole.
    if first_word(query).eq_ignore_ascii_case("select") && !has("from") && guard.check(query).tier != Tier::Invalid {
        let names_a_column = guard.repairs(query).iter().any(|finding| finding.rule == Rule::UnknownColumn);
        let has_star = query.ends_with('*') || ["(*)", "*,"].iter().any(|star| query.contains(star));
        return has_star || names_a_column && (is_plainly_a_query(query) || query.contains([',', '(', '.']));
    }
    let runs_out = |finding: &sandal_adapters::Finding| {
        finding.rule == Rule::SyntaxError && finding.message.contains("ends too soon")
    };
    is_plainly_a_query(query) && guard.check(query).findings.iter().any(runs_out)
}

const CLAUSES: &[&str] = &[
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

/// Whether these lines read as the rest of a statement.
pub fn continues(lines: &str) -> bool {
    let Some(next) = lines.lines().find(|line| !line.trim().is_empty()) else { return false };
    let is_clause = CLAUSES.iter().any(|word| first_word(next).eq_ignore_ascii_case(word)) && !next.ends_with('?');
    is_clause || next.starts_with([' ', '\t', '(', ')', ',', ';']) || next.starts_with("--") || next.starts_with("/*")
}

/// Whether a line is a question, or opens with a word that cannot go on with a whole read.
pub fn starts_afresh(line: &str) -> bool {
    const OPENERS: [&str; 9] = ["select", "insert", "update", "delete", "create", "alter", "drop", "explain", "show"];
    let is_question = line.ends_with('?') && line.starts_with(char::is_alphabetic) && !line.contains("--");
    is_question || (!line.starts_with('(') && OPENERS.iter().any(|word| first_word(line).eq_ignore_ascii_case(word)))
}

#[cfg(test)]
mod tests {
    use sandal_adapters::{Dialect, Policy};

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
        let is_open = |dialect, text| is_unfinished(text, &Guard::new(dialect, Policy::default()));
        assert!(is_open(Dialect::Mongodb, "db.t.find({") && !is_open(Dialect::Mongodb, "db.t.find({\n})"));
        assert!(is_open(Dialect::Postgres, "DO $$ BEGIN PERFORM 1;") && !is_open(Dialect::Postgres, r"SELECT 'C:\'"));
        for dialect in [Dialect::Postgres, Dialect::Mysql, Dialect::Sqlite] {
            for text in [
                "SELECT id,",
                "SELECT name",
                "select *",
                "select kind, count(*)",
                "select sum(o.total) as spent",
                "select * from t where",
                "SELECT 'a;",
                "SELECT a,\nb FROM t",
                "UPDATE users",
                "INSERT INTO t (a, b)",
                "SELECT a FROM t ORDER BY",
                "a \\",
            ] {
                assert!(is_open(dialect, text), "{dialect}: {text}");
            }
            for text in [
                "SELECT 1",
                "SELECT current_date",
                "select lower('A') as a, 2 * 3",
                "select all users",
                "SELECT * FORM users",
                "Show orders from the '90s",
                "show ana's orders",
                "SELECT 'it''s'",
                "SELECT (\n",
                "SELECT a,\nb; -- done",
                "who (else",
            ] {
                assert!(!is_open(dialect, text), "{dialect}: {text}");
            }
        }
    }
}

//! What is read from the tokens must be just what the parser would have given.

use bumpalo::Bump;

use super::{Builder, Statement, parse, plain_exprs, statement};
use crate::{Dialect, Placeholders, finding::Stop, parse::Effect, syntax::Syntax, text};

fn trees(parsed: Result<Statement<'_>, Stop>) -> Option<Vec<String>> {
    let tree =
        |effect: &Effect<'_>| if let Effect::Query(query, _) = effect { format!("{query:?}") } else { "".into() };
    Some(parsed.ok()?.effects.iter().map(tree).collect())
}

/// How many expressions were read from the tokens of a valid statement.
fn compare(query: &str, placeholders: Placeholders) -> usize {
    let Ok(tokens) = text::read(query, Syntax::new(Dialect::Postgres, placeholders, "")) else { return 0 };
    let arena = Bump::new();
    let build = Builder::new(&tokens, &arena);
    let expected = trees(parse(build, None, &[]));
    assert_eq!(trees(statement(build)), expected, "{query}");
    expected.map_or(0, |_| plain_exprs::read(build, 0).len())
}

#[test]
fn every_case_gets_the_parsers_tree() {
    let lines = include_str!("../../../../tests/cases/postgres.txt").lines();
    assert!(lines.map(|line| compare(line, Placeholders::Native)).sum::<usize>() > 100);
}

#[test]
fn every_neighbour_leaves_the_parsers_tree() {
    let before = "WHERE|WHERE NOT|WHERE x OR|WHERE x BETWEEN 1 AND|WHERE x IS NULL AND|WHERE -|WHERE 1 +|WHERE x::|WHERE (|\
        WHERE CASE WHEN|WHERE f(|WHERE x IN (1,|JOIN u ON|,|ORDER BY|GROUP BY 1 HAVING|FOR UPDATE OF t,|WHERE x COLLATE|\
        WHERE by|WHERE extract(";
    let middle = "a = 1|t.a != u.b|\"A\"<='it''s'|name > $1|t.left = NULL|left = 1|1.5 = 0x1F|a = -1|a = 1_0|a = E'\\n'|\
        a = '%%'|a = t.*|a = user|a = TRUE|t.a|T.\"A\"|t.*|s.t.a|a = s.t.b|a ~ b|a => 1|\
        f()|F(*)|f(a, 1)|f(a,)|f(a b)|f(t.*)|f(-1)|f[1]|f(1]|format(a)|f(g(a))|f(a) > 1|s.f(a)|t.not|1";
    let after = "|;|)|).b|AND y|OR y|= z|IS NULL|+ 1|::int|(1)|[1]|'x'|.c|THEN 1 END|LEFT JOIN v ON true|LIMIT 1|LIKE 'x'|\
        OVER ()|FROM t|AS b FROM t|b FROM t|FROM d)";
    let mut read = 0;
    let starts = before.split('|').map(|before| format!("SELECT a FROM t {before}"));
    let starts = starts.chain(["SELECT".to_owned(), "SELECT a,".to_owned()]);
    for start in starts.flat_map(|start| [format!("{start} "), start]) {
        for middle in middle.split('|') {
            for after in after.split('|') {
                read += compare(&format!("{start}{middle} {after}"), Placeholders::Native);
            }
        }
    }
    assert!(read > 500, "{read}");
}

#[test]
fn a_drivers_placeholders_leave_the_parsers_tree() {
    for style in [Placeholders::Pyformat, Placeholders::Named] {
        for value in ["%s", "%(a)s", ":a", "?", "'5%%'", "'%s'", "\"a%%\""] {
            compare(&format!("SELECT a FROM t WHERE t.a = {value} AND b = 1"), style);
        }
    }
}

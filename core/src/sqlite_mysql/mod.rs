//! The SQLite and MySQL front end. sqlparser reads queries and expressions; the statements around them, most of which
//! it rejects, are read from the tokens.

mod alter;
mod calls;
mod changes;
mod ddl;
mod expressions;
mod feed;
mod introspection;
mod keywords;
mod lexer;
mod queries;
mod respell;
mod statements;
mod tables;

use std::borrow::Cow;

pub(crate) use self::lexer::scan;
use crate::{
    Dialect, Finding, Rule, TableName,
    finding::Stop,
    rules::Report,
    sql::{
        tokens::{Kind, Run, Tokens},
        with_stack_for,
    },
};

/// Optimizer hints that set a timeout or any other variable.
const LIMIT_HINTS: &[&str] = &["MAX_EXECUTION_TIME", "SET_VAR", "RESOURCE_GROUP"];

struct Reader<'l, 'r> {
    tokens: &'l Tokens<'l>,
    report: &'l mut Report<'r>,
}

pub(crate) fn read(tokens: &Tokens<'_>, report: &mut Report<'_>) -> Result<(), Stop> {
    for comment in &tokens.comments {
        let text = tokens.text.get(comment.span.start..comment.span.end).unwrap_or_default().to_uppercase();
        // The hint scanner knows quotes, and could end the comment elsewhere than we do.
        let has_open_quote = ['`', '"', '\''].iter().any(|quote| text.matches(*quote).count() % 2 == 1);
        if comment.is_executable || has_open_quote {
            return Err(Finding::new(Rule::ExecutableComment, "", Some(comment.span)).into());
        }
        for hint in LIMIT_HINTS.iter().filter(|hint| text.contains(**hint)) {
            report.fact(Rule::LimitHint, hint, Some(comment.span));
        }
    }
    if tokens.syntax.not_binds_tightly
        && tokens.statement().any(|at| tokens.is(at, "not") && !tokens.follows(at, &["is"]))
    {
        return Err(Finding::new(Rule::UnknownSyntax, "NOT under the sql_mode HIGH_NOT_PRECEDENCE", None).into());
    }
    let (semicolon, _) = crate::sql::script::statement_end(tokens, tokens.statement().start);
    if semicolon < tokens.statement().end {
        let rest = tokens.span(semicolon + 1..tokens.statement().end);
        return Err(Finding::new(Rule::SeveralStatements, "", Some(rest)).into());
    }
    with_stack_for(tokens, || Reader { tokens, report }.top_level())
}

/// A name or a string without its quotes. Backslashes stay as they are.
fn unquote(word: &str) -> Cow<'_, str> {
    let inner = word.get(1..word.len().saturating_sub(1)).unwrap_or(word);
    match word.chars().next() {
        Some(quote @ ('\'' | '"' | '`')) if inner.contains(quote) => {
            inner.replace(&format!("{quote}{quote}"), &quote.to_string()).into()
        }
        Some('\'' | '"' | '`' | '[') => inner.into(),
        _ => word.into(),
    }
}

/// The expressions of a list of keys, without their directions.
fn sort_keys(tokens: &Tokens<'_>, list: Run) -> impl Iterator<Item = Run> {
    tokens
        .split(list)
        .into_iter()
        .map(|key| key.start..key.end - usize::from(tokens.follows(key.end, &["asc", "desc"])))
}

impl Reader<'_, '_> {
    fn is_mysql(&self) -> bool {
        self.tokens.dialect == Dialect::Mysql
    }

    /// The name, perhaps qualified, that starts at `at`, and its tokens.
    fn name(&self, at: usize) -> Result<(TableName, Run), Stop> {
        let (tokens, run) = (self.tokens, self.tokens.dotted(at));
        let part = |at| match tokens.is_name(at) || tokens.kind(at) == Kind::Text && !self.is_mysql() {
            true => Ok(unquote(tokens.word(at)).into_owned()),
            false => Err(tokens.unexpected(at)),
        };
        match run.len() {
            1 => Ok((TableName { schema: None, name: part(at)? }, run)),
            3 => Ok((TableName { schema: Some(part(at)?), name: part(at + 2)? }, run)),
            _ => Err(tokens.unexpected(at + 3)),
        }
    }

    /// Reports the table whose name starts at `at`.
    fn table(&mut self, at: usize) -> Result<(TableName, Run), Stop> {
        let (table, run) = self.name(at)?;
        self.report.table(table.schema.as_deref(), &table.name, Some(self.tokens.span(run.clone())));
        Ok((table, run))
    }

    /// The index after any of these words.
    fn skip(&self, at: usize, words: &[&str]) -> usize {
        (at..).find(|at| !self.tokens.is_any(*at, words)).unwrap_or(at)
    }

    fn expect_end(&self, at: usize) -> Result<(), Stop> {
        if at == self.tokens.statement().end { Ok(()) } else { Err(self.tokens.unexpected(at)) }
    }

    /// A fact about the statement that starts at `start`.
    fn statement_fact(&mut self, rule: Rule, start: usize) {
        let (words, span) = self.tokens.heading(start);
        self.report.fact(rule, &if rule == Rule::ChangesSchema { format!("`{words}`") } else { words }, Some(span));
    }
}

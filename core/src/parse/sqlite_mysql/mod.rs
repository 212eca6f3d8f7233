//! Reads SQLite and MySQL. sqlparser reads queries, expressions and lists of tables. The statements around them, many
//! of which it rejects, are read from the tokens.

mod alter;
mod changes;
mod ddl;
mod expressions;
mod feed;
mod grammar;
mod introspection;
mod pieces;
mod queries;
mod statements;

pub(super) use self::feed::tables::after_system_time;
use super::{Statement, builder::Builder, tree::Name};
use crate::{
    Dialect, Finding, Rule, TableName,
    finding::Stop,
    text::{Kind, Run, Tokens, script::statement_end, unquote},
};

/// Optimizer hints that set a timeout or any other variable.
const LIMIT_HINTS: &[&str] = &["MAX_EXECUTION_TIME", "SET_VAR", "RESOURCE_GROUP"];

struct Reader<'a> {
    tokens: &'a Tokens<'a>,
    build: Builder<'a>,
    statement: Statement<'a>,
}

pub(super) fn statement(build: Builder<'_>) -> Result<Statement<'_>, Stop> {
    let tokens = build.tokens;
    let mut reader = Reader { tokens, build, statement: Statement::default() };
    for comment in &tokens.comments {
        let text = tokens.text.get(comment.span.start..comment.span.end).unwrap_or("").to_uppercase();
        // The hint scanner knows quotes, and could end the comment elsewhere than we do.
        let has_open_quote = ['`', '"', '\''].iter().any(|quote| text.matches(*quote).count() % 2 == 1);
        if comment.is_executable || has_open_quote {
            return Err(Finding::new(Rule::ExecutableComment, "", Some(comment.span)).into());
        }
        for hint in LIMIT_HINTS.iter().filter(|hint| text.contains(**hint)) {
            reader.statement.fact(Rule::LimitHint, hint, Some(comment.span));
        }
    }
    let whole = tokens.statement();
    let (semicolon, _) = statement_end(tokens, whole.start);
    if semicolon < whole.end {
        return Err(Finding::new(Rule::SeveralStatements, "", Some(tokens.span(semicolon + 1..whole.end))).into());
    }
    reader.statement(whole.start)?;
    reader.statement.is_query = reader.is_query(whole.start);
    Ok(reader.statement)
}

/// The expressions of a list of keys, without their directions.
fn sort_keys(tokens: &Tokens<'_>, list: Run) -> impl Iterator<Item = Run> {
    tokens
        .split(list)
        .into_iter()
        .map(|key| key.start..key.end - usize::from(tokens.follows(key.end, &["asc", "desc"])))
}

impl<'a> Reader<'a> {
    fn is_mysql(&self) -> bool {
        self.tokens.dialect == Dialect::Mysql
    }

    /// The dotted name that starts at `at`, of at most `most_parts`. SQLite takes a string for a name here.
    fn dotted_name(&self, at: usize, most_parts: usize) -> Result<Name<'a>, Stop> {
        let (tokens, run) = (self.tokens, self.tokens.dotted(at));
        if run.len() >= 2 * most_parts {
            return Err(tokens.unexpected(at + 2 * most_parts - 1));
        }
        let mut parts = run.clone().step_by(2).rev().map(|at| {
            let is_name = tokens.is_name(at) || tokens.kind(at) == Kind::Text && !self.is_mysql();
            if is_name { Ok(self.build.text(&unquote(tokens.word(at)))) } else { Err(tokens.unexpected(at)) }
        });
        let name = parts.next().ok_or_else(|| tokens.unexpected(at))??;
        Ok(Name { name, qualifier: parts.next().transpose()?, schema: parts.next().transpose()?, run })
    }

    /// The name of a table or another object that starts at `at`, and its tokens.
    fn name(&self, at: usize) -> Result<(TableName, Run), Stop> {
        let name = self.dotted_name(at, 2)?;
        Ok((TableName::new(name.qualifier, name.name), name.run))
    }

    /// Notes the table whose name starts at `at`.
    fn table(&mut self, at: usize) -> Result<(TableName, Run), Stop> {
        let (table, run) = self.name(at)?;
        self.statement.table(table.schema.as_deref(), &table.name, Some(self.tokens.span(run.clone())));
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
        self.statement.fact(rule, &if rule == Rule::ChangesSchema { format!("`{words}`") } else { words }, Some(span));
    }
}

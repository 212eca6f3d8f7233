//! Says what each statement does, by its first words.

use super::Reader;
use crate::{
    Finding, Rule,
    builtins::builtin,
    finding::Stop,
    parse::{Effect, Purpose, tree::Name},
    text::{Kind, Run, unquote},
};

/// Statements that their first word settles.
const MYSQL: &[(Rule, &[&str])] = &[
    (Rule::Accounts, &["grant", "revoke"]),
    (Rule::ServerSettings, &["flush", "shutdown", "restart", "cache"]),
    (Rule::Maintenance, &["optimize", "repair", "check", "checksum", "analyze"]),
    (Rule::LocksTables, &["lock", "unlock", "backup"]),
    (Rule::KillsSession, &["kill"]),
    (Rule::Replication, &["change", "stop", "purge", "reset"]),
    (Rule::Extension, &["install", "uninstall"]),
    (Rule::TransactionControl, &["begin", "commit", "rollback", "savepoint", "release", "xa"]),
    (Rule::SessionControl, &["use", "deallocate", "get", "signal", "resignal"]),
    (Rule::OpaqueCode, &["call", "do", "handler", "binlog", "if", "while", "repeat", "loop", "case", "for", "declare"]),
    (Rule::RunsText, &["prepare", "execute"]),
    (Rule::FileAccess, &["load", "import", "clone"]),
];
const SQLITE: &[(Rule, &[&str])] = &[
    (Rule::Maintenance, &["vacuum", "reindex", "analyze"]),
    (Rule::TransactionControl, &["begin", "commit", "end", "rollback", "savepoint", "release"]),
    (Rule::FileAccess, &["attach", "detach"]),
];

const CHANGES: &[&str] = &["insert", "replace", "update", "delete"];

impl Reader<'_> {
    /// The statement's own first word, after any WITH clause.
    fn verb(&self, start: usize) -> usize {
        let tokens = self.tokens;
        let after_cte =
            |at: &usize| tokens.kind(at - 1) == Kind::Close && tokens.kind(*at) != Kind::Comma && !tokens.is(*at, "as");
        if tokens.is(start, "with") {
            tokens.level(start + 1..tokens.list.len()).find(after_cte).unwrap_or(start)
        } else {
            start
        }
    }

    pub fn is_query(&self, start: usize) -> bool {
        let tokens = self.tokens;
        let is_mysql_form = self.is_mysql() && (tokens.kind(start) == Kind::Open || tokens.is(start, "table"));
        (is_mysql_form || tokens.is_any(start, &["select", "values", "with"])) && !self.is_change(start)
    }

    pub fn is_change(&self, start: usize) -> bool {
        self.tokens.is_any(self.verb(start), CHANGES)
    }

    pub fn statement(&mut self, start: usize) -> Result<(), Stop> {
        let (tokens, end, is_mysql) = (self.tokens, self.tokens.statement().end, self.is_mysql());
        self.statement.is_explainable =
            self.statement.explain.is_none() && (self.is_query(start) || self.is_change(start));
        if self.is_query(start) {
            return self.add_query(start..end, Purpose::Returned);
        }
        if self.is_change(start) {
            return self.change(start, self.verb(start));
        }
        let word = if tokens.get(start).is_word() { tokens.word(start).to_ascii_lowercase() } else { String::new() };
        let analyzes_statement =
            !tokens.is_any(self.skip(start + 1, &["local", "no_write_to_binlog"]), &["table", "tables"]);
        let rule = match (word.as_str(), is_mysql) {
            ("explain", _) | ("describe" | "desc", true) => return self.explain(start),
            ("analyze", true) if analyzes_statement => return self.explain(start),
            ("show", true) => return self.show(start),
            ("help", true) => return self.expect_end(start + 2),
            ("pragma", false) => return self.pragma(start),
            ("create", _) => return self.named_dangers(start).and_then(|()| self.create(start)),
            ("alter", _) => return self.named_dangers(start).and_then(|()| self.alter(start)),
            ("drop", _) => return self.drop(start),
            ("truncate", true) => return self.truncate(start),
            ("rename", true) if !tokens.is(start + 1, "user") => return self.rename_tables(start),
            ("rename", true) => Rule::Accounts,
            ("set", true) => self.set(start),
            ("start", true) if tokens.is(start + 1, "transaction") => Rule::TransactionControl,
            ("start", true) => Rule::Replication,
            ("load", true) if tokens.is(start + 1, "index") => Rule::Maintenance,
            ("reset", true) if tokens.is_any(start + 1, &["persist", "query"]) => Rule::ServerSettings,
            ("vacuum", false) if tokens.find(start..end, &["into"]).is_some() => Rule::FileAccess,
            (word, _) => {
                let known = if is_mysql { MYSQL } else { SQLITE }.iter().find(|(_, words)| words.contains(&word));
                known.ok_or_else(|| self.no_statement(start))?.0
            }
        };
        self.statement.outside_transaction = word == "vacuum";
        self.statement_fact(rule, start);
        self.named_dangers(start)
    }

    fn no_statement(&self, start: usize) -> Stop {
        let finding = *self.tokens.unexpected(start);
        let hint = match self.tokens.word(start).to_ascii_lowercase().as_str() {
            "truncate" => "SQLite has no `TRUNCATE`: write `DELETE FROM table`",
            "show" => "`SHOW` is MySQL's: in SQLite, read `sqlite_schema` or use `PRAGMA table_info(table)`",
            "merge" => "this dialect has no `MERGE`: write an `INSERT` that updates on a conflict",
            _ => return finding.into(),
        };
        finding.hinting(hint).into()
    }

    fn set(&self, start: usize) -> Rule {
        let tokens = self.tokens;
        let is_global = |part: &Run| {
            let scope = tokens.word(part.start).trim_start_matches('@').split('.').next().unwrap_or_default();
            let is_scope = tokens.get(part.start).is_word() || tokens.word(part.start).starts_with("@@");
            is_scope && ["global", "persist", "persist_only"].iter().any(|global| global.eq_ignore_ascii_case(scope))
        };
        if tokens.is(start + 1, "password") || tokens.are(start + 1, &["default", "role"]) {
            Rule::Accounts
        } else if tokens.split(start + 1..tokens.statement().end).iter().all(is_global) {
            Rule::ServerSettings
        } else if tokens.is(self.skip(start + 1, &["session", "local"]), "transaction") {
            Rule::TransactionControl
        } else {
            Rule::SessionControl
        }
    }

    /// In a statement that is not parsed in full, reports each call of a function known to do harm, and any subquery.
    /// The body of stored code does not run now.
    fn named_dangers(&mut self, start: usize) -> Result<(), Stop> {
        let tokens = self.tokens;
        let is_definition = tokens.is_any(start, &["create", "alter"]);
        if is_definition
            && super::ddl::object_keyword(tokens, start).is_some_and(|at| tokens.is_any(at, super::ddl::STORED_CODE))
        {
            return Ok(());
        }
        for at in (start + 1..tokens.statement().end).filter(|at| tokens.kind(at + 1) == Kind::Open) {
            let name = unquote(tokens.word(at));
            let names_table = tokens.follows(at, &["table", "exists", "on", "references", "view", "index", "key"]);
            let rule = builtin(tokens.dialect, &name).and_then(|known| known.rule);
            if tokens.is_name(at) && rule.is_some() && !names_table {
                self.statement.effects.push(Effect::Calls(Name::bare(self.build.text(&name), at..at + 1)));
            }
            if !is_definition && tokens.is_any(at + 2, &["select", "with", "table"]) && !self.statement.is_forbidden() {
                let span = Some(tokens.span(at + 1..tokens.after(at + 1)));
                return Err(Finding::new(Rule::UnknownSyntax, "a subquery in an administrative statement", span).into());
            }
        }
        Ok(())
    }
}

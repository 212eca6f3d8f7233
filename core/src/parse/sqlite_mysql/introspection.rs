//! EXPLAIN, SHOW and PRAGMA.

use super::Reader;
use crate::{
    Finding, Rule,
    finding::Stop,
    parse::{Effect, Shown, statement::Explain},
    text::{Kind, unquote},
};

/// PRAGMAs that only report, whatever their argument.
const REPORTS_ON_TABLE: &[&str] =
    &["table_info", "table_xinfo", "table_list", "index_list", "foreign_key_list", "foreign_key_check"];
const REPORTS: &[&str] = &["index_info", "index_xinfo", "integrity_check", "quick_check"];

/// PRAGMAs that report when they have no argument, and set when they have one.
const SETTINGS: &[&str] = &[
    "analysis_limit",
    "application_id",
    "auto_vacuum",
    "automatic_index",
    "busy_timeout",
    "cache_size",
    "cache_spill",
    "case_sensitive_like",
    "cell_size_check",
    "checkpoint_fullfsync",
    "collation_list",
    "compile_options",
    "count_changes",
    "data_version",
    "database_list",
    "default_cache_size",
    "defer_foreign_keys",
    "empty_result_callbacks",
    "encoding",
    "foreign_keys",
    "freelist_count",
    "full_column_names",
    "fullfsync",
    "function_list",
    "hard_heap_limit",
    "ignore_check_constraints",
    "journal_mode",
    "journal_size_limit",
    "legacy_alter_table",
    "locking_mode",
    "max_page_count",
    "mmap_size",
    "module_list",
    "page_count",
    "page_size",
    "pragma_list",
    "query_only",
    "read_uncommitted",
    "recursive_triggers",
    "reverse_unordered_selects",
    "schema_version",
    "secure_delete",
    "short_column_names",
    "soft_heap_limit",
    "synchronous",
    "temp_store",
    "temp_store_directory",
    "threads",
    "trusted_schema",
    "user_version",
    "wal_autocheckpoint",
    "writable_schema",
];
const MAINTENANCE: &[&str] = &["optimize", "wal_checkpoint", "incremental_vacuum", "shrink_memory"];

const SHOWN: &[&str] = &[
    "binary",
    "binlog",
    "relaylog",
    "char",
    "character",
    "charset",
    "collation",
    "columns",
    "fields",
    "count",
    "create",
    "databases",
    "schemas",
    "engine",
    "engines",
    "errors",
    "events",
    "function",
    "grants",
    "index",
    "indexes",
    "keys",
    "master",
    "open",
    "plugins",
    "privileges",
    "procedure",
    "processlist",
    "profile",
    "profiles",
    "replica",
    "replicas",
    "slave",
    "status",
    "table",
    "tables",
    "triggers",
    "variables",
    "warnings",
];

impl Reader<'_> {
    pub fn explain(&mut self, start: usize) -> Result<(), Stop> {
        let tokens = self.tokens;
        let (mut at, mut runs) = (start + 1, tokens.is(start, "analyze"));
        loop {
            at += match self.is_mysql() {
                false if tokens.are(at, &["query", "plan"]) => 2,
                true if tokens.are(at, &["format", "="]) => 3,
                true if tokens.is_any(at, &["extended", "partitions"]) && at + 1 < tokens.statement().end => 1,
                true if tokens.is(at, "analyze") && !std::mem::replace(&mut runs, true) => 1,
                _ => break,
            };
        }
        let is_statement = self.is_query(at) || self.is_change(at);
        if is_statement || !self.is_mysql() && !tokens.is(at, "explain") {
            self.statement.explain = Some(Explain { runs, estimates: self.is_mysql() });
            return self.statement(at);
        }
        if tokens.is(at, "into") {
            return Err(Finding::new(Rule::SessionControl, "INTO", Some(tokens.span(at..at + 1))).into());
        }
        if tokens.are(at, &["for", "connection"]) {
            self.shows(Shown::Activity, start..at + 2);
            return self.expect_end(at + 3);
        }
        if runs || !self.is_mysql() {
            return Err(tokens.unexpected(at));
        }
        // A column's name, or a pattern, can follow the table's.
        let (_, name) = self.table(at)?;
        self.expect_end(name.end + usize::from(tokens.is_name(name.end) || tokens.kind(name.end) == Kind::Text))
    }

    pub fn show(&mut self, start: usize) -> Result<(), Stop> {
        let (tokens, end) = (self.tokens, self.tokens.statement().end);
        let what = self.skip(start + 1, &["extended", "full", "global", "session", "local", "storage", "all"]);
        if !tokens.is_any(what, SHOWN) {
            return Err(tokens.unexpected(what));
        }
        let shows_secrets = tokens.are(what, &["create", "user"])
            || tokens.are(what, &["create", "server"])
            || tokens.is_any(what, &["binlog", "relaylog"]) && tokens.is(what + 1, "events");
        if shows_secrets {
            self.shows(Shown::Secrets, start..what + 2);
        } else if tokens.is(what, "grants") {
            self.shows(Shown::Grants, start..what + 1);
        } else if tokens.is_any(what, &["processlist", "engine", "profiles", "warnings", "errors", "replica", "slave"])
        {
            self.shows(Shown::Activity, start..what + 1);
        } else if tokens.is_any(what, &["table", "index", "indexes", "keys", "status"]) {
            self.shows(Shown::Estimates, start..what + 1);
        }
        let filter = tokens.find(what..end, &["where", "like"]).unwrap_or(end);
        let mut owners = tokens.level(what..filter).filter(|at| tokens.is_any(*at, &["from", "in"])).map(|at| at + 1);
        let table = match tokens.is_any(what, &["columns", "fields", "index", "indexes", "keys"]) {
            true => Some(owners.next().ok_or_else(|| tokens.unexpected(what + 1))?),
            false => (tokens.is(what, "create") && tokens.is_any(what + 1, &["table", "view", "sequence"]))
                .then_some(what + 2),
        };
        let names_database = tokens.is(what, "create") && tokens.is_any(what + 1, &["database", "schema"]);
        let database = owners.next().or(names_database.then(|| self.skip(what + 2, &["if", "not", "exists"])));
        let database = database.filter(|at| tokens.is_name(*at)).map(|at| unquote(tokens.word(at)));
        if let Some(database) = &database {
            self.statement.schema(database, Some(tokens.span(start..filter)));
        }
        if let Some(at) = table {
            let (table, name) = self.name(at)?;
            self.statement.table(database.as_deref().or(table.schema.as_deref()), &table.name, Some(tokens.span(name)));
        }
        let is_odd = |at: &usize| match tokens.kind(*at) {
            Kind::Open => !matches!(tokens.word(at + 1), "*" | ")"),
            Kind::Operator => tokens.word(*at) != "*" || tokens.kind(at - 1) != Kind::Open,
            _ => false,
        };
        if let Some(odd) = (what..filter).find(is_odd) {
            return Err(tokens.unexpected(odd));
        }
        if filter < end { self.definition(None, std::slice::from_ref(&(filter + 1..end))) } else { Ok(()) }
    }

    fn shows(&mut self, shown: Shown, words: std::ops::Range<usize>) {
        let effect = Effect::Shows(shown, self.tokens.slice(words.clone()).to_uppercase(), self.tokens.span(words));
        self.statement.effects.push(effect);
    }

    /// Only its name tells whether a PRAGMA's argument is a value to set.
    pub fn pragma(&mut self, start: usize) -> Result<(), Stop> {
        let (tokens, end) = (self.tokens, self.tokens.statement().end);
        let (pragma, name) = self.name(start + 1)?;
        let argument = match tokens.word(name.end) {
            _ if name.end >= end => None,
            "=" | "==" if name.end + 1 < end => Some(name.end + 1..end),
            "(" if tokens.after(name.end) == end => Some(tokens.inside(name.end)),
            _ => return Err(tokens.unexpected(name.end)),
        };
        if let Some(value) =
            argument.clone().filter(|value| value.len() != 1 + usize::from(tokens.is_any(value.start, &["-", "+"])))
        {
            return Err(tokens.unexpected(value.end.min(value.start + 1)));
        }
        let (word, span) = (pragma.name.to_ascii_lowercase(), Some(tokens.span(start..name.end)));
        if let Some(schema) = &pragma.schema {
            self.statement.schema(schema, span);
        }
        let rule = match (word.as_str(), argument) {
            (word, Some(table)) if REPORTS_ON_TABLE.contains(&word) => {
                self.statement.table(
                    pragma.schema.as_deref(),
                    &unquote(tokens.word(table.start)),
                    Some(tokens.span(table)),
                );
                return Ok(());
            }
            (word, _) if REPORTS_ON_TABLE.contains(&word) || REPORTS.contains(&word) => return Ok(()),
            (word, None) if SETTINGS.contains(&word) => return Ok(()),
            (word, Some(_)) if SETTINGS.contains(&word) => Rule::SessionControl,
            (word, _) if MAINTENANCE.contains(&word) => Rule::Maintenance,
            _ => Rule::UnknownStatement,
        };
        self.statement.outside_transaction = true;
        self.statement.fact(rule, &format!("PRAGMA {word}"), span);
        Ok(())
    }
}

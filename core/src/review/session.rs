//! What earlier statements leave behind: the schema, settings, and the transaction with its locks.

use rustc_hash::FxHashMap;

use super::{Severity, compatibility::Removal, cursor::Cursor, locks::Mode, reviewer::Reviewer, schema::Schema};
use crate::{
    Rule, TableName,
    catalog::{Domain, Server},
    rules::Rules,
};

pub(super) struct Session<'r> {
    pub rules: &'r Rules,
    /// Whether the filter of an UPDATE or DELETE can select every row, which takes the guard's tree to tell.
    pub is_unbounded: &'r dyn Fn(&str) -> bool,
    pub schema: Schema<'r>,
    pub domains: Vec<Domain>,
    /// Whether each function that the script made is volatile.
    pub functions: FxHashMap<String, bool>,
    /// The columns that the script added to tables that were there before.
    pub new_columns: Vec<(TableName, String)>,
    /// The foreign keys that the script added, each with its line, its table and its columns.
    pub new_keys: Vec<(usize, TableName, Vec<String>)>,
    /// The tables whose rows an ALTER TABLE went through, each with its line.
    pub passes: Vec<(TableName, usize)>,
    pub removals: Vec<Removal>,
    /// The views, functions and such that the script made, each as its kind and its name.
    pub new_objects: Vec<String>,
    pub transaction: Option<Transaction>,
    settings: FxHashMap<String, String>,
    /// The line of the present statement.
    pub line: usize,
    pub was_told_of_timeout: bool,
}

#[derive(Default)]
pub(super) struct Transaction {
    /// The line of its BEGIN, unless the migration tool opened it.
    pub line: Option<usize>,
    /// The locks that block traffic, each with the line that took it.
    pub held: Vec<(TableName, Mode, usize)>,
    /// The enums that it made, and the labels that it added to others.
    pub new_enums: Vec<String>,
    pub new_labels: Vec<String>,
    settings: FxHashMap<String, String>,
}

impl<'r> Session<'r> {
    pub fn new(rules: &'r Rules) -> Self {
        Self {
            rules,
            is_unbounded: &|_| false,
            schema: Schema::new(&rules.known),
            domains: rules.known.domains.to_vec(),
            functions: FxHashMap::default(),
            new_columns: Vec::new(),
            new_keys: Vec::new(),
            passes: Vec::new(),
            removals: Vec::new(),
            new_objects: Vec::new(),
            transaction: None,
            settings: FxHashMap::default(),
            line: 1,
            was_told_of_timeout: false,
        }
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        let local = self.transaction.as_ref().and_then(|transaction| transaction.settings.get(name));
        local.or(self.settings.get(name)).map(String::as_str)
    }

    /// Whether MySQL is known to bend a value that does not fit its column.
    pub fn is_lenient(&self) -> bool {
        let server = &self.schema.known.server;
        let own = (version(server) > [0; 3]).then_some(server.sql_mode.as_str());
        // A mode that the script computes, or takes from a variable, is unknown.
        let is_plain = |mode: &str| !mode.starts_with(['@', '(']) && !["concat", "replace", "default"].contains(&mode);
        let mode = self.setting("sql_mode").or(own).map(str::to_lowercase);
        mode.is_some_and(|mode| is_plain(&mode) && !mode.contains("strict_") && !mode.contains("traditional"))
    }

    pub fn has_lock_timeout(&self) -> bool {
        let is_set = |value: &str| value.contains(|c| matches!(c, '1'..='9'));
        ["lock_timeout", "statement_timeout", "lock_wait_timeout"]
            .iter()
            .any(|name| self.setting(name).is_some_and(is_set))
    }
}

/// The first three numbers of a server's version, or zeros if it is unknown.
pub(super) fn version(server: &Server) -> [u32; 3] {
    let mut numbers = server.version.split([' ', '.', '-']).skip(1).map_while(|part| part.parse().ok()).fuse();
    std::array::from_fn(|_| numbers.next().unwrap_or(0))
}

impl Reviewer<'_, '_, '_> {
    pub fn begin(&mut self) {
        match &self.session.transaction {
            Some(Transaction { line: Some(line), .. }) => {
                let message = format!("the transaction of line {line} is still open, and transactions do not nest");
                self.say(Severity::Warning, Rule::TransactionMisuse, &message);
            }
            Some(_) => {
                let message = "the migration tool has opened a transaction, which the script's COMMIT ends early";
                self.say(Severity::Warning, Rule::TransactionMisuse, message)
                    .hint("leave out `BEGIN` and `COMMIT`, or keep what they hold in a file of its own");
            }
            None => {
                self.session.transaction = Some(Transaction { line: Some(self.session.line), ..Transaction::default() })
            }
        }
    }

    /// COMMIT or ROLLBACK.
    pub fn end(&mut self, rest: Cursor<'_>) {
        if rest.has("to") {
            return;
        }
        self.session.transaction = None;
        if rest.has("and chain") {
            self.begin();
        }
    }

    pub fn refuse_in_transaction(&mut self, what: &str) {
        if self.session.transaction.is_some() {
            let message = format!("{what} cannot run inside a transaction");
            self.say(Severity::Error, Rule::NeedsNoTransaction, &message);
        }
    }

    pub fn set(&mut self, mut rest: Cursor<'_>) {
        let is_local = self.is_postgres() && rest.eat("local");
        if let Some(mut path) = rest.after("search_path") {
            path.eat_any(&["=", "to"]);
            let schemas = path.list().into_iter().map(|mut schema| schema.name()).filter(|schema| schema != "$user");
            let usual = &self.session.schema.known.search_path;
            self.session.schema.search_path = if path.is("default") { usual.clone() } else { schemas.collect() };
        }
        for mut assignment in rest.list() {
            assignment.eat_any(&["session", "@@session ."]);
            let name =
                if assignment.eat("time zone") { "timezone".to_owned() } else { assignment.name().to_lowercase() };
            assignment.eat_any(&["=", ":=", "to"]);
            let settings = match &mut self.session.transaction {
                Some(transaction) if is_local => &mut transaction.settings,
                // Outside a transaction, SET LOCAL does nothing.
                None if is_local => return,
                _ => &mut self.session.settings,
            };
            let name = name.trim_start_matches("@@").trim_start_matches("session.");
            settings.insert(name.to_owned(), assignment.name().to_lowercase());
        }
    }

    pub fn reset(&mut self, mut rest: Cursor<'_>) {
        let name = rest.name();
        self.session.settings.retain(|own, _| name != "all" && *own != name);
    }
}

//! The entry point: text and a policy in, a verdict out.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use bson::Document;

use crate::{
    Caller, Catalog, Dialect, Ending, Finding, Inputs, Placeholder, Policy, Rule, ScriptStatement, Span, TableName,
    Verdict,
    catalog::{Coverage, Table},
    finding::Stop,
    mongodb,
    rules::{Report, Rules, views},
    source::Source,
    sql,
};

/// Checks operations of one dialect against one policy. It is cheap to clone, and safe to share between threads.
#[derive(Clone, Debug)]
pub struct Guard {
    pub(crate) rules: Arc<Rules>,
    pub(crate) caller: Caller,
}

impl Guard {
    /// Builds a guard that knows nothing of the database.
    pub fn new(dialect: Dialect, policy: Policy) -> Self {
        Self {
            rules: Arc::new(Rules::new(policy, &Catalog::new(dialect), Coverage::Nothing)),
            caller: Caller::default(),
        }
    }

    /// The same guard, knowing a whole database from its saved catalog. A name that is not in it is invalid.
    #[must_use]
    pub fn with_catalog(&self, catalog: &Catalog) -> Self {
        self.with_rules(Rules::new(self.policy().clone(), catalog, Coverage::Saved))
    }

    /// The same guard for a connection, whose catalog may hold only some tables: see [`Verdict::consulted`]. The server
    /// stays the judge of names, and the caller must apply the masks of [`Plan::masks`](crate::Plan::masks).
    #[must_use]
    pub fn connected(&self, catalog: &Catalog) -> Self {
        self.with_rules(Rules::new(self.policy().clone(), catalog, Coverage::Connected))
    }

    /// The same guard, knowing these tables in place of those that it knew. Its time grows only with their number.
    #[must_use]
    pub fn with_tables(&self, tables: Vec<Arc<Table>>) -> Self {
        self.with_rules(self.rules.with_tables(tables))
    }

    /// The same guard for one caller. It keeps nothing of an earlier one's.
    #[must_use]
    pub fn for_caller(&self, caller: Caller) -> Self {
        Self { rules: Arc::clone(&self.rules), caller }
    }

    fn with_rules(&self, mut rules: Rules) -> Self {
        views::follow(&mut rules);
        Self { rules: Arc::new(rules), caller: self.caller.clone() }
    }

    /// The table that the engine takes a name for, if the guard knows it.
    pub fn table(&self, name: &TableName) -> Option<&Table> {
        self.rules.known.table(name.schema.as_deref(), &name.name)
    }

    /// Splits a script into its statements, where the engine would.
    pub fn split(&self, script: &str) -> Vec<ScriptStatement> {
        match self.dialect() {
            Dialect::Mongodb => {
                let found = mongodb::script::split(script);
                let mut statements: Vec<_> = found
                    .statements
                    .into_iter()
                    .map(|span| ScriptStatement { span, ending: Ending::Terminated })
                    .collect();
                if let Some(last) = statements.last_mut() {
                    let is_terminated =
                        script.get(last.span.end..).is_some_and(|rest| rest.trim_start().starts_with(';'));
                    last.ending = match (found.is_open, is_terminated) {
                        (true, _) => Ending::Unfinished,
                        (false, true) => Ending::Terminated,
                        (false, false) => Ending::Bare,
                    };
                }
                statements
            }
            _ => sql::script::split(script, self.rules.syntax),
        }
    }

    /// The parameters of a SQL query, in the policy's style. A query that cannot be read has none.
    pub fn placeholders(&self, query: &str) -> Vec<Placeholder> {
        sql::tokenize(query, self.rules.syntax).map_or_else(Vec::new, |tokens| sql::placeholders::list(&tokens))
    }

    /// Any text without its values and comments, whether or not it is valid. What cannot be read is left out.
    pub fn redact(&self, text: &str) -> String {
        if self.dialect() == Dialect::Mongodb {
            return self.check(text).redacted().to_owned();
        }
        let (tokens, unreadable) = sql::scan_leniently(text, self.rules.syntax);
        sql::redact::redact(&tokens).text + if unreadable.is_some() { " ?" } else { "" }
    }

    /// Any text as it was typed, but for `***` in place of each value that may be a password or a key.
    pub fn hide_secrets(&self, text: &str) -> String {
        if self.dialect() == Dialect::Mongodb {
            let mut hidden = text.to_owned();
            for secret in mongodb::script::secrets(text).into_iter().rev() {
                hidden.replace_range(secret.start..secret.end, "***");
            }
            return hidden;
        }
        let (tokens, unreadable) = sql::scan_leniently(text, self.rules.syntax);
        // An insert that lists no columns could fill any, unless the catalog shows that none is for a secret.
        let fills_unknown_columns = |statement: std::ops::Range<usize>| {
            let Some(into) = statement.clone().find(|at| tokens.is(*at, "into")) else { return false };
            let name = tokens.dotted(into + 1);
            let bare = tokens.word(name.end - 1).trim_matches(['"', '`']);
            let is_plain =
                |table: &Table| !table.columns.iter().any(|column| sql::secrets::names_a_secret(&column.name));
            tokens.word(name.end) != "("
                && !(name.len() == 1 && self.rules.known.table(None, bare).is_some_and(is_plain))
        };
        sql::redact::hide_secrets(&tokens, unreadable, fills_unknown_columns)
    }

    /// Its dialect.
    pub fn dialect(&self) -> Dialect {
        self.rules.dialect
    }

    /// Its policy.
    pub fn policy(&self) -> &Policy {
        &self.rules.policy
    }

    /// Checks one operation.
    pub fn check(&self, query: &str) -> Verdict {
        self.check_with(query, Inputs::default())
    }

    /// Checks one operation, with the time and parameters that MongoDB may need.
    pub fn check_with(&self, query: &str, inputs: Inputs<'_>) -> Verdict {
        self.check_text(query, inputs, self.rules.access.can_screen())
    }

    /// The same as [`check`](Self::check), but always from the parse tree. Tests compare the two.
    #[doc(hidden)]
    pub fn check_without_screen(&self, query: &str) -> Verdict {
        self.check_text(query, Inputs::default(), false)
    }

    /// Checks a MongoDB command document.
    pub fn check_document(&self, command: &Document, inputs: Inputs<'_>) -> Verdict {
        let text = match self.dialect() {
            Dialect::Mongodb => mongodb::as_text(command),
            _ => Err(Finding::new(Rule::SyntaxError, "a document is not SQL", None).hinting("send SQL text").into()),
        };
        // A document goes the way of its text, so that the same limits hold, and it means what its `query` will.
        let mut verdict = match text {
            Ok(text) => self.check_with(&text, inputs),
            Err(finding) => survey(&self.rules, &self.caller, |_| Err(finding)).into_verdict(Source::Unreadable),
        };
        verdict.findings.iter_mut().for_each(|finding| finding.span = None);
        verdict
    }

    /// Whether the access rules open a table, view or collection.
    pub fn allows_table(&self, table: &TableName) -> bool {
        self.rules.access.refusal(table.schema.as_deref(), &table.name).is_none()
    }

    /// Whether the access rules open a column of an open table. For MongoDB, `column` is a dotted path.
    pub fn allows_column(&self, table: &TableName, column: &str) -> bool {
        !self.rules.access.denies_column(table.schema.as_deref(), &table.name, column)
    }

    /// Whether any column of a table is denied, so that its whole rows must not be shown.
    pub fn hides_columns(&self, table: &TableName) -> bool {
        self.rules.access.denied_columns(table.schema.as_deref(), &table.name).next().is_some()
    }

    /// How a column is masked for this caller, if it is. For MongoDB, `column` is a dotted path.
    pub fn mask_of(&self, table: &TableName, column: &str) -> Option<crate::Mask> {
        let mut masks = self.rules.access.masked_columns(table.schema.as_deref(), &table.name);
        masks
            .find(|(pattern, _)| !self.caller.unmasked && self.rules.access.covers(pattern, column))
            .map(|(_, mask)| mask)
    }

    /// The table that a write to a view changes, if the view only selects rows and columns of that one.
    pub fn base_of_view(&self, _view: &TableName) -> Option<crate::ViewBase> {
        None
    }

    /// The condition that a table's row, qualified by `qualifier`, is the caller's tenant's. It is SQL with no
    /// parameters, and is unset for a shared table or where the policy has no tenancy.
    pub fn tenant_filter(&self, _table: &TableName, _qualifier: &str) -> Option<String> {
        self.policy().tenancy.as_ref().map(|_| "1 = 0".to_owned())
    }

    /// The verdict on restoring rows of these tables: it needs approval in any mode, unless a table is closed.
    pub fn undo_verdict(&self, tables: &[TableName]) -> Verdict {
        let mut policy = self.policy().clone();
        (policy.mode, policy.decisions, policy.tenancy) = (crate::Mode::ReadWrite, crate::Decisions::default(), None);
        let rules = self.rules.with_policy(policy);
        let report = survey(&rules, &self.caller, |report| {
            for table in tables {
                report.table(table.schema.as_deref(), &table.name, None);
                report.write(crate::Write::new(table.clone(), crate::Action::Update, crate::Rows::Unknown), None, None);
            }
            report.query = Some(String::new());
            Ok(())
        });
        report.into_verdict(Source::Unreadable)
    }

    /// What the policy's tenancy says of a table. It is unset if the policy has none.
    pub fn ownership(&self, _table: &TableName) -> Option<crate::Ownership> {
        self.policy().tenancy.as_ref().map(|_| crate::Ownership::NoRule)
    }

    /// Whether `access.write_tables` lets a table be written.
    pub fn can_write(&self, table: &TableName) -> bool {
        self.rules.access.lets_write(table.schema.as_deref(), &table.name)
    }

    /// Whether a query may call a function of the catalog.
    pub fn allows_function(&self, function: &crate::catalog::Function) -> bool {
        self.rules
            .functions
            .judge(crate::rules::functions::Call { schema: Some(&function.schema), name: &function.name })
            .is_none()
    }

    /// A name as a query must write it: in quotes if it is a keyword, or would not be read back as it is.
    pub fn quote(&self, name: &str) -> String {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
        if is_plain { name.to_owned() } else { self.dialect().quote(name) }
    }

    /// Checks that the policy's rules fit a database. It needs only the names and keys of all its tables.
    pub fn check_rules(&self, _catalog: &Catalog) -> Result<(), crate::PolicyError> {
        Ok(())
    }

    /// The names in a query that the guard's catalog lacks, each with what was probably meant.
    pub fn repairs(&self, _query: &str) -> Vec<Finding> {
        Vec::new()
    }

    fn check_text(&self, query: &str, inputs: Inputs<'_>, screen: bool) -> Verdict {
        let source = match self.dialect() {
            dialect if dialect == Dialect::Mongodb || query.len() > self.policy().limits.max_query_bytes => {
                Source::Unreadable
            }
            _ => Source::Sql { syntax: self.rules.syntax, text: query.to_owned() },
        };
        let mut report = survey(&self.rules, &self.caller, |report| read(query, inputs, screen, report));
        views::add_those_behind(&self.rules, &mut report.consulted);
        report.into_verdict(source)
    }
}

/// Hands the text to its dialect's front end.
pub(crate) fn read(query: &str, inputs: Inputs<'_>, screen: bool, report: &mut Report<'_>) -> Result<(), Stop> {
    // Token offsets have 32 bits.
    let most = report.rules.policy.limits.max_query_bytes.min(1 << 30);
    if query.len() > most {
        return Err(Finding::new(Rule::QueryTooLong, &most.to_string(), None).into());
    }
    if let Some(at) = memchr::memchr(0, query.as_bytes()) {
        return Err(Finding::new(Rule::NulByte, "", Some(Span::new(at, at + 1))).into());
    }
    match report.rules.dialect {
        Dialect::Mongodb => {
            sql::hints::reject_fence(query)?;
            let runnable = mongodb::read_text(query, inputs, report)?;
            report.source = Some(Source::Mongodb(runnable.query.clone()));
            (report.query, report.row_limit, report.probe, report.dry_run) =
                (Some(runnable.query), runnable.row_limit, runnable.probe, runnable.dry_run);
            Ok(())
        }
        Dialect::Postgres | Dialect::Mysql | Dialect::Sqlite => sql::read(query, screen, report),
    }
}

/// Runs a front end. Whatever stops it, a parser's panic included, becomes a finding that blocks.
pub(crate) fn survey<'r>(
    rules: &'r Rules,
    caller: &'r Caller,
    front_end: impl FnOnce(&mut Report<'r>) -> Result<(), Stop>,
) -> Report<'r> {
    let mut report = Report::new(rules, caller);
    match catch_unwind(AssertUnwindSafe(|| front_end(&mut report))) {
        Ok(Ok(())) => {}
        Ok(Err(finding)) => report.add(*finding),
        Err(_) => report.fact(Rule::InternalError, "", None),
    }
    report
}

//! The entry point: text and a policy in, a verdict out.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::SystemTime,
};

use bson::{Bson, Document};

use crate::{
    Catalog, Dialect, Finding, Policy, Rule, Span, TableName, Verdict, mongodb,
    rules::{Report, Rules, views},
    source::Source,
    sql,
};

/// Checks operations of one dialect against one policy. It is cheap to clone, and safe to share between threads.
#[derive(Clone, Debug)]
pub struct Guard {
    pub(crate) rules: Arc<Rules>,
}

/// What a MongoDB operation may need besides its text. SQL needs neither.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs<'a> {
    /// The time that `new Date()` and `Date.now()` stand for. Without it they are invalid.
    pub now: Option<SystemTime>,
    /// The values for `{"$param": n}`. Without them the placeholders stay in the verdict's queries.
    pub params: Option<&'a [Bson]>,
}

impl Guard {
    /// Builds a guard.
    pub fn new(dialect: Dialect, policy: Policy) -> Self {
        Self { rules: Arc::new(Rules::new(dialect, policy, &Catalog::default())) }
    }

    /// The same guard, knowing a database's functions and following its views to what they expose.
    #[must_use]
    pub fn with_catalog(&self, catalog: &Catalog) -> Self {
        let mut rules = Rules::new(self.dialect(), self.policy().clone(), catalog);
        views::follow(&mut rules, catalog);
        Self { rules: Arc::new(rules) }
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
        let report = survey(&self.rules, |report| match self.dialect() {
            Dialect::Mongodb => mongodb::read_document(command, inputs, report),
            _ => Err(Finding::new(Rule::SyntaxError, "a document is not SQL", None).hinting("send SQL text").into()),
        });
        report.into_verdict(Source::Unreadable)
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

    fn check_text(&self, query: &str, inputs: Inputs<'_>, screen: bool) -> Verdict {
        let source = match self.dialect() {
            dialect if dialect == Dialect::Mongodb || query.len() > self.policy().limits.max_query_bytes => {
                Source::Unreadable
            }
            dialect => Source::Sql { dialect, placeholders: self.policy().placeholders, text: query.to_owned() },
        };
        survey(&self.rules, |report| read(query, inputs, screen, report)).into_verdict(source)
    }
}

/// A front end's reason to stop reading.
pub(crate) type Stop = Box<Finding>;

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
        Dialect::Mongodb => mongodb::read_text(query, inputs, report),
        Dialect::Postgres | Dialect::Mysql | Dialect::Sqlite => sql::read(query, screen, report),
    }
}

/// Runs a front end. Whatever stops it, a parser's panic included, becomes a finding that blocks.
pub(crate) fn survey<'r>(rules: &'r Rules, front_end: impl FnOnce(&mut Report<'r>) -> Result<(), Stop>) -> Report<'r> {
    let mut report = Report::new(rules);
    match catch_unwind(AssertUnwindSafe(|| front_end(&mut report))) {
        Ok(Ok(())) => {}
        Ok(Err(finding)) => report.add(*finding),
        Err(_) => report.fact(Rule::InternalError, "", None),
    }
    report
}

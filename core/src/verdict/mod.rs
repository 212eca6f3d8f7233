//! The guard's answer.

mod decide;
mod original;

use std::{borrow::Cow, fmt, sync::OnceLock};

use bson::Document;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize, Serializer};

pub(crate) use self::original::Original;
use crate::{Decision, DryRun, Finding, Plan, Rule, TableName, Tier, redacted::Redacted, rules::limit::Probe};

/// What an operation is, and whether it may run. A refusal is a verdict too.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// Whether it may run.
    pub decision: Decision,
    /// The highest tier that any part of it reaches.
    pub tier: Tier,
    /// It is a mutation with no real filter.
    pub unbounded: bool,
    /// It was counted, and changes more rows than the threshold.
    pub dangerous: bool,
    /// What a person must type to approve it. Only with [`Decision::Confirm`].
    pub phrase: Option<String>,
    /// What to run. Only with [`Decision::Allow`].
    pub query: Option<String>,
    /// The most rows that the read returns, where a limit fits.
    pub row_limit: Option<u64>,
    /// Sandal added or lowered the limit, so there may be more rows than `query` returns.
    pub limited: bool,
    /// What to run once a person approves. Only with [`Decision::Confirm`].
    pub query_if_approved: Option<String>,
    /// Reads whose results add up to the rows that it selects. Empty when none can be built.
    pub dry_run: Vec<DryRun>,
    /// What the guard noticed, the gravest first.
    pub findings: Vec<Finding>,
    pub(crate) plan: Option<Box<Plan>>,
    pub(crate) probe: Probe,
    pub(crate) escalation: Option<Escalation>,
    pub(crate) original: Original,
    /// The tables that it names, and then those behind them.
    pub(crate) consulted: Vec<TableName>,
    pub(crate) named: usize,
    pub(crate) tables: OnceLock<Vec<String>>,
    pub(crate) redacted: OnceLock<Redacted>,
}

/// What a dry run found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    /// The sum of the `dry_run` queries.
    pub rows: u64,
    /// The rows that foreign keys would change besides.
    pub cascaded: u64,
    /// All the rows of the table, if known. It matters only above the threshold.
    pub table_rows: Option<u64>,
}

impl From<u64> for Count {
    fn from(rows: u64) -> Self {
        Self { rows, ..Self::default() }
    }
}

/// The part of the policy that a count is held against.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Escalation {
    pub threshold: u64,
    pub within_threshold: Decision,
    pub every_row: Decision,
    pub every_row_phrase: String,
}

impl Verdict {
    /// The tables and collections that it names, each once.
    pub fn tables(&self) -> &[String] {
        self.tables.get_or_init(|| self.consulted.iter().take(self.named).map(TableName::to_string).collect())
    }

    /// Every table whose catalog entry bears on the verdict, as written: those that it names, and those behind them.
    /// A connection looks up any that it has not, and checks again.
    pub fn consulted(&self) -> &[TableName] {
        &self.consulted
    }

    /// Sixteen hex digits that are the same for queries that differ only in their values.
    pub fn fingerprint(&self) -> &str {
        &self.redacted.get_or_init(|| self.original.redact()).fingerprint
    }

    /// The query without its values and comments, for logs.
    pub fn redacted(&self) -> &str {
        &self.redacted.get_or_init(|| self.original.redact()).text
    }

    /// What an adapter needs to preview and run it.
    pub fn plan(&self) -> &Plan {
        static PLAIN_READ: std::sync::LazyLock<Plan> =
            std::sync::LazyLock::new(|| Plan { explainable: true, ..Plan::default() });
        self.plan.as_deref().unwrap_or(&PLAIN_READ)
    }

    /// The read, asking for one row past `row_limit` if it is `limited`. If that row comes back, the result was cut.
    pub fn query_plus_one(&self) -> Option<Cow<'_, str>> {
        if self.probe == Probe::Command {
            let command = self.probe.apply_to_command(
                serde_json::from_str::<serde_json::Map<_, _>>(self.query.as_ref().or(self.query_if_approved.as_ref())?)
                    .ok()?
                    .try_into()
                    .ok()?,
                self.row_limit,
            );
            return Some(bson::Bson::Document(command).into_canonical_extjson().to_string().into());
        }
        self.probe_query()
    }

    #[doc(hidden)]
    pub fn probe_query(&self) -> Option<Cow<'_, str>> {
        Some(self.probe.apply(self.query.as_ref().or(self.query_if_approved.as_ref())?, self.row_limit))
    }

    /// The same as [`query_plus_one`](Self::query_plus_one), as a MongoDB document.
    pub fn probe_command(&self) -> Option<Document> {
        Some(self.probe.apply_to_command(self.plan().commands.first()?.clone(), self.row_limit))
    }

    /// The SQL write with more to it. Each pin is a write's position in the plan, and a condition on its table that
    /// its rows must meet too. `returning` is a list of outputs that come after the statement's own. Both are SQL with
    /// no parameters. It is unset unless each such write [`can_pin`](crate::Write::can_pin), and for `returning` one
    /// [`can_return`](crate::Write::can_return).
    pub fn amended(&self, pins: &[(usize, &str)], returning: Option<&str>) -> Option<String> {
        let plan = self.plan();
        let can_pin = pins.iter().all(|(write, _)| plan.writes.get(*write).is_some_and(|write| write.can_pin));
        if !can_pin || returning.is_some() && !plan.writes.iter().any(|write| write.can_return) {
            return None;
        }
        let conditions: Vec<_> = pins.iter().map(|(_, condition)| *condition).collect();
        crate::rewrite::amend(
            self.query.as_ref().or(self.query_if_approved.as_ref())?,
            &plan.places,
            &conditions,
            returning,
        )
    }

    /// A single-table MySQL UPDATE or DELETE with a LIMIT of `rows` at most, for a table that cannot roll back.
    pub fn capped_query(&self, rows: u64) -> Option<String> {
        let query = self.query.as_ref().or(self.query_if_approved.as_ref())?;
        let (clause, own) = self.plan().places.limit.as_ref()?;
        Some(format!("{} LIMIT {}{}", query.get(..clause.start)?, rows.min(*own), query.get(clause.end..)?))
    }

    /// The verdict once its rows are counted: allowed at or under the threshold if the policy says so, dangerous above
    /// it, and with a phrase if it then selects every row. A count never lifts a block or an earlier escalation.
    #[must_use]
    pub fn counted(mut self, count: impl Into<Count>) -> Self {
        let Some(escalation) = self.escalation.clone() else { return self };
        let Count { rows, cascaded, table_rows } = count.into();
        let total = rows.saturating_add(cascaded);
        if total <= escalation.threshold && self.dangerous {
            return self;
        }
        self.findings.retain(|finding| !matches!(finding.rule, Rule::Uncounted | Rule::AboveThreshold));
        if total <= escalation.threshold {
            return self.decided(escalation.within_threshold);
        }
        self.dangerous = true;
        let cascades = if cascaded > 0 { format!(" ({cascaded} through cascades)") } else { String::new() };
        let subject = format!("{total} rows{cascades}, more than the threshold of {}", escalation.threshold);
        self.findings.push(Finding::new(Rule::AboveThreshold, &subject, None));
        if self.phrase.is_some() || !table_rows.is_some_and(|all| all > 0 && rows >= all) {
            return self.decided(Decision::Confirm);
        }
        self.findings.push(Finding::new(Rule::SelectsEveryRow, &rows.to_string(), None));
        self.phrase = Some(escalation.every_row_phrase);
        self.decided(escalation.every_row)
    }

    /// Sets the decision, and withholds whatever it does not permit.
    pub(crate) fn decided(mut self, decision: Decision) -> Self {
        let query = self.query.take().or(self.query_if_approved.take());
        self.decision = decision;
        match decision {
            Decision::Allow => (self.query, self.phrase) = (query, None),
            Decision::Confirm => self.query_if_approved = query,
            Decision::Block => {
                (self.phrase, self.row_limit, self.limited, self.escalation) = (None, None, false, None);
                if let Some(plan) = &mut self.plan {
                    plan.commands.clear();
                }
            }
        }
        self
    }

    fn shape(&self) -> Shape<'_> {
        Shape {
            decision: self.decision,
            tier: self.tier,
            unbounded: self.unbounded,
            dangerous: self.dangerous,
            phrase: self.phrase.as_deref(),
            query: self.query.as_deref(),
            row_limit: self.row_limit,
            limited: self.limited,
            query_if_approved: self.query_if_approved.as_deref(),
            dry_run: &self.dry_run,
            tables: self.tables(),
            fingerprint: self.fingerprint(),
            findings: &self.findings,
        }
    }
}

/// The decision and each finding with its hint, fit to hand back to a model.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match self.decision {
            Decision::Allow => "allowed",
            Decision::Confirm => "needs approval",
            Decision::Block => "blocked",
        };
        write!(f, "{outcome} ({})", self.tier)?;
        for finding in &self.findings {
            write!(f, "\n- {} [{}]\n  hint: {}", finding.message, finding.rule, finding.hint)?;
            if let Some(suggestion) = &finding.suggestion {
                write!(f, "\n  instead: {}", suggestion.replace('\n', "\n    "))?;
            }
        }
        Ok(())
    }
}

/// What an operation is, and whether it may run.
#[derive(PartialEq, Serialize, JsonSchema)]
struct Shape<'a> {
    decision: Decision,
    tier: Tier,
    unbounded: bool,
    dangerous: bool,
    phrase: Option<&'a str>,
    query: Option<&'a str>,
    row_limit: Option<u64>,
    limited: bool,
    query_if_approved: Option<&'a str>,
    dry_run: &'a [DryRun],
    tables: &'a [String],
    fingerprint: &'a str,
    findings: &'a [Finding],
}

impl PartialEq for Verdict {
    fn eq(&self, other: &Self) -> bool {
        self.shape() == other.shape() && self.plan() == other.plan() && self.probe == other.probe
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.shape().serialize(serializer)
    }
}

impl JsonSchema for Verdict {
    fn schema_name() -> Cow<'static, str> {
        "Verdict".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Shape::json_schema(generator)
    }
}

/// A verdict in a form that can cross to another process. It keeps everything but the plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PackedVerdict {
    decision: Decision,
    tier: Tier,
    unbounded: bool,
    dangerous: bool,
    phrase: Option<String>,
    query: Option<String>,
    row_limit: Option<u64>,
    limited: bool,
    query_if_approved: Option<String>,
    dry_run: Vec<DryRun>,
    findings: Vec<Finding>,
    probe: Probe,
    escalation: Option<Escalation>,
    tables: Vec<String>,
    redacted: String,
    fingerprint: String,
}

impl From<&Verdict> for PackedVerdict {
    fn from(verdict: &Verdict) -> Self {
        Self {
            decision: verdict.decision,
            tier: verdict.tier,
            unbounded: verdict.unbounded,
            dangerous: verdict.dangerous,
            phrase: verdict.phrase.clone(),
            query: verdict.query.clone(),
            row_limit: verdict.row_limit,
            limited: verdict.limited,
            query_if_approved: verdict.query_if_approved.clone(),
            dry_run: verdict.dry_run.clone(),
            findings: verdict.findings.clone(),
            probe: verdict.probe.clone(),
            escalation: verdict.escalation.clone(),
            tables: verdict.tables().to_vec(),
            redacted: verdict.redacted().to_owned(),
            fingerprint: verdict.fingerprint().to_owned(),
        }
    }
}

impl From<PackedVerdict> for Verdict {
    fn from(packed: PackedVerdict) -> Self {
        Self {
            decision: packed.decision,
            tier: packed.tier,
            unbounded: packed.unbounded,
            dangerous: packed.dangerous,
            phrase: packed.phrase,
            query: packed.query,
            row_limit: packed.row_limit,
            limited: packed.limited,
            query_if_approved: packed.query_if_approved,
            dry_run: packed.dry_run,
            findings: packed.findings,
            plan: None,
            probe: packed.probe,
            escalation: packed.escalation,
            original: Original::Unreadable,
            consulted: Vec::new(),
            named: 0,
            tables: packed.tables.into(),
            redacted: Redacted { text: packed.redacted, fingerprint: packed.fingerprint }.into(),
        }
    }
}

//! Turns a call of a domain tool into a checked statement with bound parameters.

mod arguments;

use std::time::SystemTime;

use bson::Bson;
use serde_json::{Map, Value};

use crate::{
    ArgumentType, Catalog, Decision, Decisions, Dialect, Guard, Inputs, Mode, Placeholders, Policy, PolicyError,
    RowRange, Rule, Tier, Tool, Verdict, finding::excerpt, mongodb, text,
};

/// What the host knows about a call, out of the model's reach.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToolContext<'a> {
    /// Who asked.
    pub requester: Option<&'a str>,
    /// On whose behalf.
    pub tenant: Option<&'a str>,
    /// The time, for MongoDB's `new Date()`.
    pub now: Option<SystemTime>,
}

/// A validated call of a domain tool.
#[derive(Clone, Debug)]
pub struct ToolCall {
    /// `allow` or `confirm`, as the tool's `approval` says, or `block` if the rules about data refuse it. Its query has
    /// the engine's own placeholders.
    pub verdict: Verdict,
    /// The SQL parameters, as scalars. MongoDB's are already in the verdict's commands.
    pub params: Vec<Value>,
    /// The verdict and parameters of each step after the first.
    pub more_steps: Vec<(Verdict, Vec<Value>)>,
    /// Every argument after validation, those from the context too, ordered by name. Equal calls have equal ones.
    pub arguments: Map<String, Value>,
    /// How many rows it must change, unless it is a read.
    pub rows: Option<RowRange>,
}

/// A call that does not fit its tool. The message names the argument, and never its value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ToolError(pub(crate) String);

impl Guard {
    /// Checks that each of the policy's tools is sound in this guard's dialect. Tools for another dialect are skipped.
    pub fn validate_tools(&self) -> Result<(), PolicyError> {
        self.tools().try_for_each(|(name, tool)| validate(tool, name, self.policy(), Some(self.dialect())))
    }

    /// The policy's tools that apply to this guard's dialect.
    pub fn tools(&self) -> impl Iterator<Item = (&str, &Tool)> {
        let applies = |tool: &Tool| tool.dialect.is_none_or(|dialect| dialect == self.dialect());
        self.policy().tools.iter().filter(move |(_, tool)| applies(tool)).map(|(name, tool)| (name.as_str(), tool))
    }

    /// Validates and binds a call of one of the policy's tools.
    pub fn check_tool(
        &self,
        name: &str,
        arguments: &Map<String, Value>,
        context: ToolContext<'_>,
    ) -> Result<ToolCall, ToolError> {
        let found = self.tools().find(|(known, _)| *known == name);
        let (_, tool) = found.ok_or_else(|| ToolError(format!("the policy declares no tool `{}`", excerpt(name))))?;
        let arguments = arguments::validate(tool, arguments, context)?;
        bind(&self.with_decisions(for_tools(self.policy()), tool.trusted), tool, arguments, context.now, Stage::Call)
    }
}

/// The policy that an operator's statement is held to: the same access rules, with inserts and mutations open.
fn for_tools(policy: &Policy) -> Policy {
    Policy {
        mode: Mode::ReadWrite,
        placeholders: Placeholders::Native,
        decisions: Decisions::default(),
        limits: policy.limits.clone(),
        access: policy.access.clone(),
        tenancy: policy.tenancy.clone(),
        ..Policy::default()
    }
}

/// When a tool's statement is checked.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// With the policy, before anything is known of the database.
    Load,
    Call,
}

fn bind(
    guard: &Guard,
    tool: &Tool,
    arguments: Map<String, Value>,
    now: Option<SystemTime>,
    stage: Stage,
) -> Result<ToolCall, ToolError> {
    let mut unused: Vec<&String> = tool.arguments.keys().collect();
    let mut steps = Vec::new();
    for statement in tool.statements() {
        let lookup = |name: &str| {
            unused.retain(|known| *known != name);
            let found = tool.arguments.get(name).zip(arguments.get(name));
            found.ok_or_else(|| format!("the statement uses `{}`, which is not among the arguments", excerpt(name)))
        };
        let (verdict, params) = check_statement(guard, statement, lookup, now).map_err(ToolError)?;
        steps.push((held_to_tool(verdict, tool, params.len(), stage)?, params));
    }
    if let Some(name) = unused.first() {
        return Err(ToolError(format!("the statement never uses the argument `{name}`")));
    }
    let mut steps = steps.into_iter();
    let (mut verdict, params) = steps.next().ok_or_else(|| ToolError("the tool has no statement".to_owned()))?;
    let more_steps: Vec<_> = steps.collect();
    // A connection learns the tables of the whole call from its first verdict.
    for table in more_steps.iter().flat_map(|(later, _)| later.consulted()) {
        if !verdict.consulted.contains(table) {
            verdict.consulted.push(table.clone());
        }
    }
    Ok(ToolCall { verdict, params, more_steps, arguments, rows: tool.rows })
}

/// Checks one statement with its arguments in place, and gives its SQL parameters.
fn check_statement<'v>(
    guard: &Guard,
    statement: &str,
    mut lookup: impl FnMut(&str) -> Result<(&'v crate::Argument, &'v Value), String>,
    now: Option<SystemTime>,
) -> Result<(Verdict, Vec<Value>), String> {
    let (dialect, mut params) = (guard.dialect(), Vec::new());
    if dialect == Dialect::Mongodb {
        let mut values: Vec<Bson> = Vec::new();
        let statement = mongodb::number_parameters(statement, |name| {
            let (argument, value) = lookup(name)?;
            values.push(arguments::to_bson(argument.kind, value).ok_or("an identifier needs a SQL statement")?);
            Ok(values.len() - 1)
        })?;
        return Ok((guard.check_with(&statement, Inputs { now, params: Some(&values) }), params));
    }
    let statement = text::placeholders::replace_names(dialect, statement, |name| {
        Ok(match lookup(name)? {
            (argument, Value::String(choice)) if argument.kind == ArgumentType::Identifier => dialect.quote(choice),
            (_, value) => {
                params.push(value.clone());
                if dialect == Dialect::Postgres { format!("${}", params.len()) } else { "?".to_owned() }
            }
        })
    })?;
    Ok((guard.check(&statement), params))
}

/// The verdict with the tool's own decision, if the statement is one that a tool may be.
fn held_to_tool(verdict: Verdict, tool: &Tool, params: usize, stage: Stage) -> Result<Verdict, ToolError> {
    let plan = verdict.plan();
    let (is_fit, fit) = match tool.is_read() {
        true => (verdict.tier == Tier::Read, "a tool with no `rows` must be one read"),
        false => (
            matches!(verdict.tier, Tier::Write | Tier::Mutation) && !plan.writes.is_empty() && !plan.is_ddl,
            "a tool must be one insert, or one update or delete with a filter",
        ),
    };
    let is_expected =
        |rule: Rule| matches!(rule, Rule::ChangesRows | Rule::InsertsRows | Rule::Upserts) || rule.is_warning();
    let mut causes = verdict.findings.iter().filter(|finding| !is_expected(finding.rule));
    if !is_fit {
        let cause = causes
            .next()
            .map_or(if tool.is_read() { "it changes rows" } else { "it changes no rows" }, |finding| &finding.message);
        return Err(ToolError(format!("{fit}: {cause}")));
    }
    if plan.parameters.len() != params {
        return Err(ToolError("write each parameter of the statement as `:name`".to_owned()));
    }
    if verdict.decision == Decision::Block {
        // These depend on the catalog and the caller, so the call's own verdict says whether they stand.
        let depends =
            |rule: Rule| matches!(rule, Rule::ExposesColumn | Rule::MaskedUse | Rule::NoTenantRule | Rule::OtherTenant);
        return match causes.find(|finding| stage == Stage::Load && !depends(finding.rule)) {
            Some(finding) => Err(ToolError(format!("the policy refuses the statement: {}", finding.message))),
            None => Ok(verdict),
        };
    }
    let mut verdict =
        verdict.decided(if tool.approval && !tool.is_read() { Decision::Confirm } else { Decision::Allow });
    verdict.escalation = None;
    Ok(verdict)
}

/// Checks a tool's declaration, and its statements with each choice of each identifier.
pub(crate) fn validate(tool: &Tool, name: &str, policy: &Policy, dialect: Option<Dialect>) -> Result<(), PolicyError> {
    let error = |key: &str, message: &str| PolicyError::at(&format!("tools.{name}{key}"), message);
    if !is_name(name) || name.starts_with("db_") {
        return Err(error("", "a tool's name has up to 64 letters, digits and `_`, and does not start with `db_`"));
    }
    if tool.statement.is_empty() == tool.steps.is_empty() {
        return Err(error("", "a tool has either a `statement` or `steps`"));
    }
    match tool.rows {
        Some(rows) if rows.min > rows.max || rows.max == 0 => {
            return Err(error(".rows", "the most must be at least 1, and at least the fewest"));
        }
        None if !tool.steps.is_empty() => return Err(error(".steps", "steps are writes, so the tool needs `rows`")),
        _ => {}
    }
    for (name, argument) in &tool.arguments {
        let fault = match is_name(name) && name != "idempotency_key" {
            true => argument.fault(),
            false => Some("an argument's name has up to 64 letters, digits and `_`, and is not `idempotency_key`"),
        };
        if let Some(fault) = fault {
            return Err(error(&format!(".arguments.{name}"), fault));
        }
    }
    let check = |dialect| {
        let policy = Policy { tenancy: None, ..for_tools(policy) };
        let guard =
            Guard::new(dialect, policy.clone()).connected(&Catalog::new(dialect)).with_decisions(policy, tool.trusted);
        let mut samples = arguments::samples(tool).into_iter();
        samples.try_for_each(|sample| bind(&guard, tool, sample, Some(SystemTime::UNIX_EPOCH), Stage::Load).map(drop))
    };
    let outcome = match dialect {
        Some(dialect) => check(dialect),
        None if tool.statements().iter().any(|statement| crate::dialect::resembles_mongodb(statement)) => {
            check(Dialect::Mongodb)
        }
        None => check(Dialect::Postgres)
            .or_else(|first| check(Dialect::Mysql).or_else(|_| check(Dialect::Sqlite)).map_err(|_| first)),
    };
    outcome.map_err(|fault| error(if tool.steps.is_empty() { ".statement" } else { ".steps" }, &fault.0))
}

fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

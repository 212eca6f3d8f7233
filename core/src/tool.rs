//! Turns a call of a domain tool into a checked statement with bound parameters.

mod arguments;

use std::{sync::Arc, time::SystemTime};

use bson::Bson;
use serde_json::{Map, Value};

use crate::{
    ArgumentType, Decision, Decisions, Dialect, Guard, Inputs, Mode, Placeholders, Policy, PolicyError, RowRange, Rule,
    Tier, Tool, Verdict, finding::excerpt, mongodb, sql,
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
    /// `allow` or `confirm`, as the tool's `approval` says. Its query has the engine's own placeholders.
    pub verdict: Verdict,
    /// The SQL parameters, as scalars. MongoDB's are already in the verdict's commands.
    pub params: Vec<Value>,
    /// Every argument after validation, those from the context too, ordered by name. Equal calls have equal ones.
    pub arguments: Map<String, Value>,
    /// How many rows it must change.
    pub rows: RowRange,
}

/// A call that does not fit its tool. The message names the argument, and never its value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ToolError(pub(crate) String);

impl Guard {
    /// Checks that each of the policy's tools is sound in this guard's dialect. Tools for another dialect are skipped.
    pub fn validate_tools(&self) -> Result<(), PolicyError> {
        self.tools().try_for_each(|(name, tool)| tool.validate(name, self.policy(), Some(self.dialect())))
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
        let guard =
            Guard { rules: Arc::new(self.rules.with_policy(for_tools(self.policy()))), caller: self.caller.clone() };
        bind(&guard, tool, arguments, context.now)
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

fn bind(
    guard: &Guard,
    tool: &Tool,
    arguments: Map<String, Value>,
    now: Option<SystemTime>,
) -> Result<ToolCall, ToolError> {
    let dialect = guard.dialect();
    let mut unused: Vec<&String> = tool.arguments.keys().collect();
    let mut lookup = |name: &str| {
        unused.retain(|known| *known != name);
        let found = tool.arguments.get(name).zip(arguments.get(name));
        found.ok_or_else(|| format!("the statement uses `{}`, which is not among the arguments", excerpt(name)))
    };
    let mut params = Vec::new();
    let verdict = if dialect == Dialect::Mongodb {
        let mut values: Vec<Bson> = Vec::new();
        let statement = mongodb::number_parameters(&tool.statement, |name| {
            let (argument, value) = lookup(name)?;
            values.push(arguments::to_bson(argument.kind, value).ok_or("an identifier needs a SQL statement")?);
            Ok(values.len() - 1)
        });
        guard.check_with(&statement.map_err(ToolError)?, Inputs { now, params: Some(&values) })
    } else {
        let statement = sql::placeholders::replace_names(dialect, &tool.statement, |name| {
            Ok(match lookup(name)? {
                (argument, Value::String(choice)) if argument.kind == ArgumentType::Identifier => dialect.quote(choice),
                (_, value) => {
                    params.push(value.clone());
                    if dialect == Dialect::Postgres { format!("${}", params.len()) } else { "?".to_owned() }
                }
            })
        });
        guard.check(&statement.map_err(ToolError)?)
    };
    let changes_rows = matches!(verdict.tier, Tier::Write | Tier::Mutation) && !verdict.plan().writes.is_empty();
    if verdict.decision == Decision::Block || !changes_rows || verdict.plan().is_ddl {
        let cause =
            verdict.findings.iter().find(|finding| !matches!(finding.rule, Rule::ChangesRows | Rule::InsertsRows));
        let cause = cause.map_or("it changes no rows", |finding| &finding.message);
        return Err(ToolError(format!("a tool must be one insert, or one update or delete with a filter: {cause}")));
    }
    if let Some(name) = unused.first() {
        return Err(ToolError(format!("the statement never uses the argument `{name}`")));
    }
    if verdict.plan().parameters.len() != params.len() {
        return Err(ToolError("write each parameter of the statement as `:name`".to_owned()));
    }
    let mut verdict = verdict.decided(if tool.approval { Decision::Confirm } else { Decision::Allow });
    verdict.escalation = None;
    Ok(ToolCall { verdict, params, arguments, rows: tool.rows })
}

impl Tool {
    /// Checks the declaration, and the statement with each choice of each identifier.
    pub(crate) fn validate(&self, name: &str, policy: &Policy, dialect: Option<Dialect>) -> Result<(), PolicyError> {
        let error = |key: &str, message: &str| PolicyError::at(&format!("tools.{name}{key}"), message);
        if !is_name(name) || name.starts_with("db_") {
            return Err(error("", "a tool's name has up to 64 letters, digits and `_`, and does not start with `db_`"));
        }
        if self.rows.min > self.rows.max || self.rows.max == 0 {
            return Err(error(".rows", "the most must be at least 1, and at least the fewest"));
        }
        for (name, argument) in &self.arguments {
            let fault = match is_name(name) && name != "idempotency_key" {
                true => argument.fault(),
                false => Some("an argument's name has up to 64 letters, digits and `_`, and is not `idempotency_key`"),
            };
            if let Some(fault) = fault {
                return Err(error(&format!(".arguments.{name}"), fault));
            }
        }
        let check = |dialect| {
            let guard = Guard::new(dialect, for_tools(policy));
            let mut samples = arguments::samples(self).into_iter();
            samples.try_for_each(|sample| bind(&guard, self, sample, Some(SystemTime::UNIX_EPOCH)).map(drop))
        };
        let outcome = match dialect {
            Some(dialect) => check(dialect),
            None if crate::dialect::resembles_mongodb(&self.statement) => check(Dialect::Mongodb),
            None => check(Dialect::Postgres)
                .or_else(|first| check(Dialect::Mysql).or_else(|_| check(Dialect::Sqlite)).map_err(|_| first)),
        };
        outcome.map_err(|fault| error(".statement", &fault.0))
    }
}

fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

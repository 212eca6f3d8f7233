//! `sandal-db tool`: the domain tools that a policy declares.

use sandal_adapters::{ArgumentType, Mode, Outcome, Policy, QueryResult, Tier, Tool, ToolProgress, idempotency_table};
use serde_json::{Map, Value, json};

use crate::args::{CallArgs, Consent, Shared, ToolCommand};
use crate::failure::{Exit, Failure, Result};
use crate::operation::{Origin, Report, Runner};
use crate::render::{outcome, screen, table};
use crate::target;

const KEY: &str = "idempotency_key";

pub fn run(command: &ToolCommand, shared: &Shared) -> Result<Exit> {
    match command {
        ToolCommand::List => list(&policy(shared)?, shared.wants_json())?,
        ToolCommand::Call(args) => return call(args, shared),
        ToolCommand::KeyTable { dialect } => screen::say(idempotency_table(*dialect).trim_end())?,
    }
    Ok(Exit::Done)
}

fn policy(shared: &Shared) -> Result<Policy> {
    let policy = shared.policy(Mode::ReadOnly)?;
    if policy.tools.is_empty() {
        return Err(
            Failure::usage("no domain tool is declared").hint("pass `--policy FILE` with a `[tools.NAME]` table")
        );
    }
    Ok(policy)
}

fn list(policy: &Policy, as_json: bool) -> Result<()> {
    if as_json {
        let describe = |(name, tool): (&String, &Tool)| {
            let (Tool { description, rows, .. }, approval) = (tool, tool.approval && !tool.is_read());
            json!({"name": name, "description": description, "approval": approval, "rows": rows, "input_schema": tool.input_schema()})
        };
        return screen::say_json(&policy.tools.iter().map(describe).collect::<Vec<_>>());
    }
    let row = |(name, tool): (&String, &Tool)| {
        let given = tool.arguments.iter().filter(|(_, argument)| argument.context.is_none());
        let names: Vec<_> =
            given.map(|(name, argument)| if argument.optional { format!("[{name}]") } else { name.clone() }).collect();
        let approval = if tool.approval && !tool.is_read() { "needed" } else { "not needed" };
        vec![name.clone(), names.join(" "), approval.to_owned(), tool.description.clone()]
    };
    screen::say(table::list(
        &["tool", "arguments", "approval", "description"],
        &policy.tools.iter().map(row).collect::<Vec<_>>(),
    ))
}

fn call(args: &CallArgs, shared: &Shared) -> Result<Exit> {
    let policy = policy(shared)?;
    let Consent { dry_run, propose, rehearse, .. } = args.consent;
    if (dry_run || propose || rehearse)
        && policy.tools.get(&args.name).is_some_and(|tool| !tool.approval && !tool.is_read())
    {
        return Err(Failure::usage(format_args!(
            "`{}` needs no approval, so it has no preview and runs at once",
            args.name
        )));
    }
    let mut arguments = arguments(&args.arguments, policy.tools.get(&args.name))?;
    let key = match arguments.shift_remove(KEY) {
        None | Some(Value::Null) => None,
        Some(Value::String(key)) => Some(key),
        Some(_) => return Err(Failure::usage(format_args!("`{KEY}` must be a string"))),
    };
    let options = target::tool_options(shared, "tool")?;
    target::using(&target::expand(&args.url)?, policy, options, |database, waiter| {
        let runner = Runner::new(database, waiter, &args.consent, shared);
        let report = match waiter.on("Calling", database.call_tool(&args.name, arguments, key.as_deref()))? {
            Ok(ToolProgress::NeedsApproval(preview)) => runner.settle(Ok(preview), Origin::ThisRun)?,
            Ok(ToolProgress::Done(Outcome { verdict, rows, .. })) if verdict.tier == Tier::Read => {
                Report::of(QueryResult { verdict, rows })
            }
            Ok(ToolProgress::Done(outcome)) => Report::of(outcome),
            Err(error) => Report::of(error),
        };
        screen::note_commit(&report.answer);
        outcome::conclude(&report, shared)
    })
}

/// One JSON object, or `NAME=VALUE` pairs, each read as the type that the tool declares for it.
fn arguments(words: &[String], tool: Option<&Tool>) -> Result<Map<String, Value>> {
    if let [object] = words
        && object.trim_start().starts_with('{')
    {
        return serde_json::from_str(object)
            .map_err(|error| Failure::usage(format_args!("the arguments are not JSON: {error}")));
    }
    let pair = |word: &String| {
        let (name, text) =
            word.split_once('=').ok_or_else(|| Failure::usage(format_args!("`{word}` is not `NAME=VALUE`")))?;
        let kind = tool.and_then(|tool| tool.arguments.get(name)).map(|argument| argument.kind);
        let is_json = matches!(kind, Some(ArgumentType::Integer | ArgumentType::Number | ArgumentType::Boolean));
        Ok((name.to_owned(), serde_json::from_str(text).ok().filter(|_| is_json).unwrap_or_else(|| text.into())))
    };
    words.iter().map(pair).collect()
}

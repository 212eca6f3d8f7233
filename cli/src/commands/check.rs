//! `sandal-db check`.

use std::path::Path;
use std::time::SystemTime;

use sandal_adapters::bson::Bson;
use sandal_adapters::{Caller, Catalog, Decision, Dialect, Guard, Inputs, Mode, Verdict};
use serde_json::{Value, json};

use crate::args::{CheckArgs, Shared};
use crate::failure::{Exit, Failure, Result};
use crate::input::{self, REQUEST_HINT};
use crate::render::{diagnostics, screen};

pub fn run(args: &CheckArgs, shared: &Shared) -> Result<Exit> {
    let guard = guard(args.dialect, args.catalog.as_deref(), shared)?;
    let limit = guard.policy().limits.max_query_bytes;
    if shared.jsonl {
        let mut requests = args.source.requests(&args.params, limit)?;
        while let Some(request) = requests.next()? {
            let verdict = request.and_then(|request| check(&guard, &request.query, request.params()));
            match verdict {
                Ok(verdict) => screen::say_json(&verdict)?,
                Err(cause) => screen::say_json(&bad_line(&guard, &cause))?,
            }
        }
        return Ok(Exit::Done);
    }
    let query = args.source.text(limit)?;
    let verdict = check(&guard, &query, args.params.iter().map(String::as_str)).map_err(Failure::usage)?;
    match shared.json {
        true => screen::say_json(&verdict)?,
        false => screen::say(diagnostics::verdict(&verdict, &query, &args.source.origin()))?,
    }
    Ok(match verdict.decision {
        Decision::Allow => Exit::Done,
        Decision::Block => Exit::Blocked,
        Decision::Confirm => Exit::NeedsApproval,
    })
}

/// A guard with no connection, which knows the database if there is a saved catalog.
pub fn guard(dialect: Option<Dialect>, catalog: Option<&Path>, shared: &Shared) -> Result<Guard> {
    let policy = shared.policy(Mode::ReadOnly)?;
    let caller = Caller { tenant: shared.tenant.clone(), unmasked: shared.unmasked, ..Caller::default() };
    let Some(path) = catalog else {
        return Ok(Guard::new(dialect.unwrap_or(Dialect::Postgres), policy).for_caller(caller));
    };

    #[derive(serde::Deserialize)]
    struct Heading {
        dialect: Dialect,
    }
    let text = input::read_file(path).map_err(|error| input::unreadable(path, &error))?;
    let own_dialect = || serde_json::from_str(&text).map_or(Dialect::Postgres, |heading: Heading| heading.dialect);
    let guard = Guard::new(dialect.unwrap_or_else(own_dialect), policy);
    let catalog = Catalog::from_json(&text, guard.dialect())
        .map_err(|error| Failure::usage(format_args!("`{}`: {error}", path.display())))?;
    guard.check_rules(&catalog).map_err(Failure::usage)?;
    Ok(guard.with_catalog(&catalog).for_caller(caller))
}

/// SQL keeps its placeholders, so only MongoDB's verdict depends on the parameters.
fn check<'a>(
    guard: &Guard,
    query: &str,
    params: impl Iterator<Item = &'a str>,
) -> std::result::Result<Verdict, String> {
    if guard.dialect() != Dialect::Mongodb {
        return Ok(guard.check(query));
    }
    let bson = |text: &str| Bson::try_from(serde_json::from_str(text).unwrap_or_else(|_| Value::from(text)));
    let params: Vec<_> = params
        .map(bson)
        .collect::<std::result::Result<_, _>>()
        .map_err(|error| format!("a parameter is not Extended JSON: {error}"))?;
    let inputs = Inputs { now: Some(SystemTime::now()), params: (!params.is_empty()).then_some(&params) };
    Ok(guard.check_with(query, inputs))
}

/// An `invalid` verdict for a line that holds no query, so that every answer in the stream has the one shape.
pub fn bad_line(guard: &Guard, cause: &str) -> Value {
    let mut verdict = json!(guard.check(""));
    if let Some(findings) = verdict.get_mut("findings") {
        *findings = json!([{"rule": "bad-request", "message": cause, "hint": REQUEST_HINT}]);
    }
    verdict
}

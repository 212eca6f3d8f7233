//! `sandal-db query`.

use sandal_adapters::{Answer, Database, Error, ErrorCode, Mode, Value, WriteRequest};

use super::export::{self, Format};
use crate::args::{QueryArgs, Shared};
use crate::failure::{Exit, Failure, Result};
use crate::input::{REQUEST_HINT, in_background};
use crate::operation::{Operation, Runner};
use crate::render::{outcome, screen};
use crate::wait::Waiter;
use crate::{params, target};

pub fn run(args: &QueryArgs, shared: &Shared) -> Result<Exit> {
    if args.csv && (shared.json || shared.jsonl) {
        return Err(Failure::usage("`--csv` cannot be combined with `--json` or `--jsonl`"));
    }
    let (url, policy) = (target::expand(&args.url)?, shared.policy(Mode::ReadOnly)?);
    let (limit, options) = (policy.limits.max_query_bytes, target::options(shared, "query")?);
    if shared.jsonl {
        return target::using(&url, policy, options, |database, waiter| stream(args, limit, database, waiter));
    }
    let params = args.params.iter().map(|text| params::parse_typed(text)).collect::<Result<_>>()?;
    let operation = Operation { query: args.source.text(limit)?, params };
    target::using(&url, policy, options, |database, waiter| {
        if args.all {
            let format = if args.csv {
                Format::Csv
            } else if shared.json {
                Format::Json
            } else {
                Format::Table
            };
            return export::run(database, waiter, operation, format);
        }
        let report =
            Runner { keeping: &args.keeping, ..Runner::new(database, waiter, &args.consent, shared) }.run(operation)?;
        if !args.csv {
            return outcome::conclude(&report, shared);
        }
        outcome::show_as_csv(&report)?;
        Ok(if report.answer.rows.truncated() { Exit::Cut } else { report.exit() })
    })
}

/// Answers each line before it takes the next, so that a later statement sees an earlier one's effect.
fn stream(args: &QueryArgs, limit: usize, database: &Database, waiter: &Waiter) -> Result<Exit> {
    let mut requests = args.source.requests(&args.params, limit)?;
    let mut requests = in_background(std::iter::from_fn(move || requests.next().transpose()));
    let intent = args.consent.intent();
    waiter.quietly(async {
        while let Some(request) = requests.recv().await {
            let answer = match request? {
                Ok(request) => {
                    match request.params().map(Value::parse_json).collect::<sandal_adapters::Result<Vec<_>>>() {
                        Ok(params) => {
                            let request =
                                args.keeping.applied_to(WriteRequest::new(&request.query, &params), &args.consent);
                            database.run_write(request, intent.clone()).await
                        }
                        Err(error) => error.into(),
                    }
                }
                Err(cause) => Answer::from(Error::new(ErrorCode::InvalidArgument, cause).with_hint(REQUEST_HINT)),
            };
            screen::note_commit(&answer);
            screen::say_json(&answer)?;
        }
        Ok(Exit::Done)
    })?
}

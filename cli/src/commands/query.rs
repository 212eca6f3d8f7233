//! `sandal-db query`.

use sandal_adapters::{Answer, Database, Error, ErrorCode, Mode};

use crate::args::{QueryArgs, Shared};
use crate::failure::{Exit, Failure, Result};
use crate::input::{REQUEST_HINT, in_background};
use crate::operation::{Operation, Runner};
use crate::render::{outcome, screen};
use crate::wait::Waiter;
use crate::{params, person, target};

pub fn run(args: &QueryArgs, shared: &Shared) -> Result<Exit> {
    if args.csv && (shared.json || shared.jsonl) {
        return Err(Failure::usage("`--csv` cannot be combined with `--json` or `--jsonl`"));
    }
    let (url, policy) = (target::expand(&args.url)?, shared.policy(Mode::ReadOnly)?);
    let (limit, options) = (policy.limits.max_query_bytes, target::options(shared, "query")?);
    if shared.jsonl {
        return target::using(&url, policy, options, |database, waiter| stream(args, limit, database, waiter));
    }
    let params = args.params.iter().map(|text| params::parse_typed(text)).collect();
    let operation = Operation { query: args.source.text(limit)?, params };
    target::using(&url, policy, options, |database, waiter| {
        let may_ask = person::is_present() && !shared.json;
        let runner =
            Runner { database, waiter, consent: &args.consent, may_ask, confirm_reads: false, dry_run: args.dry_run };
        let report = runner.run(operation)?;
        match (shared.json, args.csv) {
            (true, _) => screen::say_json(&report.answer)?,
            (_, true) => outcome::show_as_csv(&report)?,
            _ => outcome::show(&report)?,
        }
        Ok(report.exit())
    })
}

/// Answers each line before it takes the next, so that a later statement sees an earlier one's effect.
fn stream(args: &QueryArgs, limit: usize, database: &Database, waiter: &Waiter) -> Result<Exit> {
    let mut requests = args.source.requests(&args.params, limit)?;
    let mut requests = in_background(std::iter::from_fn(move || requests.next().transpose()));
    let intent = args.consent.intent(args.dry_run);
    waiter.quietly(async {
        while let Some(request) = requests.recv().await {
            let answer = match request? {
                Ok(request) => {
                    let params: Vec<_> = request.params().map(params::parse).collect();
                    database.run(&request.query, &params, intent.clone()).await
                }
                Err(cause) => Answer::from(Error::new(ErrorCode::InvalidArgument, cause).with_hint(REQUEST_HINT)),
            };
            screen::say_json(&answer)?;
        }
        Ok(Exit::Done)
    })?
}

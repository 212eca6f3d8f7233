//! Verdicts as text. JavaScript holds no native verdict, since Node frees those only between turns of the event loop.

use sandal_adapters::{Decision, Dialect, Tier, Verdict};
use serde::Serialize;

#[derive(Serialize)]
struct Whole<'a> {
    #[serde(flatten)]
    verdict: &'a Verdict,
    text: String,
}

/// The shared JSON shape, with the text for a model.
pub fn whole(verdict: &Verdict) -> String {
    serde_json::to_string(&Whole { verdict, text: verdict.to_string() }).unwrap_or_default()
}

/// An allowed SQL read with nothing to report is only its row limit, a space and its query; anything else is whole.
/// Such a read's tables and fingerprint cost more than its check, so they are asked for when they are read.
pub fn brief(verdict: &Verdict, dialect: Dialect) -> String {
    let is_plain = (verdict.decision, verdict.tier) == (Decision::Allow, Tier::Read)
        && verdict.findings.is_empty()
        && verdict.dry_run.is_empty()
        && dialect != Dialect::Mongodb;
    match (&verdict.query, verdict.row_limit) {
        (Some(query), Some(limit)) if is_plain => [&limit.to_string(), " ", query].concat(),
        _ => whole(verdict),
    }
}

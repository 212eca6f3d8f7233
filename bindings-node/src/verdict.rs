//! Verdicts as text. JavaScript holds no native verdict, since Node frees those only between turns of the event loop.

use sandal_adapters::{Decision, Dialect, Tier, Verdict};

/// Whether to send what costs more than the check itself and is seldom read: the fingerprint and the text for a model.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extras {
    Now,
    /// JavaScript asks again if they are read.
    Later,
}

/// The `Sent` of `ts/verdict.ts`: a JSON array, which V8 reads faster than an object with the same values.
pub fn whole(verdict: &Verdict, extras: Extras) -> String {
    let has_extras = extras == Extras::Now;
    sandal_bridge::to_json(&(
        verdict.decision,
        verdict.tier,
        verdict.unbounded,
        verdict.dangerous,
        verdict.phrase.as_deref(),
        verdict.query.as_deref(),
        verdict.row_limit,
        verdict.limited,
        verdict.query.as_ref().and_then(|_| verdict.query_plus_one()),
        verdict.query_if_approved.as_deref(),
        &verdict.dry_run,
        &verdict.findings,
        verdict.tables(),
        has_extras.then(|| verdict.fingerprint()),
        has_extras.then(|| verdict.to_string()),
    ))
}

/// An allowed SQL read with nothing to report needs no JSON: it is the `Brief` of `ts/verdict.ts`, parted by NUL, which
/// no allowed query holds. Anything else is whole.
pub fn brief(verdict: &Verdict, dialect: Dialect, extras: Extras) -> String {
    let is_plain = (verdict.decision, verdict.tier) == (Decision::Allow, Tier::Read)
        && verdict.findings.is_empty()
        && verdict.dry_run.is_empty()
        && dialect != Dialect::Mongodb;
    let (Some(query), Some(limit), true) = (&verdict.query, verdict.row_limit, is_plain) else {
        return whole(verdict, extras);
    };
    let plus_one = if verdict.limited { verdict.query_plus_one() } else { None };
    let fingerprint = if extras == Extras::Now { verdict.fingerprint() } else { "" };
    let limit = limit.to_string();
    let fields = [&limit, query, plus_one.as_deref().unwrap_or(""), fingerprint];
    fields.into_iter().chain(verdict.tables().iter().map(String::as_str)).collect::<Vec<_>>().join("\0")
}

//! Counters for Prometheus. No label holds a caller's own text, so their number is bounded and they tell of nobody.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const BUCKET_SECONDS: [f64; 10] = [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 30.0, 60.0];
const BUILT_IN: [&str; 6] = ["db_connect", "db_schema", "db_query", "db_explain", "db_execute", "db_status"];

#[derive(Default)]
pub struct Metrics(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    responses: BTreeMap<u16, u64>,
    /// By tool and outcome.
    calls: BTreeMap<(&'static str, &'static str), u64>,
    answers: BTreeMap<&'static str, u64>,
    within: [u64; BUCKET_SECONDS.len()],
    seconds: f64,
}

impl Metrics {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn response(&self, status: u16) {
        *self.counts().responses.entry(status).or_default() += 1;
    }

    pub fn call(&self, tool: &str, outcome: &'static str, took: Duration) {
        let tool = BUILT_IN.into_iter().find(|known| *known == tool).unwrap_or("other");
        let (mut counts, seconds) = (self.counts(), took.as_secs_f64());
        *counts.calls.entry((tool, outcome)).or_default() += 1;
        counts.seconds += seconds;
        for (count, bound) in counts.within.iter_mut().zip(BUCKET_SECONDS) {
            *count += u64::from(seconds <= bound);
        }
    }

    pub fn answer(&self, outcome: &'static str) {
        *self.counts().answers.entry(outcome).or_default() += 1;
    }

    /// The text format. `pending` is left out while the ledger cannot be read.
    pub fn render(&self, pending: Option<u64>) -> String {
        let counts = self.counts();
        let mut lines = Vec::new();
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<String>| {
            lines.push(format!("# HELP sandal_{name} {help}\n# TYPE sandal_{name} {kind}\n"));
            lines.extend(samples.iter().map(|sample| format!("sandal_{name}{sample}\n")));
        };
        let responses = counts.responses.iter().map(|(status, count)| format!(r#"{{status="{status}"}} {count}"#));
        family("http_responses_total", "counter", "HTTP responses.", responses.collect());
        let calls = counts
            .calls
            .iter()
            .map(|((tool, outcome), count)| format!(r#"{{tool="{tool}",outcome="{outcome}"}} {count}"#));
        family("tool_calls_total", "counter", "Calls of the agent tools.", calls.collect());
        let total: u64 = counts.calls.values().sum();
        let buckets = BUCKET_SECONDS
            .iter()
            .zip(counts.within)
            .map(|(bound, count)| format!(r#"_bucket{{le="{bound}"}} {count}"#));
        let sums =
            [format!(r#"_bucket{{le="+Inf"}} {total}"#), format!("_sum {}", counts.seconds), format!("_count {total}")];
        family("tool_call_seconds", "histogram", "How long those calls took.", buckets.chain(sums).collect());
        let answers = counts.answers.iter().map(|(outcome, count)| format!(r#"{{outcome="{outcome}"}} {count}"#));
        family("answers_total", "counter", "Approvers' answers, by what came of them.", answers.collect());
        family(
            "pending_writes",
            "gauge",
            "Writes that wait in the ledger.",
            pending.iter().map(|count| format!(" {count}")).collect(),
        );
        lines.concat()
    }
}

//! What a guard can tell of any text without a verdict: its statements, parameters and secrets, and its review.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Guard;
use crate::{Dialect, Ending, Placeholder, ReviewFinding, Rule, ScriptStatement, catalog::Table, mongodb, review};

impl Guard {
    /// Splits a script into its statements, where the engine would.
    pub fn split(&self, script: &str) -> Vec<ScriptStatement> {
        match self.dialect() {
            Dialect::Mongodb => {
                let found = mongodb::script::split(script);
                let mut statements: Vec<_> = found
                    .statements
                    .into_iter()
                    .map(|span| ScriptStatement { span, ending: Ending::Terminated })
                    .collect();
                if let Some(last) = statements.last_mut() {
                    let is_terminated =
                        script.get(last.span.end..).is_some_and(|rest| rest.trim_start().starts_with(';'));
                    last.ending = match (found.is_open, is_terminated) {
                        (true, _) => Ending::Unfinished,
                        (false, true) => Ending::Terminated,
                        (false, false) => Ending::Bare,
                    };
                }
                statements
            }
            _ => crate::text::script::split(script, self.rules.syntax),
        }
    }

    /// Reviews a migration for PostgreSQL or MySQL as a whole, against the catalog if the guard has one. The policy
    /// plays no part.
    pub fn review(&self, script: &str) -> Vec<ReviewFinding> {
        self.review_script(script, false)
    }

    /// The same as [`review`](Self::review), for a script that a migration tool runs in one transaction.
    pub fn review_in_transaction(&self, script: &str) -> Vec<ReviewFinding> {
        self.review_script(script, true)
    }

    fn review_script(&self, script: &str, is_wrapped: bool) -> Vec<ReviewFinding> {
        let is_unbounded =
            |write: &str| self.check(write).findings.iter().any(|finding| finding.rule == Rule::UnboundedMutation);
        catch_unwind(AssertUnwindSafe(|| review::review_script(script, &self.rules, is_wrapped, &is_unbounded)))
            .unwrap_or_else(|_| vec![ReviewFinding::internal_error()])
    }

    /// The parameters of a SQL query, in the policy's style. A query that cannot be read has none.
    pub fn placeholders(&self, query: &str) -> Vec<Placeholder> {
        crate::text::tokenize(query, self.rules.syntax)
            .map_or_else(|_| Vec::new(), |tokens| crate::text::placeholders::list(&tokens))
    }

    /// Any text without its values and comments, whether or not it is valid. What cannot be read is left out.
    pub fn redact(&self, text: &str) -> String {
        if self.dialect() == Dialect::Mongodb {
            return self.check(text).redacted().to_owned();
        }
        let (tokens, unreadable) = crate::text::scan_leniently(text, self.rules.syntax);
        crate::text::redact::redact(&tokens).text + if unreadable.is_some() { " ?" } else { "" }
    }

    /// Any text as it was typed, but for `***` in place of each value that may be a password or a key.
    pub fn hide_secrets(&self, text: &str) -> String {
        if self.dialect() == Dialect::Mongodb {
            let mut hidden = text.to_owned();
            for secret in mongodb::script::secrets(text).into_iter().rev() {
                hidden.replace_range(secret.start..secret.end, "***");
            }
            return hidden;
        }
        let (tokens, unreadable) = crate::text::scan_leniently(text, self.rules.syntax);
        // An insert that lists no columns could fill any, unless the catalog shows that none is for a secret.
        let fills_unknown_columns = |statement: std::ops::Range<usize>| {
            let Some(into) = statement.clone().find(|at| tokens.is(*at, "into")) else { return false };
            let name = tokens.dotted(into + 1);
            let bare = tokens.word(name.end - 1).trim_matches(['"', '`']);
            let is_plain =
                |table: &Table| !table.columns.iter().any(|column| crate::text::secrets::names_a_secret(&column.name));
            tokens.word(name.end) != "("
                && !(name.len() == 1 && self.rules.known.table(None, bare).is_some_and(is_plain))
        };
        crate::text::redact::hide_secrets(&tokens, unreadable, fills_unknown_columns)
    }
}

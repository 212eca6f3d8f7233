//! A person's consent to one write.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Preview;
use crate::{Error, ErrorCode, Result};

/// Consent to execute a [`Preview`]. The host builds it from what a person said, never from a model's output.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    by: Option<String>,
    phrase: Option<String>,
    pub(super) max_affected: Option<u64>,
    accept_uncounted: bool,
    preview: Option<String>,
    #[serde(rename = "unseen")]
    pub(super) is_unseen: bool,
}

impl Approval {
    /// The approval of the person with this name, which goes into the audit log.
    pub fn by(approver: impl Into<String>) -> Self {
        Self { by: Some(approver.into()), ..Self::default() }
    }

    /// Nobody's approval: only what the policy allows unasked runs.
    pub fn none() -> Self {
        Self::default()
    }

    /// The phrase that the person typed, such as `DELETE ALL`.
    #[must_use]
    pub fn phrase(self, phrase: impl Into<String>) -> Self {
        Self { phrase: Some(phrase.into()), ..self }
    }

    /// The most rows that may change in all, in place of the preview's counts and the triggers' allowance. A number
    /// above the preview's ceiling lifts the pin.
    #[must_use]
    pub fn max_affected(self, rows: u64) -> Self {
        Self { max_affected: Some(rows), ..self }
    }

    /// Accepts that a write which could not be counted runs with no ceiling. A counted write keeps its ceiling.
    #[must_use]
    pub fn accept_uncounted(self) -> Self {
        Self { accept_uncounted: true, ..self }
    }

    /// Makes it valid only for the preview with this [`id`](Preview::id), for when the two travel apart.
    #[must_use]
    pub fn for_preview(self, id: impl Into<String>) -> Self {
        Self { preview: Some(id.into()), ..self }
    }

    /// Says that it was given before there was a preview to see, as `--yes` is. It then pins the rows by key alone,
    /// and holds whatever values they have.
    #[must_use]
    pub fn unseen(self) -> Self {
        Self { is_unseen: true, ..self }
    }

    /// The person who gave it, if anyone did.
    pub fn approver(&self) -> Option<&str> {
        self.by.as_deref().filter(|name| !name.trim().is_empty())
    }

    /// Whether it is enough for `preview`, which needs approval and a phrase as given.
    pub(super) fn covers(&self, preview: &Preview, needed: bool, phrase: Option<&str>) -> Result<()> {
        let lacking = |message: String, hint: &str| Err(Error::new(ErrorCode::NeedsApproval, message).with_hint(hint));
        if self.preview.as_ref().is_some_and(|id| id != preview.id()) {
            return Err(Error::new(ErrorCode::PreviewMismatch, "the approval was given for another preview"));
        }
        if !needed {
            return Ok(());
        }
        if self.approver().is_none() {
            return Err(preview.unapproved());
        }
        if let Some(phrase) = phrase.filter(|phrase| self.phrase.as_deref().map(str::trim) != Some(phrase)) {
            return lacking(format!("needs the phrase `{phrase}`"), "the person who approves must type it exactly");
        }
        if preview.uncounted && self.max_affected.is_none() && !self.accept_uncounted {
            let hint = "the approval must name a ceiling, or accept that none is enforced";
            return lacking("needs a ceiling, since its rows could not be counted".into(), hint);
        }
        Ok(())
    }
}

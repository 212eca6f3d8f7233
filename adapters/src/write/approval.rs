//! A person's consent to one write.

use serde::{Deserialize, Serialize};

use super::Preview;
use crate::{Error, ErrorCode, Result};

/// Consent to execute a [`Preview`]. The host builds it from what a person said, never from a model's output.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    pub(super) by: Option<String>,
    phrase: Option<String>,
    pub(super) max_affected: Option<u64>,
    pub(super) accept_uncounted: bool,
    preview: Option<String>,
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

    /// The most rows that may change in all, cascaded ones included, in place of the preview's counts.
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

    /// Whether it is enough for `preview`, which needs approval and a phrase as given.
    pub(super) fn covers(&self, preview: &Preview, needed: bool, phrase: Option<&str>) -> Result<()> {
        let lacking = |message: String, hint: &str| Err(Error::new(ErrorCode::NeedsApproval, message).with_hint(hint));
        if self.preview.as_ref().is_some_and(|id| id != preview.id()) {
            return Err(Error::new(ErrorCode::PreviewMismatch, "the approval was given for another preview"));
        }
        if !needed {
            return Ok(());
        }
        if self.by.as_ref().is_none_or(|name| name.trim().is_empty()) {
            return lacking(
                format!("needs approval: {}", preview.reason()),
                "a person must see the preview and approve it",
            );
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

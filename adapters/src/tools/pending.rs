//! Writes that wait for a person. They stay here, so nothing that passes through a client can alter them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::{Approval, Database, Preview, locked};

/// Counts go stale, and a person who has walked away has not agreed.
const EXPIRES_AFTER: Duration = Duration::from_secs(15 * 60);

const MAX_WAITING: usize = 256;

/// A write that waits for a person. Show it to them, and never to the model.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct Pending {
    /// Names it in [`Toolkit::resume`](super::Toolkit::resume). It cannot be guessed.
    pub token: String,
    /// The statement, count and cascades, as plain text for the person.
    pub message: String,
    /// What they must type to approve it, if anything.
    pub phrase: Option<String>,
    /// Its rows could not be counted, so the approval must name a ceiling or accept that there is none.
    pub uncounted: bool,
    /// The whole preview.
    pub preview: Arc<Preview>,
}

/// What became of asking a person.
#[derive(Debug, Clone)]
pub enum Reply {
    /// They approved.
    Approved(Approval),
    /// They said no.
    Declined,
    /// They dismissed the question.
    Cancelled,
    /// There is no way to ask one.
    Unavailable,
}

#[derive(Debug, Default)]
pub(super) struct Waiting(Mutex<VecDeque<Held>>);

#[derive(Debug)]
struct Held {
    token: String,
    since: Instant,
    database: Database,
    preview: Arc<Preview>,
}

impl Waiting {
    pub fn add(&self, database: Database, preview: Preview) -> Pending {
        let (token, preview) = (crate::token(), Arc::new(preview));
        let mut waiting = locked(&self.0);
        if waiting.len() >= MAX_WAITING {
            waiting.pop_front();
        }
        waiting.push_back(Held {
            token: token.clone(),
            since: Instant::now(),
            database,
            preview: Arc::clone(&preview),
        });
        let (message, phrase) = (preview.to_string(), preview.phrase().map(str::to_owned));
        Pending { token, message, phrase, uncounted: preview.uncounted, preview }
    }

    pub fn take(&self, token: &str) -> Option<(Database, Preview)> {
        let mut waiting = locked(&self.0);
        waiting.retain(|held| held.since.elapsed() < EXPIRES_AFTER);
        let position = waiting.iter().position(|held| held.token == token)?;
        waiting.remove(position).map(|held| (held.database, held.preview.copy()))
    }
}

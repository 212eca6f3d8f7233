//! Writes that wait for a person. They stay here, so nothing that passes through a client can alter them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::{Approval, Database, Error, ErrorCode, Preview, Result, locked};

/// Counts go stale, and a person who has walked away has not agreed.
const EXPIRES_AFTER: Duration = Duration::from_secs(15 * 60);

const MAX_WAITING: usize = 256;

/// A write that waits for a person. Show it to them, and never to the model.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct Pending {
    /// Names it in [`Toolkit::resume`](super::Toolkit::resume). It cannot be guessed.
    pub token: String,
    /// The name of the connection that it would change.
    pub connection: String,
    /// The statement and what it changes, as plain text for the person.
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
    /// They will answer later, so the write is parked in the ledger.
    Later,
    /// There is no way to ask one.
    Unavailable,
}

#[derive(Debug, Default)]
pub(super) struct Waiting(Mutex<VecDeque<Slot>>);

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub tool: &'a str,
    /// As JSON text.
    pub arguments: &'a str,
    pub connection: &'a str,
}

#[derive(Debug)]
struct Slot {
    token: String,
    since: Instant,
    held: Held,
}

#[derive(Debug)]
pub(super) struct Held {
    /// The [`identity`] of the call that it came from.
    pub call: String,
    pub connection: String,
    pub database: Database,
    pub preview: Arc<Preview>,
    /// Why the preview before this one was rolled back, if there was one.
    pub setback: Option<Error>,
}

impl Held {
    pub fn new(call: Call<'_>, database: Database, preview: Preview) -> Self {
        let (identity, connection) = (identity(call.tool, call.arguments), call.connection.to_owned());
        Self { call: identity, connection, database, preview: Arc::new(preview), setback: None }
    }
}

/// The same for two calls that differ only in the spacing and order of their arguments.
pub(super) fn identity(tool: &str, arguments: &str) -> String {
    let mut parsed = serde_json::from_str(arguments).unwrap_or_else(|_| serde_json::Value::from(arguments));
    parsed.sort_all_objects();
    crate::digest(&(tool, parsed))
}

impl Waiting {
    pub fn add(&self, held: Held) -> Pending {
        let (token, connection, preview) = (crate::token(), held.connection.clone(), Arc::clone(&held.preview));
        let message = match &held.setback {
            Some(error) => format!(
                "Nothing was changed ({}). This is the write as it was measured.\n{preview}",
                error.message().replace(char::is_control, " ")
            ),
            None => preview.to_string(),
        };
        let mut waiting = locked(&self.0);
        if waiting.len() >= MAX_WAITING {
            waiting.pop_front();
        }
        waiting.push_back(Slot { token: token.clone(), since: Instant::now(), held });
        let phrase = preview.phrase().map(str::to_owned);
        Pending { token, connection, message, phrase, uncounted: preview.uncounted, preview }
    }

    /// `call` is the [`identity`] of the call that brings the reply, if one does.
    pub fn take(&self, token: &str, call: Option<&str>) -> Result<Held> {
        let refusal = |code, message| Error::new(code, message).with_hint("call the tool again");
        let gone = || refusal(ErrorCode::PreviewUsed, "the request for approval has expired or been answered");
        let mut waiting = locked(&self.0);
        waiting.retain(|slot| slot.since.elapsed() < EXPIRES_AFTER);
        let (position, slot) = waiting.iter().enumerate().find(|(_, slot)| slot.token == token).ok_or_else(gone)?;
        if call.is_some_and(|call| call != slot.held.call) {
            return Err(refusal(ErrorCode::PreviewMismatch, "the approval was asked for another call"));
        }
        waiting.remove(position).map(|slot| slot.held).ok_or_else(gone)
    }
}

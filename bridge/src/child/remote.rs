//! The host's handle on a database that a child serves. A child that has died is started again by the next call.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use sandal_adapters::{Error, ErrorCode};

use super::messages::{Job, Opening, Subject};
use super::process::Process;
use crate::settings::Launcher;
use crate::{Handle, Reply, Result, Sink, locked};

#[derive(Clone)]
pub(crate) struct Remote {
    shared: Arc<Shared>,
    contexts: Vec<String>,
}

struct Shared {
    launcher: Launcher,
    /// Relative paths keep the meaning that they had when the host connected.
    folder: Option<PathBuf>,
    opening: Opening,
    sink: Option<Sink>,
    state: Mutex<State>,
}

enum State {
    Unstarted,
    Started(Arc<Process>),
    Closed,
}

impl Remote {
    pub fn new(launcher: Launcher, opening: Opening, sink: Option<Sink>) -> Self {
        let (folder, state) = (std::env::current_dir().ok(), Mutex::new(State::Unstarted));
        Self { shared: Arc::new(Shared { launcher, folder, opening, sink, state }), contexts: Vec::new() }
    }

    pub fn with_context(&self, json: &str) -> Self {
        let mut view = self.clone();
        view.contexts.push(json.to_owned());
        view
    }

    /// Dropping the future cancels the request.
    pub async fn request(&self, request: String, handle: Option<Handle>, may_write: bool) -> Result<Reply> {
        let process = self.process()?;
        let subject = match &handle {
            Some(handle) => Some(match handle.lent().and_then(|lent| lent.call_in(&process)) {
                Some(call) => Subject::Kept(call),
                None => Subject::Stored(handle.stored().await?),
            }),
            None => None,
        };
        self.call(&process, Job::Database { request, subject }, may_write).await
    }

    pub async fn call_tool(&self, connection: String, request: String) -> Result<Reply> {
        self.call(&self.process()?, Job::Tool { connection, request }, true).await
    }

    async fn call(&self, process: &Arc<Process>, job: Job, may_write: bool) -> Result<Reply> {
        let ended = process.call(self.contexts.clone(), job).await;
        ended.unwrap_or_else(|| {
            let cause = "the process that has the SQLite file open ended";
            let error = if may_write {
                Error::new(
                    ErrorCode::OutcomeUnknown,
                    format!("{cause}; if this was a write, check whether it was applied"),
                )
            } else {
                Error::new(ErrorCode::Connection, cause).with_hint("try again, which starts another")
            };
            Err(error.into())
        })
    }

    /// `request` is the one that waits for running calls. The child ends after it.
    pub async fn close(&self, request: String) -> Result<Reply> {
        let state = std::mem::replace(&mut *locked(&self.shared.state), State::Closed);
        if let State::Started(process) = state {
            let closed = process.call(Vec::new(), Job::Database { request, subject: None }).await;
            process.quit();
            closed.transpose()?;
        }
        Ok(Reply::default())
    }

    fn process(&self) -> Result<Arc<Process>> {
        let Shared { launcher, folder, opening, sink, state } = &*self.shared;
        let mut state = locked(state);
        match &*state {
            State::Started(process) if process.is_alive() => Ok(Arc::clone(process)),
            State::Closed => Err(Error::new(ErrorCode::Connection, "the database has been closed").into()),
            _ => {
                let process = Process::start(launcher, folder.as_deref(), opening, sink.clone()).map_err(|error| {
                    let program = launcher.program.display();
                    Error::new(ErrorCode::Config, format!("cannot start `{program}` to open the SQLite file: {error}"))
                        .with_hint("the file is opened in a child process, so this program must be able to start one")
                })?;
                let process = Arc::new(process);
                *state = State::Started(Arc::clone(&process));
                Ok(process)
            }
        }
    }
}

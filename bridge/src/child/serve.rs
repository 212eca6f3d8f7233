//! The child's side: it opens the database, and answers until its host has gone.

use std::collections::HashMap;
use std::io::{self, Stdout};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use sandal_adapters::{Database, Policy, Toolkit};

use super::messages::{Job, Opening, PackedFailure, PackedReply, Subject, ToChild, ToHost, receive, send};
use crate::answer::Backend;
use crate::handle::Held;
use crate::request::ToolRequest;
use crate::settings::Settings;
use crate::{Canceller, Failure, Handle, Indexing, Reply, Result, Sink, Start, answer, locked, parse, spawn};

/// How long cancelled work gets to roll back and write its record. SQLite recovers from an exit in any case.
const CLOSE_WITHIN: Duration = Duration::from_secs(2);

tokio::task_local! {
    /// The call that an audit record belongs to.
    static CALL: u64;
}

/// Serves one SQLite connection on the standard streams. It is all that a child process does.
pub fn serve_sqlite() {
    // The host is told of a panic without its message, which may quote data.
    std::panic::set_hook(Box::new(|_| {}));
    let mut input = io::stdin().lock();
    let Some(opening) = receive::<Opening>(&mut input) else { return };
    let host = Arc::new(Host {
        output: Mutex::new(Some(io::stdout())),
        receipts: Mutex::new(Some(HashMap::new())),
        next_record: AtomicU64::new(0),
    });
    let server = Arc::new(Server {
        opening,
        host,
        backend: Mutex::default(),
        calls: Mutex::default(),
        waiting: Mutex::default(),
    });
    while let Some(message) = receive(&mut input) {
        match message {
            ToChild::Start { call, contexts, job } => server.start(call, contexts, job),
            ToChild::Release { call } => drop(locked(&server.calls).remove(&call)),
            ToChild::Recorded { record, result } => server.host.settle(record, result),
            ToChild::Quit => break,
        }
    }
    server.stop();
}

type Receipt = mpsc::Sender<Result<(), String>>;

struct Host {
    output: Mutex<Option<Stdout>>,
    /// Who waits to hear of each audit record. There is no map once the host has gone.
    receipts: Mutex<Option<HashMap<u64, Receipt>>>,
    next_record: AtomicU64,
}

impl Host {
    fn record(&self, json: String) -> Result<(), String> {
        let gone = || "the program that connected has ended".to_owned();
        let (record, (receipt, answer)) = (self.next_record.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        locked(&self.receipts).as_mut().ok_or_else(gone)?.insert(record, receipt);
        let call = CALL.try_with(|call| *call).ok();
        send(&self.output, &ToHost::Record { call, record, json }).map_err(|_| gone())?;
        answer.recv().map_err(|_| gone())?
    }

    fn settle(&self, record: u64, result: Result<(), String>) {
        if let Some(receipt) = locked(&self.receipts).as_mut().and_then(|receipts| receipts.remove(&record)) {
            receipt.send(result).ok();
        }
    }
}

/// A call that the host has not released.
enum Call {
    Running {
        _canceller: Canceller,
    },
    /// It has ended, and made a preview or a stream.
    Kept(Handle),
}

struct Server {
    opening: Opening,
    host: Arc<Host>,
    /// The first call opens it, and so gets the error if there is one.
    backend: Mutex<Option<Backend>>,
    calls: Mutex<HashMap<u64, Call>>,
    /// The tools of each call that waits for a person, by its token.
    waiting: Mutex<HashMap<String, Toolkit>>,
}

impl Server {
    fn start(self: &Arc<Self>, call: u64, contexts: Vec<String>, job: Job) {
        let (worker, finisher) = (Arc::clone(self), Arc::clone(self));
        let work = CALL.scope(call, async move { worker.perform(&contexts, job).await });
        let finish = move |ended: Option<_>| ended.into_iter().for_each(|result| finisher.answer(call, result));
        // Locked first, so that a quick call cannot finish before it is listed.
        let mut calls = locked(&self.calls);
        match spawn(Start::Away, work, finish) {
            Ok(_canceller) => drop(calls.insert(call, Call::Running { _canceller })),
            Err(failure) => {
                drop(calls);
                self.answer(call, Err(failure));
            }
        }
    }

    fn answer(&self, call: u64, result: Result<Reply>) {
        let mut made = None;
        let result = match result {
            Ok(reply) => Ok(PackedReply::new(reply, |handle| made = Some(handle))),
            Err(failure) => Err(PackedFailure::new(failure, |handle| made = Some(handle))),
        };
        let mut calls = locked(&self.calls);
        // The host may have released it meanwhile.
        if calls.remove(&call).is_some() {
            calls.extend(made.map(|handle| (call, Call::Kept(handle))));
        }
        drop(calls);
        send(&self.host.output, &ToHost::Ended { call, result: Box::new(result) }).ok();
    }

    fn kept(&self, call: u64) -> Result<Handle> {
        match locked(&self.calls).get(&call) {
            Some(Call::Kept(handle)) => Ok(handle.clone()),
            _ => Err(Failure::argument("the preview or stream has been released")),
        }
    }

    async fn perform(&self, contexts: &[String], job: Job) -> Result<Reply> {
        let (mut backend, indexing) = (self.backend()?, self.opening.indexing);
        for context in contexts {
            backend = backend.with_context(parse(context).map_err(Failure::config)?);
        }
        match job {
            Job::Database { request, subject } => {
                let held = match subject {
                    Some(Subject::Kept(call)) => Some(self.kept(call)?.held().await?),
                    Some(Subject::Stored(stored)) => Some(Held::Stored(stored)),
                    None => None,
                };
                backend.answer(parse(&request).map_err(Failure::argument)?, held).await
            }
            Job::Store { call } => Ok(Reply { details: self.kept(call)?.stored_here(), ..Reply::default() }),
            Job::Tool { connection, request } => {
                let request = parse(&request).map_err(Failure::argument)?;
                Box::pin(self.call_tool(connection, backend.database, request, indexing)).await
            }
        }
    }

    async fn call_tool(
        &self,
        name: String,
        database: Database,
        request: ToolRequest,
        indexing: Indexing,
    ) -> Result<Reply> {
        let waiting = match &request {
            ToolRequest::Resume { token, .. } => locked(&self.waiting).remove(token),
            ToolRequest::Call { .. } => None,
        };
        let toolkit = waiting.map_or_else(|| Toolkit::new([(name, database)]), Ok)?;
        let reply = answer::from_tools(&toolkit, request, indexing).await;
        if let Some(token) = &reply.token {
            locked(&self.waiting).insert(token.clone(), toolkit);
        }
        Ok(reply)
    }

    fn backend(&self) -> Result<Backend> {
        let mut backend = locked(&self.backend);
        if let Some(backend) = &*backend {
            return Ok(backend.clone());
        }
        let Opening { url, policy, settings, calls_back, indexing } = &self.opening;
        let host = Arc::clone(&self.host);
        let sink = calls_back.then(|| Sink::new(move |json| host.record(json)));
        let policy = Policy::from_json(parse(policy).map_err(Failure::config)?).map_err(Failure::config)?;
        Ok(backend.insert(Backend::open(url, policy, Settings::parse(settings)?, sink, *indexing)?).clone())
    }

    fn stop(&self) {
        locked(&self.host.receipts).take();
        let calls = std::mem::take(&mut *locked(&self.calls));
        for (call, state) in calls {
            if let Call::Kept(handle) = state
                && let Some(stored) = handle.stored_here()
            {
                send(&self.host.output, &ToHost::Bequest { call, stored }).ok();
            }
        }
        let Some(backend) = locked(&self.backend).take() else { return };
        let (done, closed) = mpsc::channel::<()>();
        let close = async move {
            backend.close().await;
            Ok(())
        };
        if let Ok(_closing) = spawn(Start::Away, close, move |_| drop(done)) {
            closed.recv_timeout(CLOSE_WITHIN).ok();
        }
    }
}

//! The child's side: it opens the database, and answers until its host has gone.

use std::collections::HashMap;
use std::io::{self, Stdout};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use sandal_adapters::{Database, Policy, Toolkit};

use super::messages::{Job, Opening, ToChild, ToHost, receive, send};
use crate::answer::Backend;
use crate::request::ToolRequest;
use crate::settings::Settings;
use crate::{Canceller, Failure, Indexing, Reply, Result, Sink, answer, locked, parse, spawn};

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
        output: Mutex::new(io::stdout()),
        receipts: Mutex::new(Some(HashMap::new())),
        next_record: AtomicU64::new(0),
    });
    let server = Arc::new(Server {
        opening,
        host,
        backend: Mutex::default(),
        running: Mutex::default(),
        waiting: Mutex::default(),
    });
    while let Some(message) = receive(&mut input) {
        match message {
            ToChild::Start { call, contexts, job } => server.start(call, contexts, job),
            ToChild::Cancel { call } => drop(locked(&server.running).remove(&call)),
            ToChild::Recorded { record, result } => server.host.settle(record, result),
            ToChild::Quit => break,
        }
    }
    server.stop();
}

type Receipt = mpsc::Sender<Result<(), String>>;

struct Host {
    output: Mutex<Stdout>,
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

    fn answer(&self, call: u64, result: Result<Reply>) {
        let result = Box::new(result.map(Into::into).map_err(Into::into));
        send(&self.output, &ToHost::Ended { call, result }).ok();
    }
}

struct Server {
    opening: Opening,
    host: Arc<Host>,
    /// The first call opens it, and so gets the error if there is one.
    backend: Mutex<Option<Backend>>,
    running: Mutex<HashMap<u64, Canceller>>,
    /// The tools of each call that waits for a person, by its token.
    waiting: Mutex<HashMap<String, Toolkit>>,
}

impl Server {
    fn start(self: &Arc<Self>, call: u64, contexts: Vec<String>, job: Job) {
        let (worker, finisher) = (Arc::clone(self), Arc::clone(self));
        let work = CALL.scope(call, async move { worker.perform(&contexts, job).await });
        let finish = move |ended| {
            if let Some(result) = ended {
                finisher.host.answer(call, result);
            }
            locked(&finisher.running).remove(&call);
        };
        // Locked first, so that a quick call cannot finish before it is listed.
        let mut running = locked(&self.running);
        match spawn(work, finish) {
            Ok(canceller) => drop(running.insert(call, canceller)),
            Err(failure) => self.host.answer(call, Err(failure)),
        }
    }

    async fn perform(&self, contexts: &[String], job: Job) -> Result<Reply> {
        let (mut backend, indexing) = (self.backend()?, self.opening.indexing);
        for context in contexts {
            backend = backend.with_context(parse(context).map_err(Failure::config)?);
        }
        match job {
            Job::Database { request } => backend.answer(parse(&request).map_err(Failure::argument)?).await,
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
        locked(&self.running).clear();
        let Some(Backend { database, .. }) = locked(&self.backend).take() else { return };
        let (done, closed) = mpsc::channel::<()>();
        let close = async move {
            database.close().await;
            Ok(())
        };
        if let Ok(_closing) = spawn(close, move |_| drop(done)) {
            closed.recv_timeout(CLOSE_WITHIN).ok();
        }
    }
}

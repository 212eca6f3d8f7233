//! One running child, as its host sees it.

use std::collections::HashMap;
use std::io::{self, BufReader};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use sandal_adapters::{Error, ErrorCode};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::messages::{Job, Opening, ToChild, ToHost, receive, send};
use crate::settings::Launcher;
use crate::{Handle, Reply, Result, Sink, locked};

/// Dropping it ends the child.
pub(super) struct Process {
    link: Arc<Link>,
    next_call: AtomicU64,
}

/// What the callers share with the thread that reads the child's messages.
struct Link {
    /// It is closed once the child has ended.
    input: Mutex<Option<ChildStdin>>,
    /// Where each running call gets its messages. There is no map once the child has ended.
    calls: Mutex<Option<HashMap<u64, UnboundedSender<ToHost>>>>,
    sink: Option<Sink>,
    /// The stored form of each preview that outlived the child, by the call that made it.
    bequests: Mutex<HashMap<u64, String>>,
}

impl Process {
    pub fn start(
        launcher: &Launcher,
        folder: Option<&Path>,
        opening: &Opening,
        sink: Option<Sink>,
    ) -> io::Result<Self> {
        let mut command = Command::new(&launcher.program);
        command.args(&launcher.arguments).envs(&launcher.environment).stdin(Stdio::piped()).stdout(Stdio::piped());
        if let Some(folder) = folder.filter(|folder| folder.is_dir()) {
            command.current_dir(folder);
        }
        leave_the_terminal(&mut command);
        let mut child = command.spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let (input, calls) = (Mutex::new(Some(input)), Mutex::new(Some(HashMap::new())));
        let link = Arc::new(Link { input, calls, sink, bequests: Mutex::default() });
        let reader = Arc::clone(&link);
        thread::Builder::new().name("sandal-sqlite".into()).spawn(move || reader.read(output, child))?;
        send(&link.input, opening)?;
        Ok(Self { link, next_call: AtomicU64::new(0) })
    }

    pub fn is_alive(&self) -> bool {
        locked(&self.link.calls).is_some()
    }

    /// Gives nothing if the child ends first. Audit records are handed over here, on the thread of the call.
    pub async fn call(self: &Arc<Self>, contexts: Vec<String>, job: Job) -> Option<Result<Reply>> {
        let (call, (sender, messages)) = (self.next_call.fetch_add(1, Ordering::Relaxed), mpsc::unbounded_channel());
        locked(&self.link.calls).as_mut()?.insert(call, sender);
        let mut running = Running { link: &self.link, call, messages, has_ended: false };
        self.link.tell(&ToChild::Start { call, contexts, job });
        loop {
            match running.messages.recv().await? {
                ToHost::Record { record, json, .. } => self.link.record(record, json),
                ToHost::Ended { result, .. } => {
                    running.has_ended = true;
                    let lend = || Handle::in_child(Lent { process: Arc::clone(self), call });
                    return Some(result.map(|reply| reply.unpack(lend)).map_err(|failure| failure.unpack(lend)));
                }
                ToHost::Bequest { .. } => {}
            }
        }
    }

    pub fn quit(&self) {
        self.link.tell(&ToChild::Quit);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.quit();
    }
}

/// A preview or stream that a child keeps for its host.
pub(crate) struct Lent {
    process: Arc<Process>,
    /// The call that made it.
    call: u64,
}

impl Lent {
    /// Its name in `process`, if that is the child that has it.
    pub(super) fn call_in(&self, process: &Arc<Process>) -> Option<u64> {
        Arc::ptr_eq(&self.process, process).then_some(self.call)
    }

    pub async fn stored(&self) -> Result<String> {
        let stored = match self.process.call(Vec::new(), Job::Store { call: self.call }).await {
            Some(reply) => reply?.details,
            None => locked(&self.process.link.bequests).get(&self.call).cloned(),
        };
        let message = "this was lost when the process that had the SQLite file open ended";
        stored.ok_or_else(|| Error::new(ErrorCode::Connection, message).with_hint("send the statement again").into())
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        self.process.link.tell(&ToChild::Release { call: self.call });
    }
}

/// Ctrl-C is for the host to handle, and would otherwise reach the child too.
fn leave_the_terminal(command: &mut Command) {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    #[cfg(windows)]
    {
        const CREATE_NO_WINDOW: u32 = 0x0800_0000;
        std::os::windows::process::CommandExt::creation_flags(command, CREATE_NO_WINDOW);
    }
}

impl Link {
    /// If the child has gone, the reading thread notices and ends every call.
    fn tell(&self, message: &ToChild) {
        send(&self.input, message).ok();
    }

    fn record(&self, record: u64, json: String) {
        let result = self.sink.as_ref().map_or(Ok(()), |sink| sink.record(json));
        self.tell(&ToChild::Recorded { record, result });
    }

    fn read(self: Arc<Self>, output: ChildStdout, mut child: Child) {
        let mut output = BufReader::new(output);
        while let Some(message) = receive(&mut output) {
            let call = match &message {
                ToHost::Ended { call, .. } => Some(*call),
                ToHost::Record { call, .. } => *call,
                ToHost::Bequest { call, stored } => {
                    locked(&self.bequests).insert(*call, stored.clone());
                    continue;
                }
            };
            let calls = locked(&self.calls);
            match call.and_then(|call| calls.as_ref()?.get(&call)) {
                Some(caller) => drop(caller.send(message)),
                None => self.deliver_without_caller(message),
            }
        }
        locked(&self.calls).take();
        // Its output may have ended in something that is no message.
        child.kill().ok();
        locked(&self.input).take();
        child.wait().ok();
    }

    /// A cancelled call still has records to write. They get a thread, since the function may itself make a call.
    fn deliver_without_caller(self: &Arc<Self>, message: ToHost) {
        let ToHost::Record { record, json, .. } = message else { return };
        let link = Arc::clone(self);
        if let Err(error) = thread::Builder::new().spawn(move || link.record(record, json)) {
            self.tell(&ToChild::Recorded { record, result: Err(error.to_string()) });
        }
    }
}

/// Cancels its call if it is dropped before the end.
struct Running<'a> {
    link: &'a Arc<Link>,
    call: u64,
    messages: UnboundedReceiver<ToHost>,
    has_ended: bool,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Some(calls) = locked(&self.link.calls).as_mut() {
            calls.remove(&self.call);
        }
        if !self.has_ended {
            self.link.tell(&ToChild::Release { call: self.call });
        }
        while let Ok(message) = self.messages.try_recv() {
            self.link.deliver_without_caller(message);
        }
    }
}

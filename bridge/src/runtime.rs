//! Runs a host's calls on the process's runtimes, and keeps their panics from the host.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use crate::{Failure, Result, locked};

/// How often a blocked caller looks for Ctrl-C.
const CHECK_EVERY: Duration = Duration::from_millis(50);

/// The workers only wait on sockets and decode rows, so more would cost memory and gain nothing.
const MAX_WORKERS: usize = 8;

/// A call that waits for an audit function holds a thread. If there were none left, the function could not make a call
/// of its own, so this is far above what the sessions' own limits come to.
const MAX_BLOCKED_THREADS: usize = 1 << 16;

/// Which threads wait on a call's sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Driver {
    /// The runtime's own workers.
    Workers,
    /// The blocked callers themselves, which saves waking a second thread for each read. Nothing runs between their
    /// calls, so it suits only work that starts no background task and calls no callback.
    Callers,
}

/// A forked child has none of its parent's threads, so it starts runtimes of its own.
fn runtime(driver: Driver) -> Result<&'static Runtime> {
    static STARTED: Mutex<Vec<((u32, Driver), &'static Runtime)>> = Mutex::new(Vec::new());
    let key = (std::process::id(), driver);
    let mut started = locked(&STARTED);
    started.retain(|((process, _), _)| *process == key.0);
    if let Some((_, runtime)) = started.iter().find(|(known, _)| *known == key) {
        return Ok(runtime);
    }
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    let mut builder =
        if driver == Driver::Workers { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let built = builder
        .worker_threads(workers)
        .max_blocking_threads(MAX_BLOCKED_THREADS)
        .thread_name("sandal")
        .enable_all()
        .build();
    let runtime =
        Box::leak(Box::new(built.map_err(|error| Failure::config(format!("cannot start threads: {error}")))?));
    started.push((key, runtime));
    Ok(runtime)
}

async fn caught<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(Failure::panic()))
}

/// Prepares `work` to run on the calling thread. The returned function blocks, and cancels the work as soon as
/// `interrupted` gives an error.
///
/// It is two steps so that a host can take the first under its interpreter's lock, where no thread can fork.
pub fn block_on<T, E>(
    driver: Driver,
    work: impl Future<Output = Result<T>> + Send,
    mut interrupted: impl FnMut() -> Result<(), E> + Send,
) -> Result<impl FnOnce() -> Result<Result<T>, E> + Send> {
    let runtime = runtime(driver)?;
    Ok(move || {
        let _entered = runtime.enter();
        let mut work = pin!(caught(work));
        loop {
            match runtime.block_on(tokio::time::timeout(CHECK_EVERY, &mut work)) {
                Ok(result) => return Ok(result),
                Err(_) => interrupted()?,
            }
        }
    })
}

/// Dropping it cancels the work that [`spawn`] started.
#[derive(Debug)]
pub struct Canceller {
    _alive: oneshot::Sender<()>,
}

/// Where work takes its first step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// On one of the runtime's workers.
    Away,
    /// On the calling thread, until it first has to wait. A read is then on its way to the server before any other
    /// thread has woken. It suits only work whose first step is short and calls no callback.
    Here,
}

/// Runs `work` in the background, then calls `done`: with nothing, if it was cancelled first.
pub fn spawn<T: Send>(
    start: Start,
    work: impl Future<Output = Result<T>> + Send + 'static,
    done: impl FnOnce(Option<Result<T>>) + Send + 'static,
) -> Result<Canceller> {
    let (runtime, (alive, dropped)) = (runtime(Driver::Workers)?, oneshot::channel());
    let task = Box::pin(async move {
        done(tokio::select! {
            biased;
            result = caught(work) => Some(result),
            _ = dropped => None,
        });
    });
    match start {
        Start::Away => drop(runtime.spawn(task)),
        Start::Here => Begun::poll_once(runtime, task),
    }
    Ok(Canceller { _alive: alive })
}

/// Work that took its first step outside the runtime, and joins it when it is first woken.
struct Begun {
    runtime: &'static Runtime,
    state: Mutex<Progress>,
}

enum Progress {
    Stepping,
    Waiting(BoxFuture<'static, ()>),
    Woken,
}

impl Begun {
    fn poll_once(runtime: &'static Runtime, mut task: BoxFuture<'static, ()>) {
        let (begun, _entered) = (Arc::new(Self { runtime, state: Mutex::new(Progress::Stepping) }), runtime.enter());
        if task.poll_unpin(&mut Context::from_waker(&Waker::from(Arc::clone(&begun)))).is_pending() {
            let mut state = locked(&begun.state);
            match *state {
                Progress::Woken => drop(runtime.spawn(task)),
                _ => *state = Progress::Waiting(task),
            }
        }
    }
}

impl Wake for Begun {
    fn wake(self: Arc<Self>) {
        let before = std::mem::replace(&mut *locked(&self.state), Progress::Woken);
        if let Progress::Waiting(task) = before {
            self.runtime.spawn(task);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn faulty() -> Result<()> {
        panic!("secret")
    }

    #[test]
    fn work_that_starts_here_ends_or_is_cancelled_however_it_is_woken() {
        let (sender, receiver) = std::sync::mpsc::channel();
        let start = |work: BoxFuture<'static, ()>| {
            let sender = sender.clone();
            spawn(Start::Here, work.map(Ok), move |ended| sender.send(ended.is_some()).unwrap()).unwrap()
        };
        let sleep = async { tokio::time::sleep(Duration::from_millis(1)).await };
        for work in [tokio::task::yield_now().boxed(), sleep.boxed()] {
            let _running = start(work);
            assert!(receiver.recv().unwrap());
        }
        drop(start(std::future::pending().boxed()));
        assert!(!receiver.recv().unwrap());
    }

    #[test]
    fn a_panic_becomes_a_failure_without_its_message() {
        let blocked = block_on(Driver::Callers, faulty(), || Ok::<_, ()>(())).unwrap()().unwrap();
        let (sender, receiver) = std::sync::mpsc::channel();
        let _running = spawn(Start::Here, faulty(), move |ended| sender.send(ended).unwrap()).unwrap();
        for result in [blocked, receiver.recv().unwrap().unwrap()] {
            let details = result.unwrap_err().details;
            assert!(details.contains(r#""code":"internal""#));
            assert!(!details.contains("secret"));
        }
    }
}

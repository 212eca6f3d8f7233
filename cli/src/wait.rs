//! Drives asynchronous work from the synchronous commands, with a spinner, and stops it on a signal.

use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tokio::runtime::{Builder, Runtime};

use crate::failure::{Failure, Result};
use crate::signals;

/// Work that ends sooner than this shows no spinner, so that quick commands do not flicker.
const SPINNER_DELAY: Duration = Duration::from_millis(80);

const CLOSING_TIME: Duration = Duration::from_secs(6);

pub struct Waiter(Option<Runtime>);

impl Waiter {
    /// The worker thread lets a cancellation reach the server while the main thread is back at a prompt.
    pub fn new() -> Result<Self> {
        Ok(Self(Some(Builder::new_multi_thread().worker_threads(1).enable_all().build()?)))
    }

    /// For a command that is asynchronous from start to end, where a second thread would only add hand-overs.
    pub fn single_threaded() -> Result<Self> {
        Ok(Self(Some(Builder::new_current_thread().enable_all().build()?)))
    }

    /// Runs the work to its end. A signal drops it, which cancels it, and is the only failure.
    pub fn quietly<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        if signals::was_terminated() {
            return Err(Failure::terminated());
        }
        let runtime = self.0.as_ref().ok_or_else(Failure::interrupted)?;
        runtime.block_on(async {
            tokio::select! {
                biased;
                Ok(()) = tokio::signal::ctrl_c() => Err(Failure::interrupted()),
                () = signals::termination() => Err(Failure::terminated()),
                done = Box::pin(work) => Ok(done),
            }
        })
    }

    /// As [`quietly`](Self::quietly), with a spinner that the work can relabel and print around.
    pub fn watched<T>(&self, label: &str, work: impl AsyncFnOnce(&ProgressBar) -> T) -> Result<T> {
        let shown = io::stderr().is_terminal() && io::stdout().is_terminal();
        let spinner = if shown { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("{spinner:.cyan} {wide_msg:.dim}");
        let spinner = spinner.with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        let spinner = spinner.with_message(label.to_owned());
        let spin = async {
            loop {
                tokio::time::sleep(SPINNER_DELAY).await;
                spinner.tick();
            }
        };
        let done = self.quietly(async {
            tokio::select! {
                done = work(&spinner) => done,
                never = spin => never,
            }
        });
        spinner.finish_and_clear();
        done
    }

    /// Closes connections, which lets a cancellation reach its server. A server that is gone cannot hold up the exit.
    pub fn finish(&self, close: impl Future<Output = ()>) {
        let Some(runtime) = &self.0 else { return };
        // An MCP client closes the input and then signals, and that signal must not cut the cancellation short.
        let outlast_signals = async {
            loop {
                signals::termination().await;
            }
        };
        runtime.block_on(async {
            tokio::select! {
                biased;
                () = outlast_signals => {}
                _ = tokio::time::timeout(CLOSING_TIME, close) => {}
            }
        });
    }

    /// As [`quietly`](Self::quietly), with a spinner.
    pub fn on<T>(&self, label: &str, work: impl Future<Output = T>) -> Result<T> {
        self.watched(label, async |_| work.await)
    }
}

impl Drop for Waiter {
    /// A read of standard input cannot be cancelled, so the runtime must not wait for its threads.
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

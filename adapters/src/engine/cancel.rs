//! Runs the cancellation of work that was dropped or forgotten.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::error::Result;
use crate::locked;

/// After this long the server is taken to be unreachable, and its own timeout ends the work.
pub(super) const CANCEL_WITHIN: Duration = Duration::from_secs(5);

/// Runs `cancel` on a thread of its own, and keeps `held` until it ends.
///
/// The caller's runtime will not do: after Ctrl-C it may be shutting down, or no longer driven by any thread.
pub(crate) fn in_background(cancel: BoxFuture<'static, ()>, held: impl Send + 'static) {
    // Without a thread the connection still closes, and the server's own timeout ends the work.
    let _ = std::thread::Builder::new().name("sandal-cancel".into()).spawn(move || {
        if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() {
            let _ = runtime.block_on(async { tokio::time::timeout(CANCEL_WITHIN, cancel).await });
            runtime.shutdown_background();
        }
        drop(held);
    });
}

/// A read that only its reader drives, until it has ended or the database is closed.
pub(crate) type Reading = Mutex<Option<BoxFuture<'static, Result<()>>>>;

/// The streams that are open. One that nobody reads any more would keep `close` waiting for ever.
#[derive(Default)]
pub(crate) struct OpenStreams(Mutex<Vec<Weak<Reading>>>);

impl OpenStreams {
    pub fn add(&self, reading: &Arc<Reading>) {
        let mut open = locked(&self.0);
        open.retain(|other| other.strong_count() > 0);
        open.push(Arc::downgrade(reading));
    }

    pub fn cancel(&self) {
        let open = std::mem::take(&mut *locked(&self.0));
        open.iter().filter_map(Weak::upgrade).for_each(|reading| drop(locked(&reading).take()));
    }
}

//! Runs the cancellation of dropped work.

use std::time::Duration;

use futures_util::future::BoxFuture;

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

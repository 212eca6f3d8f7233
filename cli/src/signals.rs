//! The signals that ask the process to end.
//!
//! While work runs, one of them cancels it, so that the server stops and the audit log says so. At any other time it
//! ends the process as it would with no handler.

#[cfg(unix)]
pub use unix::*;

#[cfg(unix)]
mod unix {
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::{Arc, LazyLock};

    use signal_hook::consts::{SIGHUP, SIGTERM};
    use signal_hook::flag;
    use tokio::signal::unix::{SignalKind, signal};

    struct Handlers {
        signals: Vec<i32>,
        idle: Arc<AtomicBool>,
        received: Arc<AtomicBool>,
    }

    static HANDLERS: LazyLock<Handlers> = LazyLock::new(|| {
        let (idle, received) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicBool::new(false)));
        let mut signals = if hangups_end_the_process() { vec![SIGTERM, SIGHUP] } else { vec![SIGTERM] };
        signals.retain(|signal| {
            flag::register_conditional_default(*signal, Arc::clone(&idle)).is_ok()
                && flag::register(*signal, Arc::clone(&received)).is_ok()
        });
        Handlers { signals, idle, received }
    });

    /// A handler would undo `nohup`. Only Linux tells safe code which signals are ignored.
    fn hangups_end_the_process() -> bool {
        let ignored = std::fs::read_to_string("/proc/self/status").ok().and_then(|status| {
            let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
            u64::from_str_radix(mask.trim(), 16).ok()
        });
        ignored.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) == 0)
    }

    struct Working;

    impl Drop for Working {
        fn drop(&mut self) {
            HANDLERS.idle.store(true, Ordering::SeqCst);
        }
    }

    /// Ends at the next such signal. Until it is dropped, that signal leaves the process running.
    pub async fn termination() {
        let mut listeners: Vec<_> =
            HANDLERS.signals.iter().filter_map(|number| signal(SignalKind::from_raw(*number)).ok()).collect();
        HANDLERS.idle.store(false, Ordering::SeqCst);
        let _working = Working;
        std::future::poll_fn(|context| {
            let received = listeners.iter_mut().any(|listener| listener.poll_recv(context).is_ready());
            if received { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
        })
        .await;
    }

    /// Whether one has come, perhaps just as some work ended.
    pub fn was_terminated() -> bool {
        HANDLERS.received.load(Ordering::SeqCst)
    }
}

#[cfg(windows)]
pub async fn termination() {
    match tokio::signal::windows::ctrl_close() {
        Ok(mut closed) => _ = closed.recv().await,
        Err(_) => std::future::pending().await,
    }
}

#[cfg(windows)]
pub fn was_terminated() -> bool {
    false
}

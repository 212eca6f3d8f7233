//! Hands audit records to JavaScript, and waits until they are recorded.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use napi::Status;
use napi::bindgen_prelude::{FnArgs, Function};
use napi::threadsafe_function::{ThreadsafeCallContext, ThreadsafeFunctionCallMode};
use sandal_bridge::Sink;

/// A write holds its locks while it waits, so a callback that never answers must not hold them for ever.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);

/// Takes a record's JSON and a receipt, and never throws.
pub type Callback<'scope> = Function<'scope, FnArgs<(String, Receipt)>, ()>;

/// How JavaScript says that a record was or was not written.
#[napi_derive::napi]
pub struct Receipt(Sender<Option<String>>);

#[napi_derive::napi]
impl Receipt {
    /// `failure` says why it was not.
    #[napi]
    pub fn settle(&self, failure: Option<String>) {
        // Nobody listens if the time has run out.
        self.0.send(failure).ok();
    }
}

pub fn sink(callback: Callback<'_>) -> napi::Result<Sink> {
    // Weak, so that an idle connection does not keep the process alive.
    let callback = callback
        .build_threadsafe_function()
        .weak::<true>()
        .build_callback(|call: ThreadsafeCallContext<(String, Receipt)>| Ok(FnArgs::from(call.value)))?;
    Ok(Sink::new(move |record| {
        let (sender, answer) = mpsc::channel();
        if callback.call((record, Receipt(sender)), ThreadsafeFunctionCallMode::NonBlocking) != Status::Ok {
            return Err("the callback's thread has ended".into());
        }
        match answer.recv_timeout(ANSWER_WITHIN) {
            Ok(failure) => failure.map_or(Ok(()), Err),
            Err(_) => Err("the callback did not finish".into()),
        }
    }))
}

//! Sends requests to a database, in the background.

use napi::bindgen_prelude::{ClassInstance, Object};
use napi::{Env, Result};
use napi_derive::napi;
use sandal_adapters::Dialect;
use sandal_bridge::{Canceller, Indexing, Reply};

use crate::rows::Tape;
use crate::verdict::{self, Extras};
use crate::{audit, failure_json, thrown};

/// A database, or the agent tools over several.
#[napi]
pub struct Session {
    inner: sandal_bridge::Session,
    /// The tools have none.
    dialect: Option<Dialect>,
}

#[napi]
impl Session {
    /// See `Session::open`.
    #[napi(constructor, catch_unwind)]
    pub fn new(url: String, policy: String, settings: String, audit: Option<audit::Callback<'_>>) -> Result<Self> {
        let audit = audit.map(audit::sink).transpose()?;
        let inner = sandal_bridge::Session::open(&url, &policy, &settings, audit, Indexing::Utf16).map_err(thrown)?;
        Ok(Self { inner, dialect: sandal_adapters::dialect_of(&url).ok() })
    }

    /// The agent tools over databases, each with the name at the same position.
    #[napi(factory, catch_unwind)]
    pub fn tools(names: Vec<String>, sessions: Vec<ClassInstance<'_, Session>>) -> Result<Self> {
        let named = names.into_iter().zip(sessions.iter().map(|session| &session.inner));
        Ok(Self { inner: sandal_bridge::Session::tools(named, Indexing::Utf16).map_err(thrown)?, dialect: None })
    }

    /// The same database for another caller.
    #[napi(catch_unwind)]
    pub fn with_context(&self, context: String) -> Result<Session> {
        Ok(Self { inner: self.inner.with_context(&context).map_err(thrown)?, dialect: self.dialect })
    }

    /// The whole policy, as JSON.
    #[napi(catch_unwind)]
    pub fn policy(&self) -> Result<String> {
        self.inner.policy().map_err(thrown)
    }

    /// See `Session::describe`.
    #[napi(catch_unwind)]
    pub fn describe(&self) -> String {
        self.inner.describe()
    }

    /// A promise of the reply, or of null if `call` was cancelled first. Only while it is pending does Node stay alive.
    #[napi(catch_unwind)]
    pub fn start<'env>(
        &self,
        env: &'env Env,
        request: String,
        call: &mut Call,
        handle: Option<&Handle>,
    ) -> Result<Object<'env>> {
        let start = self.inner.start_of(&request);
        let work = self.inner.perform(request, handle.map(|handle| handle.0.clone())).map_err(thrown)?;
        let (dialect, (deferred, promise)) = (self.dialect, env.create_deferred()?);
        let packed = async move {
            match work.await {
                Ok(reply) => Ok(Packed::new(reply, dialect, None)),
                // An error can carry only text, so one that comes with a preview travels inside that reply.
                Err(mut failure) => match failure.preview.take() {
                    Some(preview) => Ok(Packed::new(*preview, dialect, Some(failure_json(&failure)))),
                    None => Err(failure),
                },
            }
        };
        let settle = move |ended: Option<sandal_bridge::Result<Packed>>| match ended.transpose() {
            Err(failure) => deferred.reject(thrown(failure)),
            Ok(packed) => deferred
                .resolve(move |_| Ok(packed.map(|Packed { json, tape, handle }| (json, tape.into_parts(), handle)))),
        };
        call.0 = Some(sandal_bridge::spawn(start, packed, settle).map_err(thrown)?);
        Ok(promise)
    }
}

/// A request's lifeline: it is cancelled when this is, or when its worker thread ends.
#[napi]
#[derive(Default)]
pub struct Call(Option<Canceller>);

#[napi]
impl Call {
    /// One with no request yet.
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Cancels the request, unless it has ended.
    #[napi]
    pub fn cancel(&mut self) {
        self.0 = None;
    }
}

/// A preview or a stream.
#[napi]
pub struct Handle(sandal_bridge::Handle);

#[napi]
impl Handle {
    /// A preview's stored form.
    #[napi(catch_unwind)]
    pub fn stored(&self) -> Result<String> {
        self.0.stored_now().map_err(thrown)
    }
}

/// A reply, made ready off the event loop.
struct Packed {
    /// The `Packed` of `ts/request.ts`.
    json: String,
    tape: Tape,
    handle: Option<Handle>,
}

impl Packed {
    fn new(
        Reply { details, rows, verdict, token, handle }: Reply,
        dialect: Option<Dialect>,
        failure: Option<String>,
    ) -> Self {
        let verdict = verdict.as_ref().map(|verdict| match dialect {
            Some(dialect) if details.is_none() => verdict::brief(verdict, dialect, Extras::Now),
            _ => verdict::whole(verdict, Extras::Now),
        });
        let json =
            sandal_bridge::to_json(&(details, verdict, rows.columns(), rows.notice(), rows.warnings(), token, failure));
        Self { json, tape: Tape::of(&rows), handle: handle.map(Handle) }
    }
}

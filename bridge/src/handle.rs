//! What outlives the request that made it: a preview, or a stream of rows.

use std::sync::Arc;

use sandal_adapters::{Preview, RowStream};

use crate::child::Lent;
use crate::{Driver, Failure, Result, Start, block_on, spawn, to_json};

/// A stream is gone once it has been ended.
pub(crate) type SharedStream = tokio::sync::Mutex<Option<RowStream>>;

/// What a request acts on, in the process that answers it.
#[derive(Clone)]
pub(crate) enum Held {
    Preview(Preview),
    /// A preview from another process, in its stored form.
    Stored(String),
    Stream(Arc<SharedStream>),
}

/// A host's hold on a preview or a stream. Dropping the last clone lets go of it.
#[derive(Clone)]
pub struct Handle(Arc<Owned>);

struct Owned {
    /// It is taken only when it is dropped.
    place: Option<Place>,
    process: u32,
}

enum Place {
    Here(Held),
    Child(Lent),
}

impl Handle {
    pub(crate) fn here(held: Held) -> Self {
        Self::new(Place::Here(held))
    }

    pub(crate) fn in_child(lent: Lent) -> Self {
        Self::new(Place::Child(lent))
    }

    fn new(place: Place) -> Self {
        Self(Arc::new(Owned { place: Some(place), process: std::process::id() }))
    }

    /// A preview's stored form. It may wait for the child that has the preview.
    pub fn stored_now(&self) -> Result<String> {
        let Ok(stored) = block_on(Driver::Workers, self.stored(), || Ok::<_, std::convert::Infallible>(()))?();
        stored
    }

    pub(crate) async fn stored(&self) -> Result<String> {
        match self.lent() {
            Some(lent) => lent.stored().await,
            None => {
                self.stored_here().ok_or_else(|| Failure::argument("this belongs to another connection or process"))
            }
        }
    }

    pub(crate) fn stored_here(&self) -> Option<String> {
        match &self.0.place {
            Some(Place::Here(Held::Preview(preview))) => Some(to_json(preview)),
            _ => None,
        }
    }

    /// What it holds, for a database of this process. A preview from anywhere else comes in its stored form, which is
    /// claimed in the ledger, so that it runs once whoever has a copy.
    pub(crate) async fn held(&self) -> Result<Held> {
        match &self.0.place {
            Some(Place::Here(held)) if !self.0.is_inherited() => Ok(held.clone()),
            _ => self.stored().await.map(Held::Stored),
        }
    }

    pub(crate) fn lent(&self) -> Option<&Lent> {
        match &self.0.place {
            Some(Place::Child(lent)) if !self.0.is_inherited() => Some(lent),
            _ => None,
        }
    }
}

impl Owned {
    fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        match self.place.take() {
            // After `fork`, its sockets and pipes are the parent's.
            place if self.is_inherited() => std::mem::forget(place),
            // Ending a stream writes an audit record, whose function may need the thread that is here now. The work
            // is cancelled at once, which drops it on one of the runtime's threads.
            Some(Place::Here(Held::Stream(stream))) => drop(spawn(Start::Away, async move { Ok(stream) }, drop)),
            _ => {}
        }
    }
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Handle")
    }
}

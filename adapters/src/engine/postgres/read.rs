//! Reads. Each is one round trip: a read-only transaction, the query and a rollback.

use sandal_core::TableName;
use tokio::sync::mpsc;

use super::batch::Batch;
use super::params::{convert, has_array, is_misfit};
use super::pins::apply_context;
use super::wire::{Reply, Status, Wire};
use super::{Postgres, catalog};
use crate::engine::pool::Lease;
use crate::engine::{Mode, Read, within};
use crate::error::Result;
use crate::rows::{Caps, Rows};

/// The name under which a session of our own keeps the plan of the query for stamps.
const STAMPS: &str = "sandal_stamps";

/// The rows of a read, and the stamps that were asked for, unless the read was cut off before them.
pub(super) type Stamped = (Rows, Vec<String>);

impl Postgres {
    pub(super) async fn read_stamped(&self, read: Read<'_>, names: &[TableName]) -> Result<Stamped> {
        loop {
            let mut lease = self.lease().await?;
            match within(self.settings.timeout, self.read_on(&mut lease, read, names)).await {
                Err(error) if lease.was_stale(&error) => lease.discard(),
                result => return result,
            }
        }
    }

    /// Runs a read on a lease, which is released if it ends clean.
    async fn read_on(&self, lease: &mut Lease<Wire>, read: Read<'_>, names: &[TableName]) -> Result<Stamped> {
        let (wire, (_, params)) = (lease.connection()?, read.statement.sql()?);
        // Parameters nearly always fit as they are, so the server is asked only once they have not.
        let mut reply = self.attempt(wire, read, names, has_array(params)).await;
        if !has_array(params) && reply.as_ref().is_err_and(|error| is_misfit(error, params)) {
            reply = Box::pin(self.attempt(wire, read, names, true)).await;
        }
        let stamped = match reply {
            Ok(mut reply) => {
                if wire.status() != Status::Idle {
                    lease.stop().await;
                    *lease = self.lease().await?;
                }
                let stamps = std::mem::take(&mut reply.stamps);
                self.finish(lease.connection()?, reply).await.map(|rows| (rows, stamps))
            }
            Err(error) => Err(error),
        };
        if lease.connection()?.status() == Status::Idle {
            lease.release();
        }
        stamped
    }

    async fn attempt(&self, wire: &mut Wire, read: Read<'_>, names: &[TableName], converts: bool) -> Result<Reply> {
        let reply = async {
            let (text, params) = read.statement.sql()?;
            self.start_read(wire, read, !names.is_empty())?;
            let params = if converts { Box::pin(convert(wire, text, params)).await? } else { params.into() };
            wire.batch.fetch(text, &params)?;
            // The read still holds its locks, so these are the tables that it saw.
            match (names, wire.is_own_session) {
                ([], _) => {}
                (_, true) => wire.batch.run_prepared(STAMPS, &catalog::name_lists(names))?,
                (_, false) => wire.batch.run(&catalog::stamps_query(), &catalog::name_lists(names))?,
            }
            wire.batch.run("ROLLBACK", &[])?;
            wire.may_stop_early = true;
            wire.exchange(read.caps).await
        }
        .await;
        wire.is_pinned |= reply.is_ok();
        wire.reset().await;
        reply
    }

    fn start_read(&self, wire: &mut Wire, read: Read<'_>, is_stamped: bool) -> Result<()> {
        let (pins, batch): (_, &mut Batch) = (self.pins()?, &mut wire.batch);
        if wire.is_own_session && !wire.is_pinned {
            batch.run("BEGIN", &[])?;
            pins.set(batch, "SET", &self.settings, Mode::Rows)?;
            if self.settings.restricted {
                batch.prepare(STAMPS, &catalog::stamps_query())?;
            }
            batch.run("COMMIT", &[])?;
        }
        // The stamps need a snapshot from after any wait for a lock. One statement sees the same at every level.
        batch
            .run(if is_stamped { "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY" } else { "BEGIN READ ONLY" }, &[])?;
        if !wire.is_own_session {
            pins.set(batch, "SET LOCAL", &self.settings, Mode::Rows)?;
        }
        apply_context(batch, read.context, true)
    }

    pub(super) async fn stream_rows(&self, read: Read<'_>, batches: &mpsc::Sender<Rows>) -> Result<()> {
        loop {
            let mut lease = self.lease().await?;
            let wire = lease.connection()?;
            let streamed = match within(self.settings.timeout, self.start_stream(wire, read)).await {
                Ok(()) => self.pass_on(wire, read.caps, batches).await,
                Err(error) if lease.was_stale(&error) => {
                    lease.discard();
                    continue;
                }
                Err(error) => Err(error),
            };
            let wire = lease.connection()?;
            let _ = tokio::time::timeout(self.settings.timeout, wire.reset()).await;
            if wire.status() == Status::Idle {
                lease.release();
            }
            return streamed;
        }
    }

    /// The names of the result's types are learnt first, since nothing can be asked while rows arrive.
    async fn start_stream(&self, wire: &mut Wire, read: Read<'_>) -> Result<()> {
        let (text, params) = read.statement.sql()?;
        self.start_read(wire, read, false)?;
        let params = convert(wire, text, params).await?;
        wire.batch.describe(text, &params)?;
        let described = wire.exchange(Caps::NONE).await?;
        self.finish(wire, described).await?;
        wire.batch.fetch(text, &params)?;
        wire.batch.run("ROLLBACK", &[])?;
        wire.send().await
    }

    async fn pass_on(&self, wire: &mut Wire, size: Caps, batches: &mpsc::Sender<Rows>) -> Result<()> {
        let mut reply = Reply::new(Caps::NONE);
        while wire.status() == Status::Busy {
            within(self.settings.timeout, wire.receive(&mut reply, Some(size))).await?;
            self.types.apply(&mut reply.rows, &reply.types);
            let _ = batches.send(reply.rows.take_batch()).await;
        }
        Ok(())
    }
}

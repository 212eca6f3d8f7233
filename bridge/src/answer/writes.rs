//! Previews, executions and the ledger.

use std::time::Duration;

use sandal_adapters::{
    Error, ErrorCode, LedgerEntry, LedgerFilter, Preview, Result, ToolProgress, WriteRequest, WriteStep,
};

use super::Call;
use crate::Reply;
use crate::handle::Held;
use crate::placeholders::Offsets;
use crate::request::{WriteCall, WriteOptions};

impl Call<'_> {
    pub(super) async fn write(&mut self, call: WriteCall) -> Result<Reply> {
        let database = self.database;
        Ok(match call {
            WriteCall::Preview { steps, options } => {
                let step = |statement| self.native(statement).map(|(query, params)| WriteStep { query, params });
                let request: WriteRequest = steps.into_iter().map(step).collect::<Result<_>>()?;
                if request.steps.len() > 1 {
                    // A span does not say which of the texts it is in.
                    self.written = None;
                }
                database.preview_write(with(options, request)).await?.into()
            }
            WriteCall::PreviewScript { script, options } => {
                database.preview_write(with(options, database.script(&script)?)).await?.into()
            }
            WriteCall::LoadPreview { stored } => {
                self.held = Some(Held::Stored(stored));
                self.held_preview().await?.into()
            }
            WriteCall::Rehearse {} => database.rehearse(&self.held_preview().await?).await?.into(),
            WriteCall::Execute { approval } => database.execute(self.held_preview().await?, approval).await?.into(),
            WriteCall::Decline { reason } => match database.decline(self.held_preview().await?, &reason) {
                error if error.code() == ErrorCode::Declined => Reply::default(),
                error => return Err(error),
            },
            WriteCall::CallTool { name, arguments, idempotency_key } => {
                match Box::pin(database.call_tool(&name, arguments, idempotency_key.as_deref())).await? {
                    ToolProgress::Done(outcome) => outcome.into(),
                    ToolProgress::NeedsApproval(preview) => preview.into(),
                }
            }
            WriteCall::Park {} => database.park(&self.held_preview().await?).await.map(|()| Reply::default())?,
            WriteCall::Recall { id } => {
                let preview = Box::pin(database.recall(&id)).await?;
                self.index_into(&preview);
                preview.into()
            }
            WriteCall::DeclineParked { id, by, reason } => {
                database.decline_parked(&id, &by, reason.as_deref()).await.map(|()| Reply::default())?
            }
            WriteCall::Undo { id } => Box::pin(database.undo(&id)).await?.into(),
            WriteCall::Status { id, wait } => Reply::of(&self.status(&id, wait).await?),
            WriteCall::List(listing) => {
                let (target, tenant) = (Some(database.target().to_owned()), database.context().tenant.clone());
                let entries = database.ledger().list(&LedgerFilter { target, tenant, ..listing.into() }).await?;
                Reply::of(&entries.into_iter().map(|entry| entry.seen_under(database.policy())).collect::<Vec<_>>())
            }
        })
    }

    async fn status(&self, id: &str, wait: f64) -> Result<LedgerEntry> {
        let patience = Duration::try_from_secs_f64(wait)
            .map_err(|_| Error::new(ErrorCode::InvalidArgument, "the time to wait must be zero or more"))?;
        let (database, tenant) = (self.database, &self.database.context().tenant);
        let is_visible = |entry: &LedgerEntry| {
            entry.target == database.ledger_target() && (tenant.is_none() || entry.tenant == *tenant)
        };
        // Waiting for another tenant's write would tell that it exists.
        let entry = match database.ledger().get(id).await?.filter(is_visible) {
            Some(entry) if !patience.is_zero() => database.ledger().wait(&entry.id, patience).await?,
            found => found,
        };
        entry
            .map(|entry| entry.seen_under(database.policy()))
            .ok_or_else(|| Error::new(ErrorCode::NotFound, "the ledger has no such write for this database"))
    }

    async fn held_preview(&mut self) -> Result<Preview> {
        let preview = match &self.held {
            Some(Held::Preview(preview)) => preview.clone(),
            Some(Held::Stored(stored)) => Box::pin(self.database.load_preview(stored)).await?,
            _ => return Err(Error::new(ErrorCode::InvalidArgument, "expected a preview")),
        };
        self.index_into(&preview);
        Ok(preview)
    }

    fn index_into(&mut self, preview: &Preview) {
        self.written = (preview.steps().len() == 1).then(|| (preview.query().to_owned(), Offsets::SAME));
    }
}

fn with(WriteOptions { rehearse, no_undo, reason }: WriteOptions, request: WriteRequest) -> WriteRequest {
    WriteRequest { rehearse, no_undo, reason, ..request }
}

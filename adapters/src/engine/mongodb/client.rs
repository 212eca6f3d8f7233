//! The driver's clients, and one caller's turn on one of them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bson::{Bson, Document, RawDocumentBuf, doc};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use mongodb::action::Action;
use mongodb::error::ErrorKind;
use mongodb::options::{Acknowledgment, ClientOptions, ConnectionString};
use mongodb::raw_batch_cursor::RawBatchCursor;
use mongodb::{Client, Database};
use tokio::runtime::{self, Handle};
use tokio::sync::{OnceCell, mpsc};

use super::failure::{Wording, precedes_data, unreadable};
use super::reply::{add_document, add_reply, documents_of, warn_if_partial};
use super::server::ReadLimit;
use super::url::Url;
use super::{name_of, writes};
use crate::engine::Settings;
use crate::engine::pool::{Connection, MAX_IDLE};
use crate::rows::{Caps, Rows, RowsBuilder};
use crate::{Error, ErrorCode, Result, locked};

/// A client runs its monitors on the runtime that made it, so each runtime has its own, up to this many.
const MAX_CLIENTS: usize = 8;

/// The documents in a cursor's first batch, unless it asks for another number.
const FIRST_BATCH: usize = 101;

pub(super) struct Clients {
    pub target: String,
    pub database: String,
    url: ConnectionString,
    settings: Settings,
    /// Resolving `mongodb+srv://` takes DNS, so it waits for the first use.
    options: OnceCell<Arc<ClientOptions>>,
    clients: Mutex<Vec<(runtime::Id, Client)>>,
}

impl Clients {
    pub fn new(Url { target, database, parsed, .. }: Url, settings: &Settings) -> Self {
        let (options, clients) = (OnceCell::new(), Mutex::default());
        Self { target, database, url: parsed, settings: settings.clone(), options, clients }
    }

    async fn resolve(&self) -> mongodb::error::Result<Arc<ClientOptions>> {
        let mut options = ClientOptions::parse(self.url.clone()).await?;
        options.retry_writes = Some(false);
        // An unacknowledged write could be neither counted nor committed.
        options.write_concern.take_if(|concern| concern.w == Some(Acknowledgment::Nodes(0)));
        options.max_pool_size = self.settings.pool_size.try_into().ok();
        options.max_idle_time.get_or_insert(MAX_IDLE);
        options.app_name.get_or_insert_with(|| "sandal".into());
        options.connect_timeout.get_or_insert(self.settings.connect_timeout);
        options.server_selection_timeout.get_or_insert(self.settings.connect_timeout);
        Ok(Arc::new(options))
    }

    pub async fn turn(&self) -> Result<Turn> {
        let failed = |error: mongodb::error::Error| {
            Error::connection(&format!("cannot connect to `{}`", self.target), &*error.kind)
        };
        let options = Arc::clone(self.options.get_or_try_init(|| self.resolve()).await.map_err(failed)?);
        let (mut clients, runtime) = (locked(&self.clients), Handle::current().id());
        let client = match clients.iter().position(|(id, _)| *id == runtime) {
            Some(known) => clients.remove(known).1,
            None => Client::with_options(ClientOptions::clone(&options)).map_err(failed)?,
        };
        clients.truncate(MAX_CLIENTS - 1);
        clients.insert(0, (runtime, client.clone()));
        let tag = format!("sandal-{}", crate::token());
        Ok(Turn {
            database: client.database(&self.database),
            admin: client.database("admin"),
            tag,
            options,
            in_use: false,
            read_limit: ReadLimit::None,
            session: None,
            wording: if self.settings.restricted { Wording::Guarded } else { Wording::Servers },
        })
    }

    pub async fn close(&self) {
        let runtime = Handle::current().id();
        let own = std::mem::take(&mut *locked(&self.clients)).into_iter().find(|(id, _)| *id == runtime);
        if let Some((_, client)) = own {
            // Ending sessions is a courtesy, which a server that is down must not hold up.
            let _ = tokio::time::timeout(Duration::from_secs(1), client.shutdown().immediate(true)).await;
        }
    }
}

/// The right to run one operation at a time, each marked with a comment by which it can be found and killed.
pub(super) struct Turn {
    database: Database,
    admin: Database,
    tag: String,
    pub options: Arc<ClientOptions>,
    /// It has been leased, so something may be running.
    pub in_use: bool,
    pub read_limit: ReadLimit,
    /// The id of the session of the write under way.
    pub session: Option<Document>,
    pub wording: Wording,
}

enum Started {
    Reply(RawDocumentBuf),
    Cursor(Box<RawBatchCursor>),
}

impl Turn {
    pub fn database(&self, on_admin: bool) -> &Database {
        if on_admin { &self.admin } else { &self.database }
    }

    /// Whether a command goes without a timeout of ours, so that the server's holds. Ours is then ours to enforce.
    pub fn is_untimed(&self, command: &Document) -> bool {
        self.read_limit == ReadLimit::Hidden && is_read(command)
    }

    /// The strictest of `limit`, the command's own and the server's.
    pub fn time_for(&self, command: &Document, limit: Duration) -> Duration {
        let own = command.get("maxTimeMS").and_then(|time| time.as_i64().or(time.as_i32().map(i64::from)));
        let limit =
            own.filter(|own| *own > 0).map_or(limit, |own| limit.min(Duration::from_millis(own.unsigned_abs())));
        match self.read_limit {
            ReadLimit::Known(most) if is_read(command) => limit.min(most),
            _ => limit,
        }
    }

    /// `command` with our comment and timeout in place of any of its own, and with `extra` likewise.
    pub fn stamp(&self, command: &Document, limit: Duration, extra: Document) -> Result<RawDocumentBuf> {
        let limit = i64::try_from(self.time_for(command, limit).as_millis()).unwrap_or(i64::MAX);
        let mut command = command.clone();
        match self.is_untimed(&command) {
            true => command.remove("maxTimeMS"),
            false => command.insert("maxTimeMS", limit),
        };
        command.insert("comment", &self.tag);
        command.extend(extra);
        RawDocumentBuf::try_from(&command)
            .map_err(|error| Error::argument(format!("the command cannot be sent: {error}")))
    }

    /// Runs a read, and adds its cursor's documents or its reply to `rows`, of which it may keep `most`.
    pub async fn fetch(
        &self,
        command: &Document,
        on_admin: bool,
        limit: Duration,
        most: usize,
        rows: &mut RowsBuilder,
    ) -> Result<()> {
        let mut cursor = match self.start(command, on_admin, limit, most).await? {
            Started::Reply(reply) => return add_reply(&reply, rows),
            Started::Cursor(cursor) => cursor,
        };
        while let Some(batch) = cursor.next().await {
            let batch = batch.map_err(|error| self.wording.failure(error))?;
            warn_if_partial(batch.as_raw_document(), rows);
            for document in documents_of(&batch)? {
                if !add_document(document?, rows)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Runs a read, and sends all its rows, in batches of about `size`.
    pub async fn stream(
        &self,
        command: &Document,
        on_admin: bool,
        limit: Duration,
        size: Caps,
        batches: &mpsc::Sender<Rows>,
    ) -> Result<()> {
        let (mut rows, mut bytes) = (RowsBuilder::new(Caps::NONE), 0);
        match self.start(command, on_admin, limit, size.rows).await? {
            Started::Reply(reply) => add_reply(&reply, &mut rows)?,
            Started::Cursor(mut cursor) => {
                while let Some(batch) = cursor.next().await {
                    let batch = batch.map_err(|error| self.wording.failure(error))?;
                    warn_if_partial(batch.as_raw_document(), &mut rows);
                    for document in documents_of(&batch)? {
                        if bytes >= size.bytes {
                            let full = std::mem::replace(&mut rows, RowsBuilder::new(Caps::NONE));
                            // A reader that has gone drops this future too.
                            let _ = batches.send(full.finish()).await;
                            bytes = 0;
                        }
                        let document = document?;
                        bytes += document.as_bytes().len();
                        add_document(document, &mut rows)?;
                    }
                }
            }
        }
        let _ = batches.send(rows.finish()).await;
        Ok(())
    }

    /// Sends a read, of which about `most` documents are wanted at once.
    async fn start(&self, command: &Document, on_admin: bool, limit: Duration, most: usize) -> Result<Started> {
        let batch = i32::try_from(most.saturating_add(2)).unwrap_or(i32::MAX);
        let (database, preference) = (self.database(on_admin), self.options.selection_criteria.clone());
        let (name, mut extra) = (name_of(command), Document::new());
        // The driver applies the URL's read concern only to the commands that it builds itself.
        if let Some(concern) = &self.options.read_concern
            && matches!(name, "find" | "aggregate" | "count" | "distinct")
            && !command.contains_key("readConcern")
        {
            extra.insert("readConcern", bson::serialize_to_bson(concern).map_err(unreadable)?);
        }
        match name {
            // Naming a batch size keeps a lookup by key off the server's fast path.
            "find" if most < FIRST_BATCH => {}
            // There the size of the batch is part of the question.
            "find" if command.get_bool("singleBatch").is_ok_and(|is_single| is_single) => {}
            "find" => _ = extra.insert("batchSize", batch),
            "aggregate" | "listCollections" | "listIndexes" if !command.contains_key("explain") => {
                extra.insert("cursor", doc! { "batchSize": batch });
            }
            _ => {
                let run = database.run_raw_command(self.stamp(command, limit, extra)?);
                return match run.optional(preference, |run, on| run.selection_criteria(on)).as_raw().await {
                    Ok(reply) => Ok(Started::Reply(reply)),
                    Err(error) => Err(self.failure_of(command, limit, error).await),
                };
            }
        }
        let run = database.run_raw_cursor_command(self.stamp(command, limit, extra)?);
        match run.optional(preference, |run, on| run.selection_criteria(on)).batch().await {
            Ok(cursor) => Ok(Started::Cursor(Box::new(cursor))),
            Err(error) => Err(self.failure_of(command, limit, error).await),
        }
    }

    /// A model needs the server's words to mend its command. They quote no document if planning it fails alike.
    pub async fn failure_of(&self, command: &Document, limit: Duration, error: mongodb::error::Error) -> Error {
        let failure = self.wording.failure(error);
        let plan = doc! { "explain": command, "verbosity": "queryPlanner" };
        if self.wording == Wording::Guarded
            && failure.code() == ErrorCode::Database
            && let Ok(plan) = self.stamp(&plan, limit, Document::new())
            && let Err(error) = Box::pin(self.database.run_raw_command(plan).as_raw().into_future()).await
            && let ErrorKind::Command(refusal) = *error.kind
            && failure.sqlstate() == Some(&refusal.code.to_string())
            && precedes_data(&refusal.message)
        {
            return Wording::Servers.refusal(refusal.code, &refusal.message);
        }
        failure
    }
}

/// Whether the server takes it for a read of data, to which its default limit applies.
fn is_read(command: &Document) -> bool {
    matches!(name_of(command), "find" | "aggregate" | "count" | "distinct") && !writes(command)
}

impl Connection for Turn {
    fn abandon(self) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            if !self.in_use {
                return;
            }
            let Ok(client) = Client::with_options(ClientOptions::clone(&self.options)) else { return };
            let admin = client.database("admin");
            let ours =
                doc! { "$or": [{ "command.comment": &self.tag }, { "cursor.originatingCommand.comment": &self.tag }] };
            let running = doc! { "currentOp": 1, "$ownOps": true, "$and": [ours] };
            while let Ok(reply) = admin.run_command(running.clone()).await {
                let operations = reply.get_array("inprog").into_iter().flatten().filter_map(Bson::as_document);
                let ids: Vec<_> = operations.filter_map(|operation| operation.get("opid")).collect();
                if ids.is_empty() {
                    break;
                }
                for id in ids {
                    let _ = admin.run_command(doc! { "killOp": 1, "op": id }).await;
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            // An open transaction would hold its locks for a minute.
            if let Some(id) = &self.session {
                let _ = admin.run_command(doc! { "killSessions": [id] }).await;
            }
            client.shutdown().immediate(true).await;
        })
    }
}

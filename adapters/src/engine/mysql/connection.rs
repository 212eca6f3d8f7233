//! One MySQL connection: its statements, and how to stop it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OkPacket, Params};
use mysql_common::named_params::ParsedNamedParams;
use tokio::sync::mpsc;

use super::connect::Profile;
use super::failure::{failure, is_too_large};
use super::values;
use crate::engine::pool::Connection;
use crate::engine::{Settings, within};
use crate::rows::{Caps, RowsBuilder};
use crate::{Error, ErrorCode, Result, Rows, Value, Warning, WarningLevel};

/// A read that has been cut skips this many rows to keep its connection. Past that, killing it is cheaper.
const MAX_SKIPPED_ROWS: usize = 16;

/// The note in which EXPLAIN repeats the query as it was optimised.
const REWRITTEN_QUERY: u32 = 1003;

/// The rows of a catalog query as text, in which NULL is empty.
pub(super) type Listing = Vec<Vec<String>>;

/// What becomes of the rows past the caps.
#[derive(Clone, Copy)]
enum Overflow<'a> {
    Skip,
    /// If they are many, the connection is left busy.
    Abandon,
    /// There are none, since each batch of this size is passed on.
    Send(Caps, &'a mpsc::Sender<Rows>),
}

pub(super) struct Link {
    pub conn: Conn,
    pub profile: Arc<Profile>,
    /// Of a named lock that the session holds, by which another connection finds it. Empty on a cluster that has none.
    name: String,
    /// Some data is closed, so errors must not quote values.
    restricted: bool,
    /// A statement is running, or its answer has not been read to the end.
    pub busy: bool,
    /// The rows that the last statement sent, whether they were kept or not.
    pub returned: u64,
    /// How the last fetched statement ended.
    pub outcome: Option<OkPacket<'static>>,
}

impl Link {
    pub async fn new(mut conn: Conn, profile: Arc<Profile>, settings: &Settings) -> Result<Self> {
        let name = format!("sandal-{}", crate::token());
        let lock = async { Ok(conn.query_drop(format!("DO GET_LOCK('{name}', 0)")).await.is_ok()) };
        let name = if within(settings.connect_timeout, lock).await? { name } else { String::new() };
        let restricted = settings.restricted;
        Ok(Self { conn, profile, name, restricted, busy: false, returned: 0, outcome: None })
    }

    pub fn timeout_setting(&self, limit: Duration) -> String {
        self.profile.timeout_setting(limit)
    }

    /// Runs a command of our own. The caller's text never goes this way, which would take several statements.
    pub async fn command(&mut self, command: &str) -> Result<()> {
        self.busy = true;
        let done = self.conn.query_drop(command).await;
        self.settle(done)
    }

    /// Runs queries of our own, and gives the result of each.
    pub async fn list(&mut self, queries: &str) -> Result<Vec<Listing>> {
        self.busy = true;
        let mut listings = Vec::new();
        let text = |value| match value {
            mysql_async::Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            _ => String::new(),
        };
        let done = async {
            let mut result = self.conn.query_iter(queries).await?;
            while !result.is_empty() {
                listings.push(result.map(|row| row.unwrap().into_iter().map(text).collect()).await?);
            }
            // The failure of any query but the first is held back until the next result is asked for.
            result.drop_result().await
        }
        .await;
        self.settle(done).map(|()| listings)
    }

    /// Runs one prepared statement. Unless it must run `to_the_end`, a result that has been cut may leave it busy.
    pub async fn fetch(&mut self, text: &str, params: &[Value], caps: Caps, to_the_end: bool) -> Result<Rows> {
        check_colons(text)?;
        self.busy = true;
        let mut rows = RowsBuilder::new(caps);
        match self.collect(text, params, &mut rows, if to_the_end { Overflow::Skip } else { Overflow::Abandon }).await {
            Ok(false) => {}
            Err(error)
                if is_too_large(&error) && !rows.columns_mut().is_empty() && caps.bytes < usize::MAX && !to_the_end =>
            {
                rows.admits(usize::MAX);
            }
            done => self.settle(done.map(drop))?,
        }
        Ok(rows.finish())
    }

    /// Runs one prepared statement, and sends its rows in batches of about `size`.
    pub async fn stream(
        &mut self,
        text: &str,
        params: &[Value],
        size: Caps,
        batches: &mpsc::Sender<Rows>,
    ) -> Result<()> {
        check_colons(text)?;
        self.busy = true;
        let mut rows = RowsBuilder::new(Caps::NONE);
        let done = self.collect(text, params, &mut rows, Overflow::Send(size, batches)).await;
        self.settle(done.map(drop))?;
        let _ = batches.send(rows.finish()).await;
        Ok(())
    }

    /// Says whether it read the whole answer.
    async fn collect(
        &mut self,
        text: &str,
        params: &[Value],
        rows: &mut RowsBuilder,
        overflow: Overflow<'_>,
    ) -> mysql_async::Result<bool> {
        let mut bound = Vec::with_capacity(params.len());
        for param in params {
            // MariaDB would ignore the offset of an instant, so it is turned into the session's own time first.
            let local = match values::split_zone(param) {
                Some(parts) => self.conn.exec_first("SELECT CONVERT_TZ(?, ?, @@time_zone)", parts).await?,
                None => None,
            };
            bound
                .push(local.filter(|local| *local != mysql_async::Value::NULL).unwrap_or_else(|| values::bound(param)));
        }
        let text = values::for_types(values::with_casts(text, params, &self.profile.lexer), &bound);
        let params = if bound.is_empty() { Params::Empty } else { Params::Positional(bound) };
        let mut result = self.conn.exec_iter(&*text, params).await?;
        let kinds: Vec<_> = result.columns_ref().iter().map(values::Kind::of).collect();
        rows.set_columns(result.columns_ref().iter().map(values::column).collect());
        let mut skipped = 0;
        self.returned = 0;
        while let Some(row) = result.next().await? {
            self.returned += 1;
            if rows.admits(0) {
                for (index, kind) in kinds.iter().enumerate() {
                    let slot = kind.decode(row.as_ref(index), rows);
                    rows.push(slot);
                }
                rows.end_row();
                if let Overflow::Send(size, batches) = overflow
                    && rows.reaches(size)
                {
                    let _ = batches.send(rows.take_batch()).await;
                }
            } else if skipped == MAX_SKIPPED_ROWS && matches!(overflow, Overflow::Abandon) {
                return Ok(false);
            } else {
                skipped += 1;
            }
        }
        result.drop_result().await?;
        self.outcome = self.conn.last_ok_packet().cloned();
        if self.conn.get_warnings() > 0 {
            self.collect_warnings(rows).await?;
        }
        Ok(true)
    }

    /// Ends this session from another connection, and says whether the server confirmed that it is gone.
    pub async fn kill(&mut self) -> bool {
        let Ok(mut other) = Conn::new(self.conn.opts().clone()).await else { return false };
        // After a restart the number may be another session's, but only ours holds this lock.
        let holder = match self.name.as_str() {
            "" => format!("SELECT id FROM information_schema.processlist WHERE id = {}", self.conn.id()),
            name => format!("SELECT IS_USED_LOCK('{name}')"),
        };
        let ended = async {
            let mut is_asked = false;
            while let Some(Some(id)) = other.query_first::<Option<u64>, _>(&holder).await? {
                if !is_asked {
                    other.query_drop(format!("KILL {id}")).await?;
                    is_asked = true;
                }
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            mysql_async::Result::Ok(())
        };
        let is_gone = ended.await.is_ok();
        let _ = other.disconnect().await;
        is_gone
    }

    /// Takes the last statement's warnings. Asking for them replaces the driver's record of its outcome.
    async fn collect_warnings(&mut self, rows: &mut RowsBuilder) -> mysql_async::Result<()> {
        let listed: Vec<(String, u32, Vec<u8>)> = self.conn.query("SHOW WARNINGS").await?;
        for (level, code, message) in listed.into_iter().filter(|(_, code, _)| *code != REWRITTEN_QUERY) {
            let level = if level == "Note" { WarningLevel::Note } else { WarningLevel::Warning };
            let message = String::from_utf8_lossy(&message);
            rows.warn(Warning::new(level, code.to_string(), (!self.restricted).then_some(&message)));
        }
        Ok(())
    }

    fn settle(&mut self, done: mysql_async::Result<()>) -> Result<()> {
        let done = done.map_err(|error| failure(error, self.restricted));
        self.busy =
            done.as_ref().is_err_and(|error| error.code() == ErrorCode::Connection) || self.conn.is_disconnected();
        done
    }
}

/// The driver looks for `:name` with a lexer of its own, and would edit a string that it misreads.
fn check_colons(text: &str) -> Result<()> {
    if text.contains(':') && !ParsedNamedParams::parse(text.as_bytes()).is_ok_and(|parsed| parsed.params().is_empty()) {
        return Err(Error::argument("the MySQL driver would take a `:` in this statement for a named parameter")
            .with_hint("use `?`, and put a space between an operator and a quote that follows it"));
    }
    Ok(())
}

impl Connection for Link {
    async fn ping(&mut self) -> bool {
        self.conn.ping().await.is_ok()
    }

    fn abandon(mut self) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            if self.busy {
                self.kill().await;
            }
            let _ = self.conn.disconnect().await;
        })
    }
}

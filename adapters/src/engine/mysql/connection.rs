//! One MySQL connection: its pinned session, its statements, and how to stop it.

use std::time::Duration;

use futures_util::future::BoxFuture;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, OkPacket, Opts, OptsBuilder, Params};
use mysql_common::named_params::ParsedNamedParams;

use super::config::Config;
use super::values;
use crate::engine::Settings;
use crate::engine::pool::{Connection, Purpose};
use crate::rows::{Caps, RowsBuilder};
use crate::{Error, ErrorCode, Result, Rows, Value, Warning, WarningLevel};

/// The only modes that stay on. They decide what is an error, and none changes how the text is read.
const HARMLESS_MODES: [&str; 14] = [
    "ALLOW_INVALID_DATES",
    "ERROR_FOR_DIVISION_BY_ZERO",
    "NO_AUTO_CREATE_USER",
    "NO_AUTO_VALUE_ON_ZERO",
    "NO_DIR_IN_CREATE",
    "NO_ENGINE_SUBSTITUTION",
    "NO_UNSIGNED_SUBTRACTION",
    "NO_ZERO_DATE",
    "NO_ZERO_IN_DATE",
    "ONLY_FULL_GROUP_BY",
    "STRICT_ALL_TABLES",
    "STRICT_TRANS_TABLES",
    "TIME_ROUND_FRACTIONAL",
    "TIME_TRUNCATE_FRACTIONAL",
];

/// A read that has been cut skips this many rows to keep its connection. Past that, killing it is cheaper.
const MAX_SKIPPED_ROWS: usize = 16;

/// The note in which EXPLAIN repeats the query as it was optimised.
const REWRITTEN_QUERY: u32 = 1003;

/// The rows of a catalog query as text, in which NULL is empty.
pub(super) type Listing = Vec<Vec<String>>;

pub(super) struct Link {
    conn: Conn,
    /// Of a named lock that the session holds, by which another connection finds it. Empty on a cluster that has none.
    name: String,
    pub is_mariadb: bool,
    /// Some data is closed, so errors must not quote values.
    restricted: bool,
    /// A statement is running, or its answer has not been read to the end.
    pub busy: bool,
    /// The rows that the last statement sent, whether they were kept or not.
    pub returned: u64,
    /// How the last fetched statement ended.
    outcome: Option<OkPacket<'static>>,
}

impl Link {
    pub async fn open(config: &Config, settings: &Settings, purpose: Purpose) -> Result<Self> {
        let what = format!("cannot connect to `{}`", config.target);
        let open = async {
            // The driver loads each row whole, so on a read connection a larger one must fail before it arrives.
            let largest = (purpose == Purpose::Read).then(|| settings.max_value_bytes());
            let conn =
                connect(config, config.options.clone().max_allowed_packet(largest).wait_timeout(Some(28_800))).await?;
            let mut link = Self {
                conn,
                name: format!("sandal-{}", crate::token()),
                is_mariadb: false,
                restricted: settings.restricted,
                busy: false,
                returned: 0,
                outcome: None,
            };
            link.pin(settings, purpose).await.map(|()| link)
        };
        match tokio::time::timeout(config.timeout, open).await.map_err(|elapsed| Error::connection(&what, &elapsed))? {
            Ok(link) => Ok(link),
            Err(mysql_async::Error::Server(refusal)) => {
                Err(Error::new(ErrorCode::Connection, format!("{what}: {}", refusal.message))
                    .with_sqlstate(refusal.state))
            }
            Err(error) => Err(Error::connection(&what, &error)),
        }
    }

    async fn pin(&mut self, settings: &Settings, purpose: Purpose) -> mysql_async::Result<()> {
        let found = self.conn.query_first("SELECT @@version, @@sql_mode").await?;
        let (version, modes): (String, String) = found.unwrap_or_default();
        self.is_mariadb = version.contains("MariaDB");
        let modes = modes.split(',').filter(|mode| HARMLESS_MODES.contains(mode)).collect::<Vec<_>>().join(",");
        let (timeout, lock_seconds) =
            (self.timeout_setting(settings.timeout), settings.lock_timeout.as_secs_f64().ceil());
        // Serializable makes the counts before a write lock what they read.
        let transaction = if purpose == Purpose::Read { "READ ONLY" } else { "ISOLATION LEVEL SERIALIZABLE" };
        let pins = format!(
            "SET NAMES utf8mb4; SET SESSION sql_mode = '{modes}', autocommit = 1, completion_type = 0, \
             sql_auto_is_null = 0, sql_select_limit = 18446744073709551615, {timeout}, lock_wait_timeout = {lock_seconds}, \
             innodb_lock_wait_timeout = {lock_seconds}; SET SESSION TRANSACTION {transaction}"
        );
        self.conn.query_drop(pins).await?;
        // MySQL's newer formats have no plan for a write to one table.
        if purpose == Purpose::Write && !self.is_mariadb && self.conn.server_version() >= (8, 3, 0) {
            self.conn.query_drop("SET SESSION explain_format = TRADITIONAL, explain_json_format_version = 1").await?;
        }
        if self.conn.query_drop(format!("DO GET_LOCK('{}', 0)", self.name)).await.is_err() {
            self.name.clear();
        }
        Ok(())
    }

    pub fn timeout_setting(&self, limit: Duration) -> String {
        match self.is_mariadb {
            true => format!("max_statement_time = {}", limit.as_secs_f64()),
            false => format!("max_execution_time = {}", limit.as_millis()),
        }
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
            Ok(())
        }
        .await;
        self.settle(done).map(|()| listings)
    }

    /// Runs one prepared statement. Unless it must run `to_the_end`, a result that has been cut may leave it busy.
    pub async fn fetch(&mut self, text: &str, params: &[Value], caps: Caps, to_the_end: bool) -> Result<Rows> {
        // The driver looks for `:name` with a lexer of its own, and would edit a string that it misreads.
        if text.contains(':')
            && !ParsedNamedParams::parse(text.as_bytes()).is_ok_and(|parsed| parsed.params().is_empty())
        {
            return Err(Error::argument("the MySQL driver would take a `:` in this statement for a named parameter")
                .with_hint("use `?`, and put a space between an operator and a quote that follows it"));
        }
        self.busy = true;
        let mut rows = RowsBuilder::new(caps);
        match self.collect(text, params, &mut rows, to_the_end).await {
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

    /// Says whether it read the whole answer.
    async fn collect(
        &mut self,
        text: &str,
        params: &[Value],
        rows: &mut RowsBuilder,
        to_the_end: bool,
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
        let params = if bound.is_empty() { Params::Empty } else { Params::Positional(bound) };
        let mut result = self.conn.exec_iter(text, params).await?;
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
            } else if skipped == MAX_SKIPPED_ROWS && !to_the_end {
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

    /// The rows that the last statement matched. One that it replaced or updated through a conflict counts once.
    pub fn affected(&self, replaces: bool) -> u64 {
        let Some(outcome) = &self.outcome else { return 0 };
        let (affected, info) = (outcome.affected_rows(), String::from_utf8_lossy(outcome.info_ref().unwrap_or(b"")));
        // "Records: 3  Duplicates: 1  Warnings: 0", in the server's language, follows a statement of several rows.
        let mut numbers = info.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<u64>().ok());
        let records = numbers.next().unwrap_or(1).min(affected);
        if replaces { records.max(affected - records) } else { affected }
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
        let done = done.map_err(|error| self.failure(error));
        self.busy =
            done.as_ref().is_err_and(|error| error.code() == ErrorCode::Connection) || self.conn.is_disconnected();
        done
    }

    fn failure(&self, error: mysql_async::Error) -> Error {
        match error {
            mysql_async::Error::Server(error) => {
                let (code, message) = match error.code {
                    1205 | 1969 | 3024 => (ErrorCode::Timeout, error.message),
                    1053 | 1927 | 4031 => (ErrorCode::Connection, error.message),
                    1062 | 1586 | 1761 | 1762 if self.restricted => {
                        (ErrorCode::Database, "duplicate entry for a unique key".into())
                    }
                    _ => (ErrorCode::Database, error.message.replace('\n', " ")),
                };
                Error::new(code, message).with_sqlstate(error.state)
            }
            mysql_async::Error::Driver(DriverError::StmtParamsMismatch { required, supplied }) => {
                Error::parameter_count(required.into(), supplied)
            }
            error if is_too_large(&error) => Error::argument("the statement or a row is larger than one packet may be")
                .with_hint("send less at once, or raise `max_bytes`"),
            error => Error::connection("the connection to the server was lost", &error),
        }
    }
}

fn is_too_large(error: &mysql_async::Error) -> bool {
    !matches!(error, mysql_async::Error::Server(_)) && format!("{error:?}").contains("PacketTooLarge")
}

async fn connect(config: &Config, options: OptsBuilder) -> mysql_async::Result<Conn> {
    let error = match Conn::new(options.clone()).await {
        Ok(conn) => return Ok(conn),
        Err(error) => error,
    };
    let tls = match (&error, Opts::from(options.clone()).ssl_opts(), presented_name(&error)) {
        (mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer), ..) if config.may_go_plain => None,
        // The driver's own switch for this does not work, so the chain is verified under the certificate's name.
        (_, Some(tls), Some(name)) if config.any_name => {
            Some(tls.clone().with_danger_tls_hostname_override(Some(name)))
        }
        _ => return Err(error),
    };
    Conn::new(options.ssl_opts(tls)).await
}

/// A name that the server's certificate is for, if it was refused for being another's.
fn presented_name(error: &mysql_async::Error) -> Option<String> {
    let text = error.to_string();
    let (_, names) = text.split_once("DnsName(\"").or_else(|| text.split_once("IpAddress("))?;
    Some(names.split(['"', ')']).next()?.replace('*', "any"))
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

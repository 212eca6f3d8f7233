//! One write on MySQL.

use async_trait::async_trait;
use sandal_core::{Action, Dialect, Loss, TableName};

use super::connection::{Link, Listing};
use super::{Mysql, triggers};
use crate::engine::pool::{Connection, Lease, Purpose};
use crate::engine::{Abilities, Activity, Counts, Dependent, Mode, Ran, Session, TriggerReach, quoted, within};
use crate::rows::Caps;
use crate::{Error, ErrorCode, Result, Rows, Value, WarningLevel};

/// The rows that this session has written, in triggers too.
const HANDLED: &str =
    "SHOW SESSION STATUS WHERE variable_name IN ('Handler_write', 'Handler_update', 'Handler_delete')";

/// Has a row on a server that carries out cascades above InnoDB, as MySQL does from 9.6, where the counters see them.
const CASCADES_HANDLED: &str = "SELECT 1 FROM DUAL WHERE NOT @@innodb_native_foreign_keys";

/// The warnings with which a session that is not strict stores another value than it was given: NULL for a column that
/// takes none, a cut GROUP_CONCAT or recursion, out of range, truncated, of the wrong type or character set, too long.
const VALUE_WAS_CUT: [&str; 11] =
    ["1048", "1260", "1263", "1264", "1265", "1292", "1300", "1301", "1366", "1406", "1931"];

const DATA_TRUNCATED: &str = "1265";

/// The modes that refuse or change a value which a table can hold: `INSERT INTO t VALUES ('0000-00-00', '')`.
const UNFORGIVING_MODES: [&str; 4] = ["NO_ZERO_DATE", "NO_ZERO_IN_DATE", "TRADITIONAL", "EMPTY_STRING_IS_NULL"];

pub(super) struct Transaction<'a> {
    engine: &'a Mysql,
    lease: Lease<Link>,
    mode: Mode,
    measures_cascades: bool,
    /// It has switched `foreign_key_checks` off.
    skips_keys: bool,
    /// The `sql_mode` to go back to, if it has set another.
    usual_modes: Option<String>,
    /// It puts back an enum's blank value, which takes a mode that is not strict, and gives a warning.
    stores_blank_enum: bool,
    /// What the counters showed when the measuring started, while a change to rows is measured.
    watched: Option<Counts>,
}

impl<'a> Transaction<'a> {
    pub async fn begin(engine: &'a Mysql, mode: Mode) -> Result<Self> {
        loop {
            let mut lease = engine.lease(Purpose::Write).await?;
            match start(engine, lease.connection()?, mode).await {
                Ok(measures_cascades) => {
                    return Ok(Self {
                        engine,
                        lease,
                        mode,
                        measures_cascades,
                        skips_keys: false,
                        usual_modes: None,
                        stores_blank_enum: false,
                        watched: None,
                    });
                }
                Err(error) if lease.was_stale(&error) => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn is_transaction(&self) -> bool {
        !matches!(self.mode, Mode::Ddl | Mode::Alone)
    }

    /// MySQL's own timeout ignores writes, so this one is ours to enforce.
    async fn fetch(&mut self, text: &str, params: &[Value], caps: Caps) -> Result<Rows> {
        let limit = self.engine.settings.timeout_of(self.mode);
        match tokio::time::timeout(limit, self.lease.connection()?.fetch(text, params, caps, true)).await {
            Ok(rows) => rows,
            Err(_) => Err(super::time_out(&mut self.lease, limit).await),
        }
    }

    async fn list(&mut self, queries: &str) -> Result<Vec<Listing>> {
        within(self.engine.settings.timeout, self.lease.connection()?.list(queries)).await
    }

    async fn handled(&mut self) -> Result<Counts> {
        let listings = self.list(HANDLED).await?;
        let count = |name: &str| {
            let row = listings.iter().flatten().find(|row| row.first().is_some_and(|first| first == name));
            row.and_then(|row| row.get(1)?.parse().ok()).unwrap_or(0)
        };
        Ok(Counts {
            inserted: count("Handler_write"),
            updated: count("Handler_update"),
            deleted: count("Handler_delete"),
        })
    }

    async fn end(&mut self, command: &str) -> Result<()> {
        let is_transaction = self.is_transaction();
        let link = self.lease.connection()?;
        let ended = if is_transaction && !link.busy {
            let keys = if self.skips_keys { ", foreign_key_checks = @@global.foreign_key_checks" } else { "" };
            let modes = self.usual_modes.as_ref().map_or_else(String::new, |modes| format!(", sql_mode = '{modes}'"));
            let command = format!("SET SESSION wait_timeout = @@global.wait_timeout{keys}{modes}; {command}");
            within(self.engine.settings.timeout, link.list(&command)).await.map(drop)
        } else {
            Ok(())
        };
        if is_transaction && ended.is_ok() && !link.busy {
            self.lease.release();
        } else {
            self.lease.stop().await;
        }
        ended
    }
}

/// Starts a write on a connection, and says whether the server's counters see cascades.
async fn start(engine: &Mysql, link: &mut Link, mode: Mode) -> Result<bool> {
    // If the network goes silent, the server ends the session and so frees its locks.
    let silence = format!("SET SESSION wait_timeout = {}", engine.settings.silence_limit().as_secs() + 1);
    let start = match mode {
        Mode::Preview => "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION READ ONLY".into(),
        Mode::Rows | Mode::Contended => "START TRANSACTION".to_owned(),
        Mode::Ddl | Mode::Alone => format!("SET SESSION {}", link.timeout_setting(engine.settings.ddl_timeout)),
    };
    let may_handle = !link.profile.server.is_mariadb() && link.conn.server_version() >= (9, 6, 0);
    let handled = if may_handle { CASCADES_HANDLED } else { "DO 0" };
    let listings = within(engine.settings.timeout, link.list(&format!("{handled}; {silence}; {start}"))).await?;
    Ok(listings.iter().any(|listing| !listing.is_empty()))
}

#[async_trait]
impl Session for Transaction<'_> {
    fn abilities(&self) -> Abilities {
        let locks_rows = matches!(self.mode, Mode::Rows | Mode::Contended);
        Abilities {
            measures_cascades: self.measures_cascades,
            measures_triggers: true,
            has_snapshot: false,
            locks_rows,
        }
    }

    async fn read(&mut self, text: &str, params: &[Value], caps: Caps) -> Result<Rows> {
        self.fetch(text, params, caps).await
    }

    async fn run(&mut self, text: &str, params: &[Value], caps: Caps) -> Result<Ran> {
        let rows = self.fetch(text, params, caps).await?;
        let is_expected = |code: &str| self.stores_blank_enum && code == DATA_TRUNCATED;
        let mut warnings = rows
            .warnings()
            .iter()
            .filter(|warning| warning.level == WarningLevel::Warning && !is_expected(&warning.code));
        if let (true, Some(cut)) =
            (self.watched.is_some(), warnings.find(|warning| VALUE_WAS_CUT.contains(&&*warning.code)))
        {
            let error =
                Error::new(ErrorCode::Database, format!("the server would store another value than was given ({cut})"));
            return Err(error.with_sqlstate("01000").with_hint("give each column a value that fits it"));
        }
        let link = self.lease.connection()?;
        // MariaDB's RETURNING gives a row for each that changed, and no count.
        let direct = if rows.columns().is_empty() {
            link.outcome.as_ref().map(|ok| ok.affected_rows())
        } else {
            Some(link.returned)
        };
        let first_id = link.outcome.as_ref().and_then(|ok| ok.last_insert_id());
        Ok(Ran { rows, direct, overwritten: None, first_id })
    }

    /// "Records: 3  Duplicates: 1", in the server's language, follows an insert of several rows. A row that is replaced
    /// or updated through a conflict counts twice.
    fn refine(&mut self, ran: &mut Ran, action: Action) {
        let outcome = self.lease.connection().ok().and_then(|link| link.outcome.as_ref());
        let (Some(outcome), Some(affected), true) = (outcome, ran.direct, ran.rows.columns().is_empty()) else {
            return;
        };
        let info = String::from_utf8_lossy(outcome.info_ref().unwrap_or(b""));
        let mut numbers = info.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<u64>().ok());
        if matches!(action, Action::Upsert | Action::Replace) {
            let records = numbers.next().unwrap_or(1).min(affected);
            (ran.direct, ran.overwritten) = (Some(records), Some(affected - records));
        }
    }

    async fn forget_last_id(&mut self) -> Result<()> {
        let link = self.lease.connection()?;
        if !link.profile.server.is_mariadb() {
            return self.list("DO LAST_INSERT_ID(0)").await.map(drop);
        }
        // No statement makes MariaDB forget `PREVIOUS VALUE FOR s`, so that takes a new session.
        std::mem::replace(link, self.engine.open(Purpose::Write).await?).abandon().await;
        start(self.engine, link, self.mode).await.map(drop)
    }

    async fn watch(&mut self, _: bool) -> Result<()> {
        self.watched = Some(self.handled().await?);
        Ok(())
    }

    async fn activity(&mut self, _: bool) -> Result<Activity> {
        let Some(before) = self.watched.take() else { return Ok(Activity::default()) };
        let unnamed = Some(self.handled().await?.minus(before));
        Ok(Activity { unnamed, ..Activity::default() })
    }

    async fn reach_of_triggers(&mut self, tables: &[&TableName], is_hidden: bool) -> Result<TriggerReach> {
        let query = triggers::query(tables);
        Ok(triggers::reach(&self.list(&query).await?, tables, is_hidden))
    }

    async fn dependents(&mut self, loss: &Loss, _: bool) -> Result<Option<Vec<Dependent>>> {
        let (Loss::Database(Some(name)) | Loss::Schema(name)) = loss else {
            return Ok((!matches!(loss, Loss::Database(None))).then(Vec::new));
        };
        let listed =
            "SELECT table_name, table_type = 'VIEW' FROM information_schema.tables WHERE table_schema = ? ORDER BY 1";
        let dependent = |row: crate::Row<'_>| Dependent {
            description: row.flag(1).then(|| format!("view {}", row.text(0))),
            table: Some(TableName::new(Some(name), row.text(0))),
            loses_rows: !row.flag(1),
            column: None,
        };
        Ok(Some(self.fetch(listed, &[name.as_str().into()], Caps::NONE).await?.iter().map(dependent).collect()))
    }

    /// A login that may not lock tables still waits for other writers, by a read that locks every row.
    async fn freeze(&mut self, tables: &[&TableName]) -> Result<()> {
        let names: Vec<_> = tables.iter().map(|table| quoted(Dialect::Mysql, table)).collect();
        if names.is_empty() || self.is_transaction() {
            return Ok(());
        }
        let locks: Vec<_> = names.iter().map(|name| format!("{name} WRITE")).collect();
        let limit = self.engine.settings.ddl_timeout;
        match within(limit, self.lease.connection()?.command(&format!("LOCK TABLES {}", locks.join(", ")))).await {
            Err(error) if error.code() == ErrorCode::Database => self.list("START TRANSACTION").await.map(drop),
            locked => locked,
        }
    }

    async fn put_off_keys(&mut self, is_put_off: bool) -> Result<()> {
        // MySQL takes DEFAULT here for off.
        let checks = if is_put_off { "0" } else { "@@global.foreign_key_checks" };
        self.skips_keys |= is_put_off;
        self.list(&format!("SET SESSION foreign_key_checks = {checks}")).await.map(drop)
    }

    async fn accept_stored_values(&mut self, has_blank_enum: bool) -> Result<()> {
        self.stores_blank_enum = has_blank_enum;
        let is_unforgiving =
            |mode: &str| UNFORGIVING_MODES.contains(&mode) || has_blank_enum && mode.starts_with("STRICT_");
        let listings = self.list("SELECT @@session.sql_mode").await?;
        let usual = self.usual_modes.get_or_insert_with(|| listings.into_iter().flatten().flatten().collect());
        let kept = usual.split(',').filter(|mode| !mode.is_empty() && !is_unforgiving(mode));
        // Otherwise `INSERT INTO t (id) VALUES (0)` takes the next AUTO_INCREMENT number.
        let modes: Vec<_> = kept.chain(["NO_AUTO_VALUE_ON_ZERO", "ALLOW_INVALID_DATES"]).collect();
        let command = format!("SET SESSION sql_mode = '{}'", modes.join(","));
        self.list(&command).await.map(drop)
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        self.end("COMMIT").await
    }

    async fn rollback(mut self: Box<Self>) {
        // Closing the connection, which follows a failure here, rolls back too.
        let _ = self.end("ROLLBACK").await;
    }
}

//! The least-privilege role for a database and a policy, as a script for an administrator.

use std::collections::BTreeSet;

use sandal_core::{Dialect, Mode, TableName};
use serde_json::json;

use crate::audit::Entry;
use crate::engine::Settings;
use crate::write::KEY_TABLE;
use crate::{Database, Error, Options, Result, Table, TableKind};

/// What the role may do.
struct Grants<'a> {
    name: &'a str,
    database: &'a str,
    settings: Settings,
    writes: bool,
    /// The policy declares domain tools, whose tables the role must be able to change.
    tools: bool,
    /// The open tables, each with its open columns if some are closed.
    tables: Vec<(&'a Table, Option<Vec<&'a str>>)>,
}

impl Database {
    /// A script that creates a login called `name` with only what the policy needs, and with its timeouts.
    /// Nothing is run, and the script holds no password.
    ///
    /// # Errors
    ///
    /// If the name is not made of letters, digits and `_`, or the database fails.
    pub async fn role(&self, name: &str) -> Result<String> {
        Entry::new(self, "role", None).finish(self.role_script(name).await)
    }

    async fn role_script(&self, name: &str) -> Result<String> {
        if name.is_empty() || name.len() > 32 || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err(Error::argument("a role's name has up to 32 letters, digits and `_`"));
        }
        let (catalog, guard) = self.whole_catalog().await?;
        let open = self.listing(&catalog, &guard);
        let columns = |table: &Table| {
            let whole = guard.table(&TableName::new(table.schema.as_deref(), &table.name));
            whole.map_or(0, |whole| whole.columns.len())
        };
        let tables = open.tables.iter().map(|table| {
            let names = table.columns.iter().map(|column| column.name.as_str());
            (table, (table.columns.len() < columns(table)).then(|| names.collect()))
        });
        let grants = Grants {
            name,
            database: self.engine().database(),
            settings: Settings::new(self.policy(), &Options::default()),
            writes: self.policy().mode == Mode::ReadWrite,
            tools: self.shared.guard.tools().next().is_some(),
            tables: tables
                .filter(|(_, columns): &(_, Option<Vec<_>>)| columns.as_ref().is_none_or(|c| !c.is_empty()))
                .collect(),
        };
        let lines = match self.dialect() {
            Dialect::Postgres => grants.postgres(),
            Dialect::Mysql => grants.mysql(self.engine().login(&self.context).await?.server.contains("MariaDB")),
            Dialect::Mongodb => grants.mongodb(),
            Dialect::Sqlite => vec![
                "-- SQLite has no roles. The permissions of the file and its folder are the only boundary:".into(),
                "-- run the agent as a user of the operating system who can write to them only if it must.".into(),
            ],
        };
        Ok(lines.join("\n") + "\n")
    }
}

impl Grants<'_> {
    /// One GRANT for each open table.
    fn table_grants(&self, dialect: Dialect, grantee: &str) -> Vec<String> {
        let grant = |(table, columns): &(&Table, Option<Vec<&str>>)| {
            let quoted = columns.iter().flatten().map(|column| dialect.quote(column)).collect::<Vec<_>>();
            let only = if quoted.is_empty() { String::new() } else { format!(" ({})", quoted.join(", ")) };
            let privileges = match self.writes && table.kind != TableKind::MaterializedView {
                true => format!("SELECT{only}, INSERT{only}, UPDATE{only}, DELETE"),
                false => format!("SELECT{only}"),
            };
            let schema = dialect.quote(table.schema.as_deref().unwrap_or(self.database));
            format!("GRANT {privileges} ON {schema}.{} TO {grantee};", dialect.quote(&table.name))
        };
        self.tables.iter().map(grant).collect()
    }

    fn privileges(&self) -> &'static str {
        if self.writes { "SELECT, INSERT, UPDATE, DELETE" } else { "SELECT" }
    }

    fn tool_advice(&self, comment: &str) -> Option<String> {
        (self.tools && !self.writes).then(|| {
            format!("{comment} Also grant what each domain tool changes, and reading and inserting on {KEY_TABLE}.")
        })
    }

    fn postgres(&self) -> Vec<String> {
        let quote = |name: &str| Dialect::Postgres.quote(name);
        let (role, privileges) = (quote(self.name), self.privileges());
        let mut lines = vec![
            format!("-- Run this as the owner of the tables, then set a password with: \\password {role}"),
            format!("CREATE ROLE {role} LOGIN NOSUPERUSER NOCREATEDB NOCREATEROLE NOINHERIT NOBYPASSRLS;"),
            format!("GRANT CONNECT ON DATABASE {} TO {role};", quote(self.database)),
        ];
        let schemas: BTreeSet<_> = self.tables.iter().filter_map(|(table, _)| table.schema.as_deref()).collect();
        for schema in schemas.into_iter().map(quote) {
            lines.push(format!("GRANT USAGE ON SCHEMA {schema} TO {role};"));
            if !self.settings.restricted {
                lines.push(format!("GRANT {privileges} ON ALL TABLES IN SCHEMA {schema} TO {role};"));
                lines.push(format!(
                    "ALTER DEFAULT PRIVILEGES IN SCHEMA {schema} GRANT {privileges} ON TABLES TO {role};"
                ));
            }
            if self.writes {
                lines.push(format!("GRANT USAGE ON ALL SEQUENCES IN SCHEMA {schema} TO {role};"));
            }
        }
        if self.settings.restricted {
            lines.extend(self.table_grants(Dialect::Postgres, &role));
        }
        if !self.writes && !self.tools {
            lines.push(format!("ALTER ROLE {role} SET default_transaction_read_only = on;"));
        }
        let Settings { timeout, lock_timeout, .. } = self.settings;
        let idle = self.settings.silence_limit();
        let times = [("statement", timeout), ("lock", lock_timeout), ("idle_in_transaction_session", idle)];
        lines.extend(
            times.map(|(kind, time)| format!("ALTER ROLE {role} SET {kind}_timeout = '{}ms';", time.as_millis())),
        );
        lines.extend(self.tool_advice("--"));
        lines
    }

    fn mysql(&self, is_mariadb: bool) -> Vec<String> {
        let (user, timeout) = (format!("'{}'@'%'", self.name), self.settings.timeout);
        let mut lines = match is_mariadb {
            true => vec![
                format!("-- Then set a password with: ALTER USER {user} IDENTIFIED BY '...' ACCOUNT UNLOCK;"),
                format!("CREATE USER {user} WITH MAX_STATEMENT_TIME {} ACCOUNT LOCK;", timeout.as_secs_f64()),
            ],
            false => vec![
                format!(
                    "-- MySQL has no timeouts for one user, so Sandal sets {} ms on each session.",
                    timeout.as_millis()
                ),
                format!("CREATE USER {user} IDENTIFIED BY RANDOM PASSWORD;"),
            ],
        };
        // In a grant on a whole database, `_` and `%` are wildcards.
        let database = Dialect::Mysql.quote(&self.database.replace('_', "\\_").replace('%', "\\%"));
        match self.settings.restricted {
            true => lines.extend(self.table_grants(Dialect::Mysql, &user)),
            false => lines.push(format!("GRANT {}, SHOW VIEW ON {database}.* TO {user};", self.privileges())),
        }
        lines.extend(self.tool_advice("--"));
        lines
    }

    fn mongodb(&self) -> Vec<String> {
        let mut actions = vec!["find", "listIndexes", "collStats"];
        actions.extend(["insert", "update", "remove"].into_iter().filter(|_| self.writes));
        let on = |collection: &str, actions: &[&str]| {
            format!("  {},", json!({"resource": {"db": self.database, "collection": collection}, "actions": actions}))
        };
        let (name, timeout) = (json!(self.name), self.settings.timeout.as_millis());
        let mut lines = vec![
            format!(
                "// Run this in mongosh. MongoDB has no timeouts for one user, so Sandal sends maxTimeMS {timeout}."
            ),
            format!("db = db.getSiblingDB({});", json!(self.database)),
            format!("db.createRole({{role: {name}, roles: [], privileges: ["),
            on("", &["listCollections"]),
        ];
        match self.settings.restricted {
            true => lines.extend(self.tables.iter().map(|(table, _)| on(&table.name, &actions))),
            false => lines.push(on("", &actions)),
        }
        lines.push("]});".into());
        lines.push(format!("db.createUser({{user: {name}, pwd: passwordPrompt(), roles: [{name}]}});"));
        if self.tables.iter().any(|(_, columns)| columns.is_some()) {
            lines.push("// A role cannot close single fields. To do that on the server, grant a view instead.".into());
        }
        lines.extend(self.tool_advice("//"));
        lines
    }
}

//! The least-privilege role for a database and a policy, as a script for an administrator.

mod tenants;

use std::collections::{BTreeMap, BTreeSet};

use sandal_core::catalog::TableKind;
use sandal_core::{Catalog, Dialect, Guard, Mode, Ownership, Policy, TableName};
use serde_json::json;

use self::tenants::Governed;
use crate::audit::Entry;
use crate::engine::Settings;
use crate::write::KEY_TABLE;
use crate::{Database, Error, Options, Result, Schema};

/// What the role may do.
struct Grants<'a> {
    name: &'a str,
    database: &'a str,
    catalog: &'a Catalog,
    policy: &'a Policy,
    settings: Settings,
    writes: bool,
    /// The policy declares domain tools, whose tables the role must be able to change.
    tools: bool,
    /// Not every table is open in the same way, so each gets a grant of its own.
    itemises: bool,
    tables: BTreeMap<&'a TableName, TableGrant<'a>>,
    governed: Vec<Governed<'a>>,
}

#[derive(Default)]
struct TableGrant<'a> {
    /// The columns that it may read and write, unless that is all of them.
    columns: Option<BTreeSet<&'a str>>,
    is_writable: bool,
    is_view: bool,
}

impl Database {
    /// A script that creates a login called `name` with only what the policy needs, and with its timeouts. Under
    /// `tenancy` it adds PostgreSQL's row-level security. Nothing is run, and the script holds no password.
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
        let (policy, access) = (self.policy(), &self.policy().access);
        let governed =
            policy.tenancy.as_ref().map_or_else(Vec::new, |tenancy| tenants::governed(&catalog, &guard, tenancy));
        let lists = [&access.schemas, &access.tables, &access.write_tables].iter().any(|list| list.is_some());
        let grants = Grants {
            name,
            database: self.engine().database(),
            catalog: &catalog,
            policy,
            settings: crate::database::settings(policy, &Options::default()),
            writes: policy.mode == Mode::ReadWrite,
            tools: !policy.tools.is_empty(),
            itemises: lists
                || policy.tenancy.is_some()
                || !access.deny_tables.is_empty()
                || !access.deny_columns.is_empty(),
            tables: table_grants(&guard, &self.listing(&catalog, &guard), &governed),
            governed,
        };
        let lines = match self.dialect() {
            Dialect::Postgres => grants.postgres(&self.engine().login(&self.context).await?.table_owners),
            Dialect::Mysql => grants.mysql(),
            Dialect::Mongodb => grants.mongodb(),
            Dialect::Sqlite => vec![
                "-- SQLite has no roles. The permissions of the file and its folder are the only boundary:".into(),
                "-- run the agent as a user of the operating system who can write to them only if it must.".into(),
            ],
        };
        Ok(lines.join("\n") + "\n")
    }
}

/// What is open, and the columns that a tenant's filter reads besides.
fn table_grants<'a>(
    guard: &'a Guard,
    open: &Schema,
    governed: &[Governed<'a>],
) -> BTreeMap<&'a TableName, TableGrant<'a>> {
    let mut grants = BTreeMap::new();
    for listed in &open.tables {
        let Some(table) = guard.table(&TableName::new(listed.schema.as_deref(), &listed.name)) else { continue };
        let names = table.columns.iter().map(|column| column.name.as_str());
        let columns: BTreeSet<_> = names.filter(|name| listed.columns.iter().any(|open| open.name == *name)).collect();
        let is_writable = guard.policy().mode == Mode::ReadWrite
            && table.kind != TableKind::MaterializedView
            && guard.can_write(&table.name)
            && guard.ownership(&table.name) != Some(Ownership::Shared);
        if table.columns.is_empty() || !columns.is_empty() {
            let columns = (columns.len() < table.columns.len()).then_some(columns);
            grants.insert(&table.name, TableGrant { columns, is_writable, is_view: table.is_view() });
        }
    }
    for (table, column) in governed.iter().flat_map(Governed::read_columns) {
        let closed = || TableGrant { columns: Some(BTreeSet::new()), ..TableGrant::default() };
        if let Some(columns) = &mut grants.entry(table).or_insert_with(closed).columns {
            columns.insert(column);
        }
    }
    grants
}

fn qualified(dialect: Dialect, table: &TableName) -> String {
    table.schema.iter().chain([&table.name]).map(|part| dialect.quote(part)).collect::<Vec<_>>().join(".")
}

impl Grants<'_> {
    /// One GRANT for each open table.
    fn each_table(&self, grantee: &str) -> Vec<String> {
        let dialect = self.catalog.dialect;
        let grant = |(table, grant): (&&TableName, &TableGrant<'_>)| {
            // The guard must judge a view's definition, which MySQL shows only with this privilege.
            let shows_view = dialect == Dialect::Mysql && grant.is_view;
            let quoted = grant.columns.iter().flatten().map(|column| dialect.quote(column)).collect::<Vec<_>>();
            let only = if quoted.is_empty() { String::new() } else { format!(" ({})", quoted.join(", ")) };
            let reading = format!("SELECT{only}{}", if shows_view { ", SHOW VIEW" } else { "" });
            let writing =
                if grant.is_writable { format!(", INSERT{only}, UPDATE{only}, DELETE") } else { String::new() };
            format!("GRANT {reading}{writing} ON {} TO {grantee};", qualified(dialect, table))
        };
        let advice =
            "-- A table that is added later stays closed. Print this script again then, and run its new lines.";
        [advice.to_owned()].into_iter().chain(self.tables.iter().map(grant)).collect()
    }

    fn privileges(&self) -> &'static str {
        if self.writes { "SELECT, INSERT, UPDATE, DELETE" } else { "SELECT" }
    }

    fn tool_advice(&self, comment: &str) -> Option<String> {
        (self.tools && !self.writes).then(|| {
            format!("{comment} Also grant what each domain tool changes, and reading and inserting on {KEY_TABLE}.")
        })
    }

    /// `owners` are the roles that have made tables, and so are likely to make the next ones.
    fn postgres(&self, owners: &[String]) -> Vec<String> {
        let quote = |name: &str| Dialect::Postgres.quote(name);
        let (role, privileges) = (quote(self.name), self.privileges());
        let mut lines = vec![
            format!("-- Run this as an administrator, then set a password with: \\password {role}"),
            format!("CREATE ROLE {role} LOGIN NOSUPERUSER NOCREATEDB NOCREATEROLE NOINHERIT NOBYPASSRLS;"),
            format!("GRANT CONNECT ON DATABASE {} TO {role};", quote(self.database)),
        ];
        let mut schemas: BTreeSet<_> = self.tables.keys().filter_map(|table| table.schema.as_deref()).collect();
        if !self.itemises {
            schemas.extend(self.catalog.search_path.iter().map(String::as_str));
        }
        let makers = owners.iter().map(|owner| quote(owner)).collect::<Vec<_>>().join(", ");
        for schema in schemas.into_iter().map(quote) {
            let later = format!("ALTER DEFAULT PRIVILEGES FOR ROLE {makers} IN SCHEMA {schema} GRANT");
            lines.push(format!("GRANT USAGE ON SCHEMA {schema} TO {role};"));
            if !self.itemises {
                lines.push(format!("GRANT {privileges} ON ALL TABLES IN SCHEMA {schema} TO {role};"));
                lines.push(format!("{later} {privileges} ON TABLES TO {role};"));
            }
            if self.writes {
                lines.push(format!("GRANT USAGE ON ALL SEQUENCES IN SCHEMA {schema} TO {role};"));
                lines.push(format!("{later} USAGE ON SEQUENCES TO {role};"));
            }
        }
        if self.itemises {
            lines.extend(self.each_table(&role));
        }
        match self.policy.tenancy.as_ref().map(|tenancy| &tenancy.setting) {
            Some(Some(setting)) => {
                lines.push(
                    "-- With these policies the server holds this role to its tenant too. Others see what they did."
                        .into(),
                );
                lines.extend(self.governed.iter().flat_map(|table| table.row_security(self.name, setting)));
            }
            Some(None) => lines.push("-- Name a `tenancy.setting` to get row-level security policies here too.".into()),
            None => {}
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

    fn mysql(&self) -> Vec<String> {
        let (user, timeout) = (format!("'{}'@'%'", self.name), self.settings.timeout);
        let mut lines = match self.catalog.server.is_mariadb() {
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
        let databases = self.tables.keys().filter_map(|table| table.schema.as_deref());
        let databases: BTreeSet<_> = databases.chain(self.catalog.search_path.iter().map(String::as_str)).collect();
        // In a grant on a whole database, `_` and `%` are wildcards.
        let databases =
            databases.iter().map(|name| Dialect::Mysql.quote(&name.replace('_', "\\_").replace('%', "\\%")));
        if !self.itemises {
            lines.extend(
                databases.map(|database| format!("GRANT {}, SHOW VIEW ON {database}.* TO {user};", self.privileges())),
            );
        } else {
            lines.push(
                "-- REFERENCES shows the columns and keys that the guard and previews depend on, and no rows.".into(),
            );
            lines.extend(databases.map(|database| format!("GRANT REFERENCES ON {database}.* TO {user};")));
            lines.extend(self.each_table(&user));
        }
        lines.extend(self.tool_advice("--"));
        lines
    }

    fn mongodb(&self) -> Vec<String> {
        let actions = |writes: bool| {
            let writing: &[&str] = if writes { &["insert", "update", "remove"] } else { &[] };
            [&["find", "listIndexes", "collStats"], writing].concat()
        };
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
        match self.itemises {
            true => lines.extend(self.tables.iter().map(|(table, grant)| on(&table.name, &actions(grant.is_writable)))),
            false => lines.push(on("", &actions(self.writes))),
        }
        lines.push("]});".into());
        lines.push(format!("db.createUser({{user: {name}, pwd: passwordPrompt(), roles: [{name}]}});"));
        if self.tables.values().any(|grant| grant.columns.is_some()) {
            lines.push("// A role cannot close single fields. To do that on the server, grant a view instead.".into());
        }
        lines.extend(self.tool_advice("//"));
        lines
    }
}

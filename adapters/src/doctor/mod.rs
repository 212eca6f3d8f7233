//! What the login could do if the guard were not there, and what escapes the policy.

mod policy;

use sandal_core::{Dialect, Mode};
use serde::Serialize;

use crate::audit::Entry;
use crate::engine::{Login, Transport};
use crate::{Database, Result};

/// How many names a finding lists.
const MAX_LISTED: usize = 5;

/// The findings of [`Database::doctor`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The database, with no password.
    pub target: String,
    /// The server and its version.
    pub server: String,
    /// The login, where there is one.
    pub user: Option<String>,
    /// Whether it could change data or schema.
    pub can_write: bool,
    /// Whether it is a superuser, or may do everything on this server.
    pub superuser: bool,
    /// The roles with more power that it can switch to.
    pub stronger_roles: Vec<String>,
    /// The same findings as sentences, judged against the policy.
    pub checks: Vec<Check>,
}

/// One finding of a [`Diagnosis`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// A stable name: `writes`, `superuser`, `roles`, `row_security`, `read_lock`, `tls`, `max_cost`, `rules`,
    /// `tenant_rules`, `tenant_policies` or `previews`.
    pub name: &'static str,
    /// Whether all is well.
    pub ok: bool,
    /// What was found.
    pub message: String,
    /// What to do, unless all is well.
    pub hint: Option<&'static str>,
}

impl Diagnosis {
    /// Whether every check passed.
    pub fn is_healthy(&self) -> bool {
        self.checks.iter().all(|check| check.ok)
    }
}

fn check(name: &'static str, ok: bool, message: impl Into<String>, hint: &'static str) -> Check {
    Check { name, ok, message: message.into(), hint: (!ok).then_some(hint) }
}

fn listed(names: &[String]) -> String {
    let shown: Vec<_> = names.iter().take(MAX_LISTED).map(String::as_str).collect();
    let more = names.len() - shown.len();
    if more == 0 { shown.join(", ") } else { format!("{} and {more} more", shown.join(", ")) }
}

/// Only a connection that leaves this machine needs a server that proves who it is.
fn tls_check(transport: &Transport, target: &str) -> Check {
    let is_local =
        ["@localhost:", "@127.0.0.1:", "@::1:"].iter().any(|host| target.contains(host)) && !target.contains(',');
    let (ok, message) = match transport {
        Transport::Socket => (true, "the connection is a Unix socket".to_owned()),
        Transport::Plain => (is_local, "the connection is not encrypted".to_owned()),
        Transport::Tls { version, is_verified: true } => {
            (true, format!("the connection uses {version}, and the server is verified"))
        }
        Transport::Tls { version, .. } => {
            (is_local, format!("the connection uses {version}, but the server is not verified"))
        }
    };
    check("tls", ok, message, "add `sslmode=verify-full` to the URL, or for MySQL `ssl-mode=VERIFY_IDENTITY`")
}

impl Database {
    /// Reports whether this login could write, is a superuser, or can switch to a stronger role, how the connection is
    /// protected, and what escapes the policy. It changes nothing.
    ///
    /// # Errors
    ///
    /// If the database fails.
    pub async fn doctor(&self) -> Result<Diagnosis> {
        let entry = Entry::new(self, "doctor", None);
        let facts = async { Ok((self.engine().login(&self.context).await?, self.whole_catalog().await?)) };
        let (login, (catalog, guard)) = entry.finish(facts.await)?;
        Ok(Diagnosis {
            checks: [self.checks(&login), policy::checks(&catalog, &guard, !login.writable.is_empty())].concat(),
            target: self.target().to_owned(),
            can_write: !login.writable.is_empty(),
            server: login.server,
            user: login.user,
            superuser: login.superuser,
            stronger_roles: login.stronger_roles,
        })
    }

    fn checks(&self, login: &Login) -> Vec<Check> {
        let (dialect, policy) = (self.dialect(), self.policy());
        let hint = match dialect {
            Dialect::Sqlite => "take write permission on the file away from this process",
            _ => "connect as the role that `sandal-db role` prints",
        };
        let writes_fit = login.writable.is_empty() || policy.mode == Mode::ReadWrite || !policy.tools.is_empty();
        let writes = match login.writable.as_slice() {
            [] => "this login cannot write".to_owned(),
            writable => format!("this login can write to {}", listed(writable)),
        };
        let mut checks = vec![check("writes", writes_fit, writes, hint)];
        if dialect != Dialect::Sqlite {
            let not = if login.superuser { "" } else { "not " };
            checks.push(check("superuser", !login.superuser, format!("this login is {not}a superuser"), hint));
            let roles = match login.stronger_roles.as_slice() {
                [] => "this login cannot switch to a stronger role".to_owned(),
                roles => format!("this login can switch to a stronger role: {}", listed(roles)),
            };
            checks.push(check("roles", login.stronger_roles.is_empty(), roles, hint));
        }
        if login.bypasses_row_security && !login.superuser {
            checks.push(check("row_security", false, "this login bypasses row-level security", hint));
        }
        if !login.row_security_gaps.is_empty() {
            let message = format!("these let this login past row-level security: {}", listed(&login.row_security_gaps));
            let hint = "give a view `security_invoker`, force it on a table that the login owns, or revoke the rest";
            checks.push(check("row_security", false, message, hint));
        }
        if login.counts_no_changes && (policy.mode == Mode::ReadWrite || !policy.tools.is_empty()) {
            let message = "`track_counts` is off, so what triggers and cascades change cannot be measured";
            checks.push(check("previews", false, message, "turn it on in the server's configuration"));
        }
        if dialect == Dialect::Mongodb {
            let message = "MongoDB has no read-only lock, so only the role stands under the guard";
            checks.push(check("read_lock", writes_fit, message, hint));
        }
        if login.lacks_read_lock {
            let message =
                "this server lets a read-only session write, so only the role is sure to stand under the guard";
            checks.push(check("read_lock", login.writable.is_empty(), message, hint));
        }
        checks.extend(login.transport.as_ref().map(|transport| tls_check(transport, self.target())));
        if policy.limits.max_cost.is_some() && matches!(dialect, Dialect::Sqlite | Dialect::Mongodb) {
            let message = format!("`max_cost` has no effect, since the {dialect} planner gives no estimate");
            checks.push(check("max_cost", false, message, "rely on `timeout`"));
        }
        checks
    }
}

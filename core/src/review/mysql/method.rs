//! The ways to make a change, and what a statement's own ALGORITHM and LOCK make of them.

use crate::{
    Dialect, Lock, Rule, TableName,
    catalog::{Server, Table},
    review::{
        Severity,
        cursor::Cursor,
        reviewer::{Reviewer, shown},
        session::version,
    },
};

/// Cheapest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Method {
    Instant,
    InPlace,
    /// In place, and it writes every row anew.
    Rebuild,
    /// In place, and writes wait.
    Locked,
    /// A copy, unless the column's present type, which is unknown, allows better.
    LikelyCopy,
    Copy,
}

impl Method {
    fn clause(self, is_mariadb: bool) -> &'static str {
        match self {
            Self::Instant => "ALGORITHM=INSTANT",
            Self::InPlace if is_mariadb => "ALGORITHM=NOCOPY, LOCK=NONE",
            Self::InPlace | Self::Rebuild => "ALGORITHM=INPLACE, LOCK=NONE",
            Self::Locked => "ALGORITHM=INPLACE, LOCK=SHARED",
            Self::LikelyCopy | Self::Copy => "ALGORITHM=COPY, LOCK=SHARED",
        }
    }
}

impl Reviewer<'_, '_, '_> {
    /// `options` holds the statement's own ALGORITHM and LOCK, if it has them.
    pub(super) fn report_method(&mut self, table: &TableName, mut method: Method, options: Cursor<'_>) {
        let is_mariadb = self.is_mariadb();
        let copies_online = is_mariadb && version(&self.session.schema.known.server) >= [11, 2, 0];
        let relation = self.session.schema.get(table);
        if relation.is_new || options.tokens.dialect != Dialect::Mysql {
            return;
        }
        let is_other_engine = !is_innodb(&relation.table);
        let has_fulltext = relation.table.indexes.iter().any(|index| index.is_fulltext);
        if is_other_engine && method > Method::Instant {
            method = Method::Copy;
        } else if has_fulltext && method == Method::Rebuild {
            method = if is_mariadb { Method::Locked } else { Method::Copy };
        }
        let stated = |name| options.option(name).filter(|value| value != "default");
        let (algorithm, lock) = (stated("algorithm"), stated("lock"));
        let most = match (algorithm.as_deref(), lock.as_deref()) {
            (Some("instant"), _) => Method::Instant,
            (Some("nocopy"), Some("none")) => Method::InPlace,
            (_, Some("none")) => Method::Rebuild,
            (Some("inplace" | "nocopy"), _) => Method::Locked,
            _ => Method::Copy,
        };
        let is_online_copy =
            copies_online && lock.as_deref() == Some("none") && algorithm.as_deref().is_none_or(|name| name == "copy");
        match method {
            Method::Copy if is_online_copy => method = Method::Rebuild,
            // The server refuses whatever is worse than what the statement allows.
            Method::LikelyCopy if most < method => method = most.min(Method::Rebuild),
            _ if method > most || method == Method::Rebuild && algorithm.as_deref() == Some("nocopy") => {
                let needed = method.clause(is_mariadb);
                let message = format!("the server refuses this ALGORITHM or LOCK, since the change needs {needed}");
                self.fails(
                    &message,
                    if method < Method::Locked { "state that instead" } else { Rule::CopiesTable.hint() },
                );
                return;
            }
            _ => {}
        }
        method = method.max(match (algorithm.as_deref(), lock.as_deref()) {
            (Some("copy"), _) if is_online_copy => Method::Rebuild,
            (Some("copy"), _) => Method::Copy,
            (_, Some("shared" | "exclusive")) => Method::Locked,
            // MariaDB takes the ALGORITHM for the worst that is allowed, and MySQL for the one to use.
            (Some("inplace"), _) if !is_mariadb => Method::InPlace,
            _ => Method::Instant,
        });
        let (name, clause) = (shown(table), method.clause(is_mariadb));
        let traffic = if lock.as_deref() == Some("exclusive") { "reads and writes" } else { "writes" };
        let (rule, message) = match method {
            Method::Instant => (Rule::OnlineChange, format!("changes `{name}` instantly")),
            Method::InPlace => (Rule::OnlineChange, format!("changes `{name}` in place, while reads and writes go on")),
            Method::Rebuild => {
                (Rule::OnlineChange, format!("rebuilds `{name}` in place, while reads and writes go on"))
            }
            Method::Locked => {
                (Rule::BlocksWrites, format!("changes `{name}` in place, and blocks {traffic} until it is done"))
            }
            Method::LikelyCopy => (
                Rule::CopiesTable,
                format!("copies all of `{name}` and blocks {traffic}, if the column's type or collation changes"),
            ),
            Method::Copy => {
                (Rule::CopiesTable, format!("copies all of `{name}`, and blocks {traffic} until it is done"))
            }
        };
        let is_online = rule == Rule::OnlineChange;
        let pinned = match () {
            () if method >= Method::LikelyCopy || algorithm.is_some() || lock.is_some() => None,
            // These take no further clause.
            () if self.statement.is("optimize") || is_mariadb && self.statement.is("drop index") => None,
            () if options.has("partition") || options.has("tablespace") => None,
            () if self.statement.is("alter") => Some(format!("{}, {clause}", self.statement.text())),
            () => Some(format!("{} {}", self.statement.text(), clause.replace(',', ""))),
        };
        if let Some(remark) =
            self.about(table, if is_online { Severity::Note } else { Severity::Error }, rule, &message)
        {
            let blocks = if is_online { "other schema changes" } else { traffic };
            remark.suggest(pinned.as_slice()).finding.lock = Some(Lock { mode: clause.into(), blocks: blocks.into() });
        }
        self.ask_for_timeout("SET lock_wait_timeout = 2");
    }
}

pub(in crate::review) fn follows_these_rules(server: &Server) -> bool {
    if server.is_mariadb() {
        return version(server) >= [10, 6, 0];
    }
    // Vitess and TiDB borrow MySQL's version, and have rules of their own.
    server.version.starts_with("MySQL ")
        && version(server) >= [8, 0, 29]
        && !["Vitess", "TiDB"].iter().any(|other| server.version.contains(other))
}

fn is_innodb(table: &Table) -> bool {
    table.storage.as_ref().is_none_or(|engine| engine.eq_ignore_ascii_case("innodb"))
}

/// Whether a column can be added or dropped without a rebuild.
pub(super) fn has_instant_columns(table: &Table) -> bool {
    is_innodb(table) && !table.indexes.iter().any(|index| index.is_fulltext)
}

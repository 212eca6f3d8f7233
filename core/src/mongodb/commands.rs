//! Says what each command does.

use bson::{Bson, Document};

use super::{
    Walker, malformed,
    values::{is_truthy, whole},
};
use crate::{Finding, Loss, Rule, finding::Stop};

/// Commands that only report, with no filter or collection to look into.
const REPORTS: &[&str] = &[
    "ping",
    "hello",
    "isMaster",
    "ismaster",
    "buildInfo",
    "buildinfo",
    "dbStats",
    "dbstats",
    "serverStatus",
    "hostInfo",
    "connectionStatus",
    "listCommands",
    "whatsmyuri",
    "replSetGetStatus",
];

/// Commands that their name settles.
const SETTLED: &[(Rule, &[&str])] = &[
    (
        Rule::Accounts,
        &[
            "createUser",
            "updateUser",
            "createRole",
            "updateRole",
            "grantRolesToUser",
            "revokeRolesFromUser",
            "grantRolesToRole",
            "revokeRolesFromRole",
            "grantPrivilegesToRole",
            "revokePrivilegesFromRole",
            "usersInfo",
            "rolesInfo",
            "invalidateUserCache",
        ],
    ),
    (
        Rule::ServerSettings,
        &[
            "setParameter",
            "getParameter",
            "setClusterParameter",
            "getClusterParameter",
            "shutdown",
            "profile",
            "logRotate",
            "getLog",
            "getCmdLineOpts",
            "currentOp",
            "top",
            "lockInfo",
            "connPoolStats",
            "dropConnections",
            "rotateCertificates",
            "setFeatureCompatibilityVersion",
            "setDefaultRWConcern",
            "getDefaultRWConcern",
            "setQuerySettings",
            "removeQuerySettings",
            "setUserWriteBlockMode",
            "setIndexCommitQuorum",
        ],
    ),
    (
        Rule::Maintenance,
        &[
            "compact",
            "autoCompact",
            "reIndex",
            "validate",
            "validateDBMetadata",
            "dbHash",
            "dbCheck",
            "fsync",
            "fsyncUnlock",
            "planCacheClear",
            "planCacheClearFilters",
            "planCacheSetFilter",
            "planCacheListFilters",
            "repairDatabase",
            "analyze",
        ],
    ),
    (Rule::KillsSession, &["killOp", "killCursors", "killSessions", "killAllSessions", "killAllSessionsByPattern"]),
    (
        Rule::Replication,
        &[
            "replSetStepDown",
            "replSetStepUp",
            "replSetFreeze",
            "replSetInitiate",
            "replSetReconfig",
            "replSetGetConfig",
            "replSetMaintenance",
            "replSetResizeOplog",
            "replSetSyncFrom",
            "appendOplogNote",
            "enableSharding",
            "shardCollection",
            "reshardCollection",
            "addShard",
            "removeShard",
            "listShards",
            "moveChunk",
            "moveRange",
            "movePrimary",
            "split",
            "balancerStart",
            "balancerStop",
            "flushRouterConfig",
            "cleanupOrphaned",
        ],
    ),
    (Rule::TransactionControl, &["commitTransaction", "abortTransaction", "prepareTransaction"]),
    (
        Rule::SessionControl,
        &[
            "getMore",
            "startSession",
            "endSessions",
            "refreshSessions",
            "authenticate",
            "logout",
            "saslStart",
            "saslContinue",
        ],
    ),
    (Rule::ServerJavascript, &["mapReduce", "mapreduce", "eval", "$eval", "group"]),
    (Rule::OpaqueCode, &["applyOps"]),
    (Rule::RemoteAccess, &["bulkWrite", "copydb", "clone", "cloneCollection"]),
    (Rule::Sleeps, &["sleep"]),
];

/// Commands that the server takes only in its `admin` database. Those of accounts belong to the connected one.
const ON_ADMIN: &[&str] = &[
    "setParameter",
    "getParameter",
    "shutdown",
    "logRotate",
    "getLog",
    "getCmdLineOpts",
    "currentOp",
    "top",
    "killOp",
    "fsync",
    "fsyncUnlock",
    "listDatabases",
    "renameCollection",
];

const EXPLAINABLE: &[&str] =
    &["find", "aggregate", "count", "distinct", "update", "delete", "findAndModify", "findandmodify"];

/// Besides those of documents, the commands that tell nothing of any tenant's data.
const WITHOUT_DATA: &[&str] = &[
    "listCollections",
    "listIndexes",
    "ping",
    "hello",
    "isMaster",
    "ismaster",
    "buildInfo",
    "buildinfo",
    "connectionStatus",
];

/// Fields that any command can carry, and that hold nothing to look into.
const GENERIC: &[&str] =
    &["comment", "maxTimeMS", "readConcern", "$readPreference", "collation", "apiVersion", "apiStrict"];

impl Walker<'_, '_> {
    pub fn command(&mut self, command: &mut Document, position: usize) -> Result<(), Stop> {
        let name = command
            .keys()
            .next()
            .cloned()
            .ok_or_else(|| malformed("a command is a document such as `{\"find\": \"users\"}`"))?;
        let name = name.as_str();
        let is_explainable = EXPLAINABLE.contains(&name);
        self.report.plan().explainable &= is_explainable;
        for key in command.keys().skip(1) {
            match key.as_str() {
                "$db" => self.fact(Rule::RemoteAccess, key),
                "lsid" | "txnNumber" | "startTransaction" | "autocommit" => self.fact(Rule::TransactionControl, key),
                _ => {}
            }
        }
        if !is_explainable && name != "insert" && !WITHOUT_DATA.contains(&name) {
            self.refuse_across_tenants(name);
        }
        let runs_on_admin = self.report.plan().on_admin;
        let is_local = match name {
            "find" => self.find(command).map(|()| true)?,
            "aggregate" => self.aggregate(command).map(|()| true)?,
            "count" | "distinct" => self.count_or_distinct(name, command).map(|()| true)?,
            "insert" | "update" | "delete" | "findAndModify" | "findandmodify" => {
                self.write(name, command, position).map(|()| true)?
            }
            "explain" => self.explain(command).map(|()| true)?,
            "listCollections" | "listDatabases" => {
                command.get_mut("filter").map_or(Ok(()), |filter| self.filter(filter))?;
                name == "listCollections"
            }
            "listIndexes" | "collStats" | "collstats" | "listSearchIndexes" => {
                self.open(command.get(name)).map(|_| true)?
            }
            "dropDatabase" => {
                self.report.plan().lost.push(Loss::Database(None));
                self.report.grave_fact(Rule::DropsDatabase, "the database", self.span(name), "drop database");
                true
            }
            "dropUser" | "dropAllUsersFromDatabase" | "dropRole" | "dropAllRolesFromDatabase" => {
                self.report.grave_fact(
                    Rule::Accounts,
                    name,
                    self.span(name),
                    if name.contains("User") { "drop user" } else { "drop role" },
                );
                false
            }
            _ if REPORTS.contains(&name) => false,
            _ if self.schema_change(name, command)? => name != "renameCollection",
            _ => {
                let settled = SETTLED.iter().find(|(_, names)| names.contains(&name));
                let shows_secrets = command.get("showCredentials").is_some_and(is_truthy);
                self.fact(settled.map_or(Rule::UnknownStatement, |(rule, _)| *rule), name);
                if shows_secrets {
                    self.report.refuse(
                        Finding::new(Rule::ClosedCatalog, "showCredentials", self.span("showCredentials"))
                            .hinting("leave it out"),
                    );
                }
                false
            }
        };
        if is_local && runs_on_admin {
            let finding = Finding::new(Rule::RemoteAccess, "adminCommand", self.span("adminCommand"));
            self.report.add(finding.hinting("use `db.runCommand`, which runs in the connected database"));
        }
        self.report.plan().on_admin |= ON_ADMIN.contains(&name) || name.starts_with("replSet");
        Ok(())
    }

    /// A field that every command of documents has, or else one that the guard does not know.
    pub fn option(&mut self, key: &str, value: &mut Bson) -> Result<(), Stop> {
        match key {
            "let" => self.declare_all(value)?,
            "sort" => self.sort(value),
            // Walking an index reveals the order of its keys.
            "hint" | "min" | "max" => match value.as_str() {
                Some("_id_") => self.as_stored(|walker| walker.sort(&bson::bson!({ "_id": 1 }))),
                Some(name) => self.reads_index(key, |index| index.name == name),
                None => {
                    self.as_stored(|walker| walker.sort(value));
                    value.as_document().into_iter().for_each(|keys| self.reads_partial_index(key, keys));
                }
            },
            "writeConcern" if value.as_document().and_then(|concern| concern.get("w")).and_then(whole) == Some(0) => {
                self.fact(Rule::LimitHint, key)
            }
            "writeConcern" | "ordered" | "bypassDocumentValidation" | "allowDiskUse" => {}
            "$db" | "lsid" | "txnNumber" | "startTransaction" | "autocommit" => {}
            _ if GENERIC.contains(&key) => {}
            _ => self.unknown_option(key),
        }
        Ok(())
    }

    /// No verbosity makes the server carry out a write.
    fn explain(&mut self, command: &mut Document) -> Result<(), Stop> {
        for (key, value) in command.iter_mut().skip(1).filter(|(key, _)| *key != "verbosity") {
            self.option(key, value)?;
        }
        let inner = command.get_document_mut("explain").map_err(|_| malformed("`explain` takes a command document"))?;
        if let Some(name) = inner.keys().next().filter(|name| !EXPLAINABLE.contains(&name.as_str())) {
            return Err(Finding::new(Rule::UnknownSyntax, &format!("an explain of `{name}`"), self.span(name)).into());
        }
        self.report.planning_only = true;
        self.command(inner, 0)
    }
}

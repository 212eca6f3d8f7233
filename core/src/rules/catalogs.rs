//! The engines' own catalogs that can give data away. `*` in a name stands for any run of characters.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use crate::Dialect;

/// Each entry is a dialect, a schema, and tables in it.
pub(super) type Tables = &'static [(Dialect, &'static str, &'static [&'static str])];

/// Each entry is a dialect, a table with its schema, and columns of it.
pub(super) type Columns = &'static [(Dialect, &'static str, &'static [&'static str])];

/// Catalogs that hold passwords or their hashes.
pub(super) const CREDENTIALS: Tables = &[
    (
        Dialect::Postgres,
        "pg_catalog",
        &[
            "pg_authid",
            "pg_shadow",
            "pg_user_mapping",
            "pg_user_mappings",
            "pg_subscription",
            "pg_hba_file_rules",
            "pg_file_settings",
            "pg_largeobject",
        ],
    ),
    (Dialect::Postgres, "information_schema", &["user_mapping_options", "_pg_user_mappings"]),
    (
        Dialect::Mysql,
        "mysql",
        &["user", "global_priv", "password_history", "servers", "slave_master_info", "general_log", "slow_log"],
    ),
    (Dialect::Mongodb, "*", &["system.users", "system.keys"]),
];

/// Catalogs that show other tables' values, and so are closed as soon as any data is.
pub(super) const SAMPLES: Tables = &[
    (
        Dialect::Postgres,
        "pg_catalog",
        &["pg_stats", "pg_stats_ext", "pg_stats_ext_exprs", "pg_statistic", "pg_statistic_ext_data"],
    ),
    (Dialect::Postgres, "pg_toast", &["*"]),
    (Dialect::Mysql, "information_schema", &["column_statistics", "innodb_ft_index_cache", "innodb_ft_index_table"]),
    (Dialect::Mysql, "information_schema", &["innodb_locks", "optimizer_trace", "query_cache_info"]),
    (Dialect::Mysql, "mysql", &["column_stats"]),
    (Dialect::Mysql, "sys", &["*statement*", "*lock_waits", "*processlist", "*session"]),
    (
        Dialect::Mysql,
        "performance_schema",
        &[
            "data_locks",
            "user_variables_by_thread",
            "error_log",
            "events_statements_*",
            "prepared_statements_instances",
            "replication_applier_*",
        ],
    ),
    (Dialect::Sqlite, "*", &["sqlite_stat3", "sqlite_stat4", "sqlite_dbpage", "sqlite_dbdata", "sqlite_stmt"]),
    (Dialect::Mongodb, "*", &["oplog.rs", "system.profile", "system.preimages", "system.buckets.*"]),
];

pub(super) static POSTGRES_CATALOGS: LazyLock<FxHashSet<&str>> =
    LazyLock::new(|| include_str!("../../data/postgres-catalogs.txt").split_ascii_whitespace().collect());

/// The text of other sessions' statements, which holds their values. It is denied as soon as any data is closed.
pub(super) const STATEMENTS: Columns = &[
    (Dialect::Postgres, "pg_catalog.pg_stat_activity", &["query"]),
    (Dialect::Postgres, "pg_catalog.pg_prepared_statements", &["statement"]),
    (Dialect::Postgres, "pg_catalog.pg_cursors", &["statement"]),
    (Dialect::Postgres, "*.pg_stat_statements", &["query"]),
    (Dialect::Mysql, "information_schema.processlist", &["info", "info_binary"]),
    (Dialect::Mysql, "information_schema.innodb_trx", &["trx_query", "trx_last_foreign_key_error"]),
    (Dialect::Mysql, "performance_schema.processlist", &["info"]),
    (Dialect::Mysql, "performance_schema.threads", &["processlist_info"]),
];

/// Catalogs that count or watch every tenant's rows, and so are closed under tenancy.
pub(super) const COUNTS: Tables = &[
    (Dialect::Postgres, "pg_catalog", &["pg_stat_*", "pg_statio_*", "pg_sequences", "pg_locks"]),
    (
        Dialect::Mysql,
        "information_schema",
        &["innodb_*", "processlist", "partitions", "files", "*_statistics", "*_status"],
    ),
    (Dialect::Mysql, "performance_schema", &["*"]),
    (Dialect::Mysql, "sys", &["*"]),
    (Dialect::Mysql, "mysql", &["*"]),
    (Dialect::Sqlite, "*", &["sqlite_stat1", "sqlite_sequence", "dbstat"]),
];

/// The columns that do so in catalogs that otherwise only describe the schema.
pub(super) const COUNT_COLUMNS: Columns = &[
    (Dialect::Postgres, "pg_catalog.pg_class", &["reltuples", "relpages", "relallvisible", "relallfrozen"]),
    (
        Dialect::Mysql,
        "information_schema.tables",
        &["table_rows", "avg_row_length", "data_length", "index_length", "data_free", "auto_increment", "update_time"],
    ),
    (Dialect::Mysql, "information_schema.statistics", &["cardinality"]),
];

/// PostgreSQL's functions that give what `STATEMENTS` does, and what `COUNTS` does.
pub(super) const STATEMENT_FUNCTIONS: &[&str] =
    &["pg_stat_get_activity", "pg_stat_get_backend_activity", "pg_prepared_statement", "pg_cursor"];
pub(super) const COUNT_FUNCTIONS: &[&str] = &[
    "pg_stat_get_*",
    "pg_*relation_size",
    "pg_table*_size",
    "pg_indexes_size",
    "pg_database_size",
    "pg_sequence_last_value",
    "pg_get_sequence_data",
    "pg_lock_status",
];

//! The engines that the tests run on.

/// An engine, in one version and set-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Engine {
    /// PostgreSQL 18, with pgvector and pg_trgm.
    Postgres,
    /// PostgreSQL 15.
    Postgres15,
    /// PostgreSQL 12.
    Postgres12,
    /// PgBouncer in transaction mode, in front of PostgreSQL 18.
    Pgbouncer,
    /// MySQL 9.
    Mysql,
    /// MySQL 8.0.
    Mysql8,
    /// MariaDB.
    Mariadb,
    /// SQLite, in a temporary file.
    Sqlite,
    /// A standalone mongod.
    Mongodb,
    /// MongoDB as a one-node replica set.
    MongodbReplicaSet,
    /// A standalone mongod that enforces roles.
    MongodbAuth,
}

impl Engine {
    /// Every engine.
    pub const ALL: [Self; 11] = [
        Self::Postgres,
        Self::Postgres15,
        Self::Postgres12,
        Self::Pgbouncer,
        Self::Mysql,
        Self::Mysql8,
        Self::Mariadb,
        Self::Sqlite,
        Self::Mongodb,
        Self::MongodbReplicaSet,
        Self::MongodbAuth,
    ];

    /// The name that `tests/servers` and the environment variables use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Postgres15 => "postgres15",
            Self::Postgres12 => "postgres12",
            Self::Pgbouncer => "pgbouncer",
            Self::Mysql8 => "mysql8",
            Self::Mariadb => "mariadb",
            Self::MongodbReplicaSet => "mongodb_replica_set",
            Self::MongodbAuth => "mongodb_auth",
            Self::Postgres | Self::Mysql | Self::Sqlite | Self::Mongodb => self.dialect(),
        }
    }

    /// The dialect that it speaks: `postgres`, `mysql`, `sqlite` or `mongodb`.
    pub fn dialect(self) -> &'static str {
        match self {
            Self::Postgres | Self::Postgres15 | Self::Postgres12 | Self::Pgbouncer => "postgres",
            Self::Mysql | Self::Mysql8 | Self::Mariadb => "mysql",
            Self::Sqlite => "sqlite",
            Self::Mongodb | Self::MongodbReplicaSet | Self::MongodbAuth => "mongodb",
        }
    }
}

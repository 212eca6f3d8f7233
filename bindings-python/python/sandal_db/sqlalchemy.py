"""SQLAlchemy 2 dialects that run every statement through the guard.

`create_engine(db)` wraps a connection. Once the package is installed, SQLAlchemy's own `create_engine` also takes
`postgresql+sandal://…`, `mysql+sandal://…` and `sqlite+sandal:///…`, with the arguments of `sandal_db.dbapi.connect` as
its `connect_args`. Reflection reads `Connection.schema`, so it shows only what the policy opens.
"""

# SQLAlchemy's own dialects give these methods signatures that differ from each other's.
# mypy: disable-error-code="misc"

from __future__ import annotations

import re
from datetime import timedelta
from typing import Any

import sqlalchemy
from sqlalchemy import exc, pool, types
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.mysql import base as mysql
from sqlalchemy.dialects.postgresql import base as postgresql
from sqlalchemy.dialects.sqlite import base as sqlite
from sqlalchemy.engine import URL, Engine
from sqlalchemy.engine.default import DefaultDialect

from . import dbapi
from ._blocking import Connection
from ._generated import Field, Table

VIEWS = ("view", "materialized_view")
INTERVAL = re.compile(r"(?:(\S+) years? ?)?(?:(\S+) mons? ?)?(?:(\S+) days? ?)?(?:([-+]?)(\d+):(\d+):([\d.]+))?")


def create_engine(
    db: Connection, *, overflow: dbapi.Overflow = "raise", approve: dbapi.Approver | None = None, **options: Any
) -> Engine:
    """An engine over `db`, which stays open and does the pooling. Other keywords go to SQLAlchemy's `create_engine`.

    `overflow` and `approve` are those of `sandal_db.dbapi.connect`.
    """
    if db.dialect == "mongodb":
        raise dbapi.NotSupportedError("SQLAlchemy has no dialect for MongoDB")
    name = "postgresql" if db.dialect == "postgres" else db.dialect
    return sqlalchemy.create_engine(
        f"{name}+sandal://",
        creator=lambda: dbapi.connect(db, overflow=overflow, approve=approve),
        poolclass=pool.NullPool,
        **options,
    )


class Declared(types.UserDefinedType[Any]):
    """A type that is known only by the engine's name for it. Its values pass through unchanged."""

    cache_ok = True

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def get_col_spec(self, **options: Any) -> str:
        return self.spelling


class Converted:
    """Mixed into the types whose values Sandal has already made Python's own."""

    def result_processor(self, dialect: Any, coltype: Any) -> None:
        return None


class PostgresJson(Converted, sqlalchemy.dialects.postgresql.JSON):
    pass


class PostgresJsonb(Converted, sqlalchemy.dialects.postgresql.JSONB):
    pass


class PostgresInterval(sqlalchemy.dialects.postgresql.INTERVAL):
    @classmethod
    def adapt_emulated_to_native(cls, interval: Any, **kw: Any) -> PostgresInterval:  # type: ignore[override]
        return cls(precision=interval.second_precision)

    def result_processor(self, dialect: Any, coltype: Any) -> Any:
        return as_timedelta


def as_timedelta(text: str | None) -> timedelta | None:
    """Reads `1 year 2 mons -3 days +04:05:06.7`. As in psycopg, a year has 365 days and a month has 30."""
    if text is None:
        return None
    parts = INTERVAL.fullmatch(text)
    if not parts:
        raise dbapi.DataError(f"`{text}` is no finite interval in the IntervalStyle `postgres`; cast it to text")
    years, months, days, sign, hours, minutes, seconds = parts.groups("0")
    clock = timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))
    return timedelta(365 * int(years) + 30 * int(months) + int(days)) + (-clock if sign == "-" else clock)


class MysqlJson(Converted, sqlalchemy.dialects.mysql.JSON):
    pass


class MysqlTime(Converted, sqlalchemy.dialects.mysql.TIME):
    pass


class MysqlBit(Converted, sqlalchemy.dialects.mysql.BIT):
    pass


class Guarded(DefaultDialect):
    """What the three dialects share. Each takes its SQL compiler from SQLAlchemy's dialect for the same engine."""

    driver = "sandal"
    # A write waits for the commit, so nothing is known of its rows before then.
    supports_sane_rowcount = False
    supports_sane_multi_rowcount = False
    postfetch_lastrowid = False
    native_paramstyle = "qmark"
    version_query = "SELECT version()"
    schema_query = "SELECT database()"

    def __init__(self, dbapi: Any = None, **options: Any) -> None:
        super().__init__(**{**options, "paramstyle": self.native_paramstyle})
        self.dbapi = dbapi

    @classmethod
    def import_dbapi(cls) -> Any:
        return dbapi

    def create_connect_args(self, url: URL) -> Any:
        policy = url.query.get("policy")
        url = url.difference_update_query(["policy"]).set(drivername=self.name)
        source = url.database if self.name == "sqlite" and not url.query else url.render_as_string(hide_password=False)
        return [source], {"policy": policy} if policy else {}

    def initialize(self, connection: Any) -> None:
        version = connection.exec_driver_sql(self.version_query).scalar()
        number = re.search(r"\d+(\.\d+)*", version)
        self.server_version_info = tuple(map(int, number[0].split("."))) if number else ()
        self.default_schema_name = connection.exec_driver_sql(self.schema_query).scalar()
        self.default_isolation_level = "READ COMMITTED"

    def do_execute(self, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        """With an empty list, a cursor reads `%%` as one sign, as the usual drivers do for raw text, but SQLite's."""
        is_as_meant = self.name == "sqlite" or getattr(context, "compiled", None) is not None
        cursor.execute(statement, None if is_as_meant and not parameters else parameters)

    def get_isolation_level_values(self, dbapi_conn: Any) -> Any:
        return ["AUTOCOMMIT", "READ COMMITTED"]

    def get_isolation_level(self, dbapi_connection: Any) -> Any:
        return "AUTOCOMMIT" if dbapi_connection.autocommit else "READ COMMITTED"

    def set_isolation_level(self, dbapi_connection: Any, level: str) -> None:
        dbapi_connection.autocommit = level == "AUTOCOMMIT"

    def is_disconnect(self, e: Any, connection: Any, cursor: Any) -> bool:
        # Sandal's own pool replaces a lost connection.
        return False

    def _extract_error_code(self, exception: Any) -> None:
        return None

    def _tables(self, connection: Any, schema: str | None, options: Any) -> dict[str, Table]:
        """An inspector passes its own cache, so that it lists the schema once."""
        cache = options.get("info_cache")
        cache = {} if cache is None else cache
        if ("sandal", schema) not in cache:
            tables = connection.connection.dbapi_connection.db.schema().tables
            wanted = (t for t in tables if t.schema == schema or (not is_qualified(t) and schema in self._defaults()))
            cache["sandal", schema] = {table.name: table for table in wanted}
        found: dict[str, Table] = cache["sandal", schema]
        return found

    def _defaults(self) -> tuple[str | None, ...]:
        return None, self.default_schema_name

    def _table(self, connection: Any, name: str, schema: str | None, options: Any) -> Table:
        if table := self._tables(connection, schema, options).get(name):
            return table
        raise exc.NoSuchTableError(name)

    def _names(self, connection: Any, schema: str | None, options: Any, kind: str | None) -> list[str]:
        tables = self._tables(connection, schema, options).values()
        return [table.name for table in tables if (table.kind if table.kind in VIEWS else None) == kind]

    def get_schema_names(self, connection: Any, **kw: Any) -> list[str]:
        tables = connection.connection.dbapi_connection.db.schema().tables
        return sorted({table.schema or self.default_schema_name or "" for table in tables})

    def get_table_names(self, connection: Any, schema: str | None = None, **kw: Any) -> list[str]:
        return self._names(connection, schema, kw, None)

    def get_view_names(self, connection: Any, schema: str | None = None, **kw: Any) -> list[str]:
        return self._names(connection, schema, kw, "view")

    def get_materialized_view_names(self, connection: Any, schema: str | None = None, **kw: Any) -> list[str]:
        return self._names(connection, schema, kw, "materialized_view")

    def get_temp_table_names(self, connection: Any, schema: str | None = None, **kw: Any) -> list[str]:
        return []

    get_temp_view_names = get_temp_table_names

    def has_table(self, connection: Any, table_name: str, schema: str | None = None, **kw: Any) -> bool:
        return table_name in self._tables(connection, schema, kw)

    def get_columns(self, connection: Any, table_name: str, schema: str | None = None, **kw: Any) -> Any:
        return [
            {
                "name": column.name,
                "type": self._type_of(column),
                "nullable": column.nullable,
                "default": column.default,
                "comment": column.comment,
            }
            for column in self._table(connection, table_name, schema, kw).columns
        ]

    def get_pk_constraint(self, connection: Any, table_name: str, schema: str | None = None, **kw: Any) -> Any:
        return {"name": None, "constrained_columns": self._table(connection, table_name, schema, kw).primary_key}

    def get_foreign_keys(self, connection: Any, table_name: str, schema: str | None = None, **kw: Any) -> Any:
        keys = self._table(connection, table_name, schema, kw).foreign_keys
        tables = connection.connection.dbapi_connection.db.schema().tables if keys else []
        parents = {table.reference: table for table in tables}
        return [
            {
                "name": None,
                "constrained_columns": key.columns,
                "referred_schema": parent.schema if is_qualified(parent) else schema,
                "referred_table": parent.name,
                "referred_columns": key.references,
                "options": {} if key.on_delete == "no action" else {"ondelete": key.on_delete.upper()},
            }
            for key in keys
            if (parent := parents.get(key.table))
        ]

    def get_indexes(self, connection: Any, table_name: str, schema: str | None = None, **kw: Any) -> Any:
        table = self._table(connection, table_name, schema, kw)
        names = {column.name for column in table.columns}
        return [
            {"name": index.name, "column_names": index.columns, "unique": index.unique and not index.predicate}
            for index in table.indexes
            if names.issuperset(index.columns)
        ]

    def get_unique_constraints(self, connection: Any, table_name: str, schema: str | None = None, **kw: Any) -> Any:
        # Each is among the indexes.
        return []

    def get_check_constraints(self, connection: Any, table_name: str, schema: str | None = None, **kw: Any) -> Any:
        return [{"name": None, "sqltext": check} for check in self._table(connection, table_name, schema, kw).checks]

    def get_table_comment(self, connection: Any, table_name: str, schema: str | None = None, **kw: Any) -> Any:
        return {"text": self._table(connection, table_name, schema, kw).comment}

    def get_table_options(self, connection: Any, table_name: str, schema: str | None = None, **kw: Any) -> Any:
        return {}

    # These ask the methods above for each table. PostgreSQL's own would read the system catalogs.
    get_multi_columns = DefaultDialect.get_multi_columns
    get_multi_pk_constraint = DefaultDialect.get_multi_pk_constraint
    get_multi_foreign_keys = DefaultDialect.get_multi_foreign_keys
    get_multi_indexes = DefaultDialect.get_multi_indexes
    get_multi_unique_constraints = DefaultDialect.get_multi_unique_constraints
    get_multi_check_constraints = DefaultDialect.get_multi_check_constraints
    get_multi_table_comment = DefaultDialect.get_multi_table_comment
    get_multi_table_options = DefaultDialect.get_multi_table_options

    def _type_of(self, column: Field) -> Any:
        if column.mask:
            return types.Text()
        spelt = re.fullmatch(r"([a-z0-9 ]+?) ?(?:\((\d+)(?:, ?(\d+))?\))?( with(?:out)? time zone)?", column.type)
        if not spelt:
            return Declared(column.type)
        name, sizes, zone = spelt[1], [int(size) for size in spelt.group(2, 3) if size], spelt[4]
        known = getattr(self, "ischema_names", {})
        kind = known.get(name + (zone or "")) or known.get(name) or known.get(name.upper())
        if kind is None or issubclass(kind, (types.Enum, types.NullType)):
            return Declared(column.type)
        if zone:
            return kind(timezone=zone == " with time zone")
        takes_sizes = issubclass(kind, (types.VARCHAR, types.CHAR, types.NUMERIC, types.DECIMAL))
        return kind(*sizes) if takes_sizes else kind()


def is_qualified(table: Table) -> bool:
    return table.reference not in (table.name, *(mark + table.name.replace(mark, 2 * mark) + mark for mark in '"`'))


class PostgresDialect(Guarded, postgresql.PGDialect):
    supports_statement_cache = True
    supports_native_decimal = True
    native_paramstyle = "numeric_dollar"
    schema_query = "SELECT current_schema()"
    _backslash_escapes = False
    colspecs = {  # noqa: RUF012 - SQLAlchemy declares it
        **postgresql.PGDialect.colspecs,
        types.Interval: PostgresInterval,
        sqlalchemy.dialects.postgresql.INTERVAL: PostgresInterval,
        types.JSON: PostgresJson,
        sqlalchemy.dialects.postgresql.JSON: PostgresJson,
        sqlalchemy.dialects.postgresql.JSONB: PostgresJsonb,
    }


class MysqlDialect(Guarded, mysql.MySQLDialect):
    supports_statement_cache = True
    supports_native_decimal = True
    colspecs = {  # noqa: RUF012
        **mysql.MySQLDialect.colspecs,
        types.JSON: MysqlJson,
        types.Time: MysqlTime,
        sqlalchemy.dialects.mysql.BIT: MysqlBit,
    }


class SqliteDialect(Guarded, sqlite.SQLiteDialect):
    supports_statement_cache = True
    version_query = "SELECT sqlite_version()"
    schema_query = "SELECT 'main'"


# The package's entry points do the same, where it has been installed.
registry.register("postgresql.sandal", __name__, "PostgresDialect")
registry.register("mysql.sandal", __name__, "MysqlDialect")
registry.register("sqlite.sandal", __name__, "SqliteDialect")

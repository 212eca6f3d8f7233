"""The DB-API connection and the SQLAlchemy dialects, under pandas and LangChain."""

import pandas
import psycopg
import pytest
import sandal_db.sqlalchemy
import sqlalchemy
from langchain_community.utilities import SQLDatabase
from sandal_db import Approval, connect, dbapi

CLOSED = {"deny_tables": ["products"], "deny_columns": ["users.external_id"]}
CHANGED = "SELECT count(*) FROM users WHERE status = 'x'"


@pytest.fixture(params=["postgres", "mysql", "sqlite"])
def dialect(request):
    return request.param


def ana(preview):
    return Approval(by="ana")


def test_a_cursor_follows_pep_249(dialect, shared):
    with dbapi.connect(shared(dialect)) as connection, connection.cursor() as cursor:
        with pytest.raises(dbapi.InterfaceError):
            cursor.fetchone()
        cursor.execute("SELECT id, email FROM users WHERE email LIKE 'user%%' AND id <= %s ORDER BY id", (4,))
        assert [column[:2] for column in cursor.description] == [("id", dbapi.NUMBER), ("email", dbapi.STRING)]
        assert (cursor.rowcount, cursor.fetchone()) == (4, (1, "user1@example.test"))
        assert [len(cursor.fetchmany(2)), len(list(cursor)), cursor.fetchone(), cursor.fetchall()] == [2, 1, None, []]
        assert cursor.execute("SELECT id FROM users WHERE id = %(id)s", {"id": 7}).fetchall() == [(7,)]
        for query, code in [("DELETE FROM users WHERE id = 1", "blocked"), ("SELECT nothing FROM users", "database")]:
            with pytest.raises(dbapi.ProgrammingError) as caught:
                cursor.execute(query)
            assert (caught.value.code, cursor.description) == (code, None)
    with pytest.raises(dbapi.InterfaceError):
        connection.cursor()


@pytest.mark.filterwarnings("ignore:pandas only supports")
def test_pandas_never_sums_a_part_for_the_whole(dialect, shared):
    query = "SELECT id FROM users"
    with connect(shared(dialect)) as db:
        for wrap in (dbapi.connect, sandal_db.sqlalchemy.create_engine):
            with pytest.raises(Exception, match="cut at the row limit"):
                pandas.read_sql(query, wrap(db))
            assert pandas.read_sql(f"{query} ORDER BY id LIMIT 300", wrap(db))["id"].sum() == 300 * 301 // 2
            assert len(pandas.read_sql(query, wrap(db, overflow="truncate"))) == 100
            chunks = pandas.read_sql(query, wrap(db, overflow="stream"), chunksize=900)
            assert sum(chunk["id"].sum() for chunk in chunks) == 2000 * 2001 // 2


def test_a_servers_warning_is_a_python_warning(shared):
    with dbapi.connect(shared("mysql")) as connection, pytest.warns(dbapi.Warning, match="1260"):
        connection.cursor().execute("SELECT GROUP_CONCAT(email) FROM users")


def test_writes_wait_for_the_commit_and_share_its_approval(dialect, fresh):
    seen = []
    with connect(fresh(dialect), mode="read-write") as db:
        connection = dbapi.connect(db, approve=lambda preview: seen.append(preview.affected) or ana(preview))
        cursor, update = connection.cursor(), "UPDATE users SET status = 'x' WHERE id = %s"
        cursor.execute(update, [9])
        with pytest.raises(dbapi.NotSupportedError, match="commit"):
            cursor.execute(CHANGED)
        connection.rollback()
        reused = [1]
        cursor.execute(update, reused)
        reused[0] = 2
        cursor.executemany(update, [reused, [3]])
        assert db.query(CHANGED).rows == [(0,)]
        connection.commit()
        assert (seen, db.query(CHANGED).rows) == ([3], [(3,)])

        cursor.execute(update, [4]).execute("UPDATE users SET id = 1 WHERE id = 2000")
        with pytest.raises(dbapi.DatabaseError):
            connection.commit()
        for approve, code in [(None, "needs_approval"), (lambda preview: None, "declined")]:
            with pytest.raises(dbapi.OperationalError) as caught, dbapi.connect(db, approve=approve) as unapproved:
                unapproved.cursor().execute(update, [5])
            assert caught.value.code == code
        assert db.query(CHANGED).rows == [(3,)]
        assert dbapi.connect(db, approve=ana, autocommit=True).cursor().execute(update, [6]).rowcount == 1


def test_sqlalchemy_reflects_and_reads_what_the_policy_opens(dialect, shared):
    with connect(shared(dialect), access=CLOSED) as db, sandal_db.sqlalchemy.create_engine(db).connect() as connection:
        metadata = sqlalchemy.MetaData()
        metadata.reflect(connection)
        users, orders = metadata.tables["users"], metadata.tables["orders"]
        assert "products" not in metadata.tables and "external_id" not in users.c
        assert list(users.primary_key) == [users.c.id]
        assert orders.c.user_id.references(users.c.id) or dialect != "postgres"
        query = (
            sqlalchemy.select(users, orders.c.status.label("state"))
            .join(orders, orders.c.user_id == users.c.id)
            .where(users.c.email.like("user%@%"))
        )
        rows = connection.execute(query.where(orders.c.id.in_([1, 2])).order_by(orders.c.id).limit(5)).all()
        expected = db.query("SELECT status FROM orders WHERE id <= 2 ORDER BY id").rows
        assert [(row.state,) for row in rows] == expected
        assert len(pandas.read_sql(sqlalchemy.select(orders).limit(3), connection)) == 3
        with pytest.raises(sqlalchemy.exc.ProgrammingError, match="blocked"):
            connection.execute(sqlalchemy.text("SELECT external_id FROM users WHERE id = :id"), {"id": 1})


def test_a_sqlalchemy_url_names_the_dialect(dialect, fresh, tmp_path):
    (tmp_path / "policy.toml").write_text('mode = "read-write"')
    url = fresh(dialect)
    url = f"sqlite:///{url.removeprefix('sqlite:')}" if dialect == "sqlite" else url.replace("postgres:", "postgresql:")
    url = sqlalchemy.make_url(url.replace(":", "+sandal:", 1)).update_query_dict({"policy": f"{tmp_path}/policy.toml"})
    engine = sqlalchemy.create_engine(url, connect_args={"approve": ana})
    update = sqlalchemy.text("UPDATE users SET status = 'x' WHERE id = :id")
    with engine.connect() as forgotten:
        forgotten.execute(update, {"id": 1})
    with engine.begin() as connection:
        connection.execute(update, [{"id": 2}, {"id": 3}])
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        assert connection.execute(update, {"id": 4}).rowcount == 1
        assert connection.scalar(sqlalchemy.text(CHANGED)) == 3
    engine.dispose()


def test_langchain_works_as_it_is(dialect, shared):
    with connect(shared(dialect), access=CLOSED) as db:
        database = SQLDatabase(sandal_db.sqlalchemy.create_engine(db), view_support=True)
        assert "users" in database.get_usable_table_names() and "products" not in database.get_usable_table_names()
        described = database.get_table_info()
        assert "CREATE TABLE users" in described and "user1@example.test" in described
        assert "external_id" not in described
        assert database.run("SELECT id FROM users WHERE email LIKE 'user7@%'") == "[(7,)]"
        assert "blocked" in database.run_no_throw("DROP TABLE users")
        assert "add a LIMIT" in database.run_no_throw("SELECT id FROM users")


def test_a_column_that_is_left_out_is_a_python_warning(shared):
    with (
        dbapi.connect(shared("sqlite"), access=CLOSED) as connection,
        pytest.warns(dbapi.Warning, match="columns-left-out"),
    ):
        connection.cursor().execute("SELECT * FROM users WHERE id = 1")


def test_percent_signs_mean_what_they_do_to_the_usual_driver(dialect, shared):
    with connect(shared(dialect)) as db, sandal_db.sqlalchemy.create_engine(db).connect() as connection:
        assert connection.exec_driver_sql("SELECT '%%Y'").scalar() == ("%%Y" if dialect == "sqlite" else "%Y")
        query = sqlalchemy.text("SELECT '%%s%' FROM users WHERE id % 7 = :n LIMIT 1")
        assert connection.scalar(query, {"n": 1}) == connection.scalar(sqlalchemy.text("SELECT '%%s%'")) == "%%s%"
        cursor = dbapi.connect(db).cursor()
        assert [cursor.execute("SELECT '%%'", params).fetchone() for params in (None, ())] == [("%%",), ("%",)]


@pytest.mark.parametrize("text", ["0", "1 year 2 mons -3 days 04:05:06.000007", "-1 day", "-100:00:00.5", "1 mon"])
def test_an_interval_column_gives_what_psycopg_gives(shared, text):
    query = sqlalchemy.select(sqlalchemy.cast(sqlalchemy.literal_column(f"'{text}'"), sqlalchemy.Interval))
    with psycopg.connect(shared("postgres")) as plain:
        (expected,) = plain.execute("SELECT %s::interval", [text]).fetchone()
    with connect(shared("postgres")) as db, sandal_db.sqlalchemy.create_engine(db).connect() as connection:
        assert connection.scalar(query) == expected

import json
import math
import re
import subprocess
import sys
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import bson
import psycopg
import pytest
from sandal_db import Approval, BlockedError, Guard, UsageError, connect
from support import sql

MOMENT = datetime(2024, 1, 31, 13, 45, 0, 250000, timezone(timedelta(hours=5, minutes=30)))
TOKEN = UUID("00000000-0000-4000-8000-000000000007")


def assert_same(got, expected):
    assert (got, type(got)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("int8", -(2**63)),
        ("int4", None),
        ("bool", True),
        ("float8", 0.1),
        ("float8", -math.inf),
        ("numeric", Decimal("12345678901234567890.000000000000000000001")),
        ("text", "😀 'é'\n"),
        ("bytea", b"\0\xff"),
        ("uuid", TOKEN),
        ("date", date(2024, 1, 31)),
        ("time", time(13, 45, 0, 500000)),
        ("timestamp", datetime(2024, 1, 31, 13, 45, 0, 123450)),
        ("timestamptz", MOMENT),
        ("jsonb", {"big": 10**30, "list": [1.5, None, "é"]}),
        ("int4[]", [[1, None], [3, 4]]),
        ("uuid[]", [TOKEN]),
    ],
)
def test_postgres_round_trip(shared, kind, value):
    with connect(shared("postgres")) as db:
        assert_same(db.query(f"SELECT $1::{kind}", [value]).rows[0][0], value)


def test_postgres_values_without_a_twin(shared):
    with connect(shared("postgres")) as db:
        query = "SELECT 'infinity'::date, extract(epoch FROM $1::interval), $2::numeric"
        row = db.query(query, [-timedelta(days=2, microseconds=5), 10**30]).rows[0]
        assert row == ("infinity", Decimal("-172800.000005"), 10**30)


def test_mysql_and_sqlite(shared):
    with connect(shared("mysql")) as db:
        query = "SELECT CAST(? AS UNSIGNED), CAST(? AS DECIMAL(5,2)), CAST(? AS DATETIME(2)), CAST(? AS BINARY)"
        values = (2**64 - 1, Decimal("1.50"), MOMENT.replace(tzinfo=None), b"\0\xff")
        for got, value in zip(db.query(query, values).rows[0], values, strict=True):
            assert_same(got, value)
    with connect(shared("sqlite")) as db:
        for value in (2**63 - 1, 0.1, "é", b"\0\xff", None):
            assert_same(db.query("SELECT ?", [value]).rows[0][0], value)
        assert db.query("SELECT count(*) FROM users WHERE created_at = ?", [datetime(2023, 1, 1, 4)]).rows == [(1,)]


@pytest.mark.parametrize("dialect", ["postgres", "mysql"])
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("time(6)", [time(0), time(1, 2), time(10, 11, 12), time(13, 2, 0, 500000)]),
        ("date", [date(99, 1, 2), date(2020, 2, 29), date(9999, 12, 31)]),
        ("decimal(40, 20)", [Decimal("-1e-20"), Decimal("0.1"), Decimal("0.10000000000000000001"), Decimal("1e15")]),
    ],
)
def test_a_parameter_is_stored_and_compared_as_it_was_given(fresh, dialect, kind, values):
    with connect(fresh(dialect), mode="read-write", placeholders="pyformat") as db:
        writes = [(f"CREATE TABLE kept (v {kind} PRIMARY KEY)", [])]
        for query, params in writes + [("INSERT INTO kept VALUES (%s)", [value]) for value in values]:
            preview = db.preview(query, params)
            db.execute(preview, Approval(by="test", phrase=preview.verdict.phrase))
        for last, value in enumerate(values):
            assert db.query("SELECT %s", [value]).rows == [(value,)]
            found = db.query("SELECT v FROM kept WHERE v <= %s ORDER BY v", [value])
            assert [kept for (kept,) in found.rows] == values[: last + 1]


def test_mongodb_round_trip(fresh):
    document = {
        "_id": bson.ObjectId(),
        "long": 2**62 + 1,
        "whole": 2.0,
        "price": Decimal("1.10"),
        "at": MOMENT,
        "token": TOKEN,
        "raw": b"\0\xff",
        "tagged": bson.Binary(b"x", 128),
        "pattern": bson.Regex("^a", "i"),
        "stamp": bson.Timestamp(1, 2),
        "nested": {"list": [1, None, "😀"]},
    }
    with connect(fresh("mongodb"), mode="read-write") as db:
        db.execute(db.preview({"insert": "things", "documents": [document]}), Approval(by="ana"))
        for key, value in document.items():
            if key != "pattern":
                (found,) = db.query({"find": "things", "filter": {key: {"$param": 0}}}, [value]).rows
                assert_same(found[key], value)
        assert db.query({"find": "things", "filter": {"price": bson.Decimal128("1.1")}}).rows == [document]
        assert len(db.query({"find": "users", "filter": {"email": re.compile("^USER1@", re.I)}}).rows) == 1
        assert db.query('db.users.find({email: {"$param": 0}})', [{"$ne": None}]).rows == []
        with pytest.raises(BlockedError):
            db.query({"find": "users", "filter": {"$where": bson.Code("true")}})


def test_a_guard_takes_documents():
    guard = Guard("mongodb")
    verdict = guard.check({"find": "users", "filter": {"n": {"$param": 0}}}, [bson.Int64(7)])
    assert json.loads(verdict.query)["filter"]["n"] in ({"$numberLong": "7"}, {"$eq": {"$numberLong": "7"}})
    assert [finding.span for finding in guard.check({"find": "users", "filter": {"$where": "1"}}).findings] == [None]
    for unfit in [{1: 2}, {"n": 2**64}, {"n": {1}}]:
        with pytest.raises(UsageError):
            guard.check({"find": "users", "filter": unfit})


def test_mongodb_without_pymongo(shared):
    program = """
import sys
sys.modules["bson"] = None
from sandal_db import connect
with connect(sys.argv[1]) as db:
    key = db.query("db.users.find({n: 42})").rows[0]["_id"]
    print(key, db.query({"find": "users", "filter": {"_id": key}}).rows[0]["n"])
"""
    output = subprocess.check_output([sys.executable, "-c", program, shared("mongodb")], text=True)
    assert output == "{'$oid': '64a000000000000000000042'} 42\n"


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1999 / %s", 100.0),
        ("1999 / %s", Decimal(100)),
        ("DATE '2020-01-01' < %s", datetime(2020, 1, 1, 12)),
        ("TIMESTAMP '2024-01-31 10:00' < %s", MOMENT),
        ("%s + 1", date(2024, 1, 31)),
        ("DATE '2020-01-01' + %s", timedelta(hours=30)),
        ("DATE '2020-01-01' + %s", time(13, 45)),
        ("%s", TOKEN),
    ],
)
def test_a_parameter_keeps_its_type_as_in_psycopg(shared, expression, value):
    with connect(shared("postgres"), placeholders="pyformat") as db, psycopg.connect(shared("postgres")) as plain:
        query = f"SELECT {expression}"
        assert_same(db.query(query, [value]).rows[0][0], plain.execute(query, [value]).fetchone()[0])


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "sqlite"])
def test_a_connection_takes_a_drivers_placeholders(shared, dialect):
    with connect(shared(dialect), placeholders="pyformat") as db:
        assert db.query("SELECT '5%%', id %% %s FROM users WHERE id = %s", [4, 7]).rows == [("5%", 3)]
        assert db.query(sql(dialect, "SELECT '%s' FROM users WHERE id = ?"), [7]).rows == [("%s",)]
        assert db.query("SELECT '%s'").rows == [("%s",)]
        for query in ["id IN (%(b)s, %(a)s, %(b)s + 1)", "id IN (:b, :a, :b + 1)"]:
            found = db.query(f"SELECT id FROM users WHERE {query} ORDER BY id", {"a": 1, "b": 5, "unused": 0})
            assert found.rows == [(1,), (5,), (6,)]
        query = "SELECT '😀%%', %(a_long_name)s, load_file_or_sleep(1)"
        with pytest.raises(BlockedError) as caught:
            db.query(query, {"a_long_name": 1})
        assert query[slice(*caught.value.verdict.findings[0].span)].startswith("load_file_or_sleep")
        for query, params, cause in [
            ("SELECT id FROM users WHERE name LIKE '%smith' AND id = %s", [1], "%%"),
            ("SELECT %s, %s", [1], "takes 2 parameters"),
            ("SELECT :a, :b", {"a": 1}, "`b`"),
            ("SELECT %s", {"a": 1}, "by name"),
        ]:
            with pytest.raises(UsageError, match=cause):
                db.query(query, params)


def test_a_servers_warning_reaches_the_caller(shared):
    with connect(shared("mysql")) as db:
        result = db.query("SELECT GROUP_CONCAT(email) FROM users")
        assert [(warning.level, warning.code) for warning in result.warnings] == [("warning", "1260")]
        assert "cut" in result.warnings[0].message and "warnings" in repr(result)
        assert db.query("SELECT 1").warnings == []

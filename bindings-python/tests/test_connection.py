import asyncio
import copy
import json

import pytest
import sandal_db
from sandal_db import Approval, connect, connect_async
from support import eventually, sql


def statements(dialect):
    """A read of all users, a read of those up to a number, and an update of the same."""
    if dialect == "mongodb":
        up_to = '{n: {$lte: {"$param": 0}}}'
        return "db.users.find()", f"db.users.find({up_to})", f"db.users.updateMany({up_to}, {{$set: {{status: 'x'}}}})"
    some, update = "SELECT id, status FROM users WHERE id <= ?", "UPDATE users SET status = 'x' WHERE id <= ?"
    return "SELECT id FROM users", sql(dialect, some), sql(dialect, update)


def test_reads_are_bounded(dialect, shared):
    everyone, some, update = statements(dialect)
    with connect(shared(dialect)) as db:
        result = db.query(everyone)
        assert (len(result.rows), result.truncated, result.verdict.row_limit) == (100, True, 100)
        assert "cut" in result.notice
        assert "100 rows" in repr(result)
        result = db.query(some, [3])
        assert (len(list(result)), result.truncated, result.verdict.tables) == (3, False, ["users"])
        assert all(row["status"] for row in result.dicts())
        assert db.check(everyone).decision == "allow"
        assert db.explain(some, [3]).plan
        with pytest.raises(sandal_db.BlockedError) as caught:
            db.query(update, [3])
        assert (caught.value.verdict.tier, str(caught.value)) == ("mutation", str(caught.value.verdict))
    with pytest.raises(sandal_db.ConnectionFailedError, match="closed"):
        db.query(everyone)


def test_the_schema_follows_the_policy(dialect, shared):
    with connect(shared(dialect), access={"deny_tables": ["products"]}) as db:
        tables = {table.name: table for table in db.schema().tables}
        assert "products" not in tables
        assert "email" in [column.name for column in tables["users"].columns]
        found = db.schema("coupon", refresh=True)
        assert found.tables[0].name == "orders"
        assert "coupon" in str(found)


def test_a_write_needs_approval_and_runs_once(dialect, fresh):
    _, some, update = statements(dialect)
    url = fresh(dialect)
    with connect(url, mode="read-write") as db, connect(url, mode="read-write") as other:
        preview = db.preview(update, [3])
        assert (preview.affected, preview.needs_approval, len(preview.sample.rows)) == (3, True, 3)
        assert "Rows: 3" in str(preview)
        with pytest.raises(sandal_db.ApprovalError, match="needs approval"):
            db.execute(preview)
        with pytest.raises(sandal_db.ExceededError) as caught:
            db.execute(db.preview(update, [3]), Approval(by="ana", max_affected=2))
        assert (caught.value.approved, caught.value.actual) == (2, 3)
        assert "x" not in [row["status"] for row in db.query(some, [3]).dicts()]
        with pytest.raises(sandal_db.ApprovalError, match="altered"):
            other.load_preview(json.dumps({**json.loads(preview.to_json()), "affected": 4}))

        outcome = other.execute(other.load_preview(preview.to_json()), Approval(by="ana"))
        assert (outcome.status, outcome.affected) == ("applied", 3)
        assert [row["status"] for row in db.query(some, [3]).dicts()] == ["x"] * 3
        with pytest.raises(sandal_db.ApprovalError, match="already"):
            db.execute(preview, Approval(by="ana"))


def test_asyncio_has_every_call(dialect, fresh):
    _, some, update = statements(dialect)

    async def main(url):
        async with connect_async(url, mode="read-write") as db:
            results = await asyncio.gather(*(db.query(some, [n]) for n in range(20)))
            assert [len(result.rows) for result in results] == list(range(20))
            assert (await db.explain(some, [1])).plan
            assert (await db.schema("users")).tables
            assert (await db.check(update)).decision == "confirm"
            await db.decline(await db.preview(update, [9]))
            preview = await db.load_preview((await db.preview(update, [2])).to_json())
            assert (await db.execute(preview, Approval(by="ana"))).affected == 2
        db = await connect_async(url)
        with pytest.raises(sandal_db.BlockedError):
            await db.preview(update, [2])
        await db.close()

    asyncio.run(main(fresh(dialect)))


def test_cascades_and_the_phrase(fresh):
    with connect(fresh("postgres"), mode="read-write") as db:
        preview = db.preview("DELETE FROM orders WHERE id = 1 RETURNING id")
        outcome = db.execute(preview, Approval(by="ana"))
        assert preview.cascades == outcome.cascades == [("order_items", 2)]
        assert outcome.rows == [(1,)]
        preview = db.preview("DELETE FROM order_items")
        with pytest.raises(sandal_db.ApprovalError, match="DELETE ALL"):
            db.execute(preview, Approval(by="ana"))
        assert db.execute(preview, Approval(by="ana", phrase=preview.phrase)).affected == preview.affected


def test_errors_are_typed(shared, locked, tmp_path):
    with connect(shared("postgres"), limits={"lock_timeout": "10ms"}) as db:
        with pytest.raises(sandal_db.DatabaseError) as caught:
            db.query("SELECT nothing FROM users")
        assert caught.value.sqlstate == "42703"
        with pytest.raises(sandal_db.QueryTimeoutError):
            db.query("SELECT * FROM products")
        query = "SELECT '😀', pg_sleep(1)"
        with pytest.raises(sandal_db.BlockedError) as caught:
            db.query(query)
        assert query[slice(*caught.value.verdict.findings[0].span)].startswith("pg_sleep")
        for misuse in [
            lambda: db.query("SELECT $1", "7"),
            lambda: db.query("SELECT $1", {"id": 7}),
            lambda: db.query("SELECT $1", [object()]),
            lambda: db.query("SELECT $1, $2", [1]),
            lambda: db.query({"find": "users"}),
            lambda: db.query("SELECT 1 AS a, 2 AS a").dicts(),
            lambda: db.execute("DELETE FROM users"),
            lambda: db.with_context(requestor="ana"),
        ]:
            with pytest.raises(sandal_db.UsageError):
                misuse()
    for options in [{"pool_size": 0}, {"connect_timeout": -1}, {"audit": tmp_path / "no" / "log"}, {"poolsize": 1}]:
        with pytest.raises(sandal_db.ConfigError):
            connect(shared("sqlite"), **options)


def test_the_password_stays_out_of_sight(shared):
    url = shared("postgres")
    password = url.split(":")[2].split("@")[0]
    with connect(url) as db:
        assert password not in repr(db) + repr(vars(db))
    with pytest.raises(sandal_db.ConnectionFailedError) as caught:
        connect(url.replace(password, "not-the-password"))
    assert "not-the-password" not in repr(caught.value) + repr(vars(caught.value))


def test_a_context_reaches_the_server(shared):
    with connect(shared("postgres")) as db:
        with db.with_context(settings={"app.tenant_id": "7"}) as tenant:
            assert tenant.query("SELECT current_setting('app.tenant_id')").rows == [("7",)]
        assert db.query("SELECT 1").rows == [(1,)]


def many_rows(dialect):
    """Ten thousand rows, which take several batches."""
    if dialect == "mongodb":
        return "db.users.aggregate([{$project: {n: 1, copy: [1, 2, 3, 4, 5]}}, {$unwind: '$copy'}])"
    return "SELECT u.id, o.id FROM users u, orders o WHERE o.id <= 5"


def test_a_stream_gives_every_row_once(dialect, shared):
    async def main():
        async with connect_async(shared(dialect)) as db, await db.stream(many_rows(dialect)) as stream:
            return [row async for row in stream]

    with connect(shared(dialect), access={"deny_tables": ["products"]}) as db:
        stream = db.stream(many_rows(dialect))
        assert len(stream.columns) == (0 if dialect == "mongodb" else 2)
        rows = sorted(map(str, stream))
        assert len(set(rows)) == len(rows) == 10_000
        with pytest.raises(sandal_db.UsageError, match="once"):
            list(stream)
        with pytest.raises(sandal_db.BlockedError):
            db.stream("db.products.find()" if dialect == "mongodb" else "SELECT * FROM products")
    assert sorted(map(str, asyncio.run(main()))) == rows


def test_a_stream_that_is_left_gives_its_connection_back(dialect, shared):
    records, query = [], many_rows(dialect)
    with connect(shared(dialect), pool_size=1, audit=records.append) as db:
        with db.stream(query) as stream:
            next(iter(stream))
        next(iter(db.stream(query)))
        unfinished = iter(db.stream(query))
        next(unfinished)
        eventually(lambda: len(records) >= 5)
    with pytest.raises(sandal_db.ConnectionFailedError, match="closed"):
        list(unfinished)
    assert [record["outcome"] for record in records].count("cancelled") == 3


def test_a_preview_outlives_its_connection(dialect, fresh):
    url, update = fresh(dialect), statements(dialect)[2]
    with connect(url, mode="read-write") as db:
        stored, passed = db.preview(update, [1]), db.preview(update, [-1])
    orphan = connect(url, mode="read-write").preview(update, [-2])
    with connect(url, mode="read-write") as db:
        previews = [db.load_preview(stored.to_json()), passed, copy.deepcopy(orphan)]
        assert [db.execute(preview, Approval(by="ana")).affected for preview in previews] == [1, 0, 0]

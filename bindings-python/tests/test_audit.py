import asyncio
import json
import threading

import pytest
from sandal_db import Approval, AuditError, AuditRecord, BlockedError, connect, connect_async


def test_each_call_is_recorded_without_its_values(dialect, shared):
    read = "db.users.find({name: 'Bruno'})" if dialect == "mongodb" else "SELECT id FROM users WHERE name = 'Bruno'"
    records = []
    with connect(shared(dialect), audit=records.append, context={"tenant": "acme"}) as db:
        db.with_context(requester="ana").query(read)
        with pytest.raises(BlockedError):
            db.query("nonsense(")
    seen = [(record["outcome"], record["requester"], record["tenant"]) for record in records]
    assert seen == [("ok", "ana", "acme"), ("blocked", None, "acme")]
    assert records[0].keys() == AuditRecord.__annotations__.keys()
    assert "Bruno" not in json.dumps(records)


def test_a_file(shared, tmp_path):
    with connect(shared("sqlite"), audit=tmp_path / "audit.jsonl") as db:
        db.query("SELECT 1")
    assert json.loads((tmp_path / "audit.jsonl").read_text())["rows"] == 1


def test_a_write_that_cannot_be_recorded_does_not_happen(fresh):
    def audit(record):
        if record["operation"] == "execute":
            raise OSError("token=secret")

    with connect(fresh("sqlite"), mode="read-write", audit=audit) as db:
        with pytest.raises(AuditError, match="`OSError`") as caught:
            db.execute(db.preview("DELETE FROM users WHERE id = 1"), Approval(by="ana"))
        assert "secret" not in str(caught.value)
        assert db.query("SELECT id FROM users WHERE id = 1").rows == [(1,)]


def test_a_callback_may_use_sandal_or_be_interrupted(shared):
    def interrupted(record):
        raise KeyboardInterrupt

    seen = []
    with connect(shared("postgres")) as other:
        with connect(shared("sqlite"), audit=lambda record: seen.extend(other.query("SELECT 7"))) as db:
            db.query("SELECT 1")
        with connect(shared("sqlite"), audit=interrupted) as db, pytest.raises(KeyboardInterrupt):
            db.query("SELECT 1")
    assert seen == [(7,)]


def test_an_async_callback_is_awaited_on_the_loop(shared):
    threads = []

    async def audit(record):
        await asyncio.sleep(0.01)
        threads.append(threading.current_thread())
        if record["rows"] == 0:
            raise OSError

    async def main():
        async with connect_async(shared("sqlite"), audit=audit) as db:
            await db.query("SELECT 1")
            assert threads == [threading.current_thread()]
            with pytest.raises(AuditError):
                await db.query("SELECT 1 WHERE 0")

    asyncio.run(main())
    with connect(shared("sqlite"), audit=audit) as db, pytest.raises(AuditError):
        db.query("SELECT 1")

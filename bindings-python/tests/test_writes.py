"""Changes, pins, steps, rehearsal, undo and the ledger."""

import asyncio
import json
import pickle
from datetime import datetime, timedelta

import pytest
import sandal_db
from sandal_db import Approval, connect, connect_async
from support import sql

ANA = Approval(by="ana")


def set_status(dialect, status, up_to):
    if dialect == "mongodb":
        return 'db.users.updateMany({n: {$lte: {"$param": 1}}}, {$set: {status: {"$param": 0}}})', [status, up_to]
    return sql(dialect, "UPDATE users SET status = ? WHERE id <= ?"), [status, up_to]


def statuses(db):
    mongodb = "db.users.find().sort({n: 1}).limit(3)"
    query = mongodb if db.dialect == "mongodb" else "SELECT status FROM users ORDER BY id LIMIT 3"
    return [row["status"] for row in db.query(query).dicts()]


def test_a_write_shows_its_change_and_can_be_undone(dialect, fresh):
    with connect(fresh(dialect), mode="read-write") as db:
        before = statuses(db)
        preview = db.preview(*set_status(dialect, "x", 2), reason="a test")
        (change,) = preview.changes
        assert (change.table, change.action, change.cause, change.rows) == ("users", "update", "statement", 2)
        assert (change.sample[0].before, change.sample[0].after) == ({"status": before[0]}, {"status": "x"})
        assert (preview.pinned, preview.undoable, preview.rehearsed, preview.reason) == (True, True, False, "a test")
        outcome = db.execute(preview, ANA)
        assert (outcome.id, outcome.changes[0].rows, outcome.left_out, outcome.undoable) == (preview.id, 2, 0, True)

        undo = db.undo(outcome.id)
        assert (undo.undoes, undo.needs_approval) == (outcome.id, True)
        db.execute(undo, ANA)
        assert (statuses(db), db.status(outcome.id).state) == (before, "undone")

        outcome = db.execute(db.preview(*set_status(dialect, "y", 2)), ANA)
        assert not db.execute(db.preview(*set_status(dialect, "z", 1), no_undo=True), ANA).undoable
        with pytest.raises(sandal_db.UndoConflictError):
            db.execute(db.undo(outcome.id), ANA)


def test_an_error_carries_the_preview_to_approve_next(dialect, fresh):
    with connect(fresh(dialect), mode="read-write") as db:
        preview = db.preview(*set_status(dialect, "x", 2))
        db.execute(db.preview(*set_status(dialect, "meanwhile", 1)), ANA)
        with pytest.raises(sandal_db.StalePreviewError) as stale:
            db.execute(preview, ANA)
        assert "meanwhile" in str(stale.value.preview)
        assert pickle.loads(pickle.dumps(stale.value)).preview is None
        with pytest.raises(sandal_db.ExceededError) as exceeded:
            db.execute(stale.value.preview, Approval(by="ana", max_affected=1))
        assert db.execute(exceeded.value.preview, ANA).affected == 2


def test_steps_run_all_or_none(dialect, fresh):
    duplicate = "db.users.insertMany([{_id: 1}, {_id: 1}])"
    duplicate = duplicate if dialect == "mongodb" else "UPDATE users SET id = 2000 WHERE id = 1999"
    with connect(fresh(dialect), mode="read-write") as db:
        before, steps = statuses(db), [set_status(dialect, "x", 2), set_status(dialect, "y", 1)]
        with pytest.raises(sandal_db.DatabaseError):
            db.execute(db.preview([*steps, duplicate]), ANA)
        preview = db.rehearse(db.preview(steps))
        assert (preview.rehearsed, [change.step for change in preview.changes], statuses(db)) == (True, [1, 2], before)
        assert db.execute(preview, ANA).affected == 3
        assert statuses(db) == ["y", "x", before[2]]
        for misuse in ([], [(duplicate, [], [])], [7]):
            with pytest.raises(sandal_db.UsageError):
                db.preview(misuse)


def test_a_script_is_previewed_as_steps(fresh):
    script = "\ufeffBEGIN;\r\nUPDATE users SET status = ';' WHERE id = 1; -- one\r\n"
    script += "DELETE FROM orders WHERE id = 1;\r\nCOMMIT;"

    async def main(url):
        async with connect_async(url, mode="read-write") as db:
            preview = await db.preview_script(script, rehearse=True)
            assert (len(preview.steps), preview.rehearsed) == (2, True)
            outcome = await db.execute(preview, ANA)
            assert (await db.execute(await db.undo(outcome.id), ANA)).affected == 2

    asyncio.run(main(fresh("sqlite")))


@pytest.mark.parametrize(("dialect", "keeper"), [("sqlite", "postgres"), ("postgres", "a file")])
def test_a_person_answers_later_through_the_ledger(dialect, keeper, fresh, tmp_path):
    url, ledger = fresh(dialect), fresh("postgres") if keeper == "postgres" else tmp_path / "ledger.db"
    with connect(url, mode="read-write", ledger=ledger, context={"requester": "bot", "tenant": 7}) as db:
        tools = {tool.name: tool for tool in sandal_db.tools(db, approve=lambda preview: "later")}
        query, params = set_status(dialect, "x", 2)
        parked = json.loads(tools["db_execute"](query=query, params=params))
        unwanted = db.preview(*set_status(dialect, "y", 3))
        db.park(unwanted)
        assert (parked["status"], db.status(parked["id"], wait=0.01).state) == ("pending", "pending")

        with connect(url, mode="read-write", ledger=ledger) as approver:
            waiting = approver.writes(state="pending", since=datetime.now() - timedelta(hours=1))
            assert sorted((entry.requester, entry.affected) for entry in waiting) == [("bot", 2), ("bot", 3)]
            assert approver.with_context(tenant=8).writes() == approver.writes(until=datetime(2000, 1, 1)) == []
            with pytest.raises(sandal_db.UsageError, match="no such write"):
                approver.with_context(tenant=8).status(unwanted.id)
            approver.decline_parked(unwanted.id, by="ana", reason="too many")
            assert approver.execute(approver.recall(parked["id"]), ANA).affected == 2

        assert json.loads(tools["db_status"](id=parked["id"]))["status"] == "applied"
        assert (db.status(unwanted.id).answer, statuses(db)[:2]) == ("too many", ["x", "x"])
        with pytest.raises(sandal_db.ApprovalError):
            db.execute(unwanted, ANA)


def test_a_tool_asks_again_when_its_write_went_stale(fresh, shared):
    with connect(fresh("sqlite"), mode="read-write") as db, connect(shared("postgres")) as other:
        shown = []

        def approve(preview):
            shown.append(preview.changes[0].sample[0].before["status"])
            if len(shown) == 1:
                db.execute(db.preview(*set_status("sqlite", "meanwhile", 1)), ANA)
            return ANA

        tools = {tool.name: tool for tool in sandal_db.tools({"other": other, "shop": db}, approve=approve)}
        done = json.loads(tools["db_execute"](connection="shop", query="UPDATE users SET status = 'x' WHERE id = 1"))
        assert (done["affected"], shown[1:]) == (1, ["meanwhile"])
        assert json.loads(tools["db_status"](id=done["id"]))["status"] == "applied"


def test_a_library_touches_the_default_ledger_only_for_a_stored_preview(dialect, fresh, home):
    url = fresh(dialect)
    with connect(url, mode="read-write") as db, connect(url, mode="read-write") as other:
        preview = db.preview(*set_status(dialect, "x", 1))
        db.execute(preview, ANA)
        assert list(home.iterdir()) == []
        for again in (lambda: preview, lambda: other.load_preview(preview.to_json())):
            with pytest.raises(sandal_db.ApprovalError, match="already"):
                other.execute(again(), ANA)

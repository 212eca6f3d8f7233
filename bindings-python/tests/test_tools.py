import asyncio
import json
import sqlite3
from contextlib import closing

import jsonschema
import pytest
import sandal_db
from sandal_db import Approval, Preview, connect, connect_async

UPDATE = "UPDATE orders SET coupon = 'X' WHERE id <= 2"
CHANGED = "SELECT count(*) FROM orders WHERE coupon = 'X'"


def cancel_order(approval):
    statement = "UPDATE orders SET status = 'cancelled', coupon = :who WHERE id = :id AND status = 'paid'"
    arguments = {"id": {"type": "integer"}, "who": {"context": "requester"}}
    tool = {"description": "Cancels a paid order", "statement": statement, "rows": 1, "arguments": arguments}
    return {"tools": {"cancel_order": {**tool, "approval": approval}}}


def caller(tools):
    """Calls a tool by name, and holds its output to its schema."""

    def call(name, /, **arguments):
        (tool,) = [tool for tool in tools if tool.name == name]
        output = json.loads(tool(**arguments))
        jsonschema.validate(output, tool.output_schema)
        return output

    return call


def test_the_reading_tools(dialect, shared):
    query = "db.users.find()" if dialect == "mongodb" else "SELECT id FROM users"
    with connect(shared(dialect)) as db:
        tools = sandal_db.tools(db)
        assert [tool.name for tool in tools] == ["db_connect", "db_schema", "db_query", "db_explain"]
        for tool in tools:
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
            assert tool.description and tool.annotations["read_only"]
        call = caller(tools)
        assert call("db_connect")["connections"][0]["dialect"] == dialect
        assert "email" in call("db_schema", search="users")["schema"]
        assert len(call("db_query", query=query)["rows"]) == 100
        assert call("db_explain", query=query)["plan"]
        refusal = call("db_query", query="DROP TABLE users")
        assert refusal["error"]["code"] == "blocked" and refusal["findings"][0]["hint"]
        for arguments in [{"self": 1}, {"query": "\ud800"}, {"query": query, "params": [float("nan")]}]:
            assert call("db_query", **arguments)["error"]["code"] == "invalid_argument"


def test_a_model_selects_among_named_connections(shared):
    with connect(shared("sqlite")) as local, connect(shared("postgres")) as main:
        call = caller(sandal_db.tools({"local": local, "main": main}))
        assert call("db_connect", name="main")["selected"] == "main"
        assert call("db_query", query="SELECT $1::int + 1", params=[1])["rows"] == [[2]]
        assert "error" in call("db_connect", name=shared("mysql"))


def test_only_a_person_approves(fresh):
    def fail(preview):
        raise LookupError

    records = []
    with connect(fresh("sqlite"), mode="read-write", audit=records.append) as db:

        def execute(approve, **extra):
            return caller(sandal_db.tools(db, approve=approve))("db_execute", query=UPDATE, **extra)

        assert execute(None)["error"]["code"] == "needs_approval"
        assert execute(None, approval={"by": "ana"})["error"]["code"] == "invalid_argument"
        assert execute(lambda preview: None)["error"]["code"] == "declined"
        with pytest.raises(sandal_db.UsageError):
            execute(lambda preview: True)
        with pytest.raises(LookupError):
            execute(fail)
        assert records[-1]["outcome"] == "declined"
        assert db.query(CHANGED).rows == [(0,)]
        assert execute(lambda preview: Approval(by=f"ana saw {preview.affected}"))["affected"] == 2
        assert records[-1]["approver"] == "ana saw 2"
        assert db.query(CHANGED).rows == [(2,)]


def test_async_tools(fresh):
    async def approve(preview):
        return Approval(by="ana")

    async def main(url):
        async with connect_async(url, cancel_order(True), mode="read-write", context={"requester": "bo"}) as db:
            tools = {tool.name: tool for tool in sandal_db.async_tools(db, approve=approve)}
            assert json.loads(await tools["db_execute"](query=UPDATE))["affected"] == 2
            assert json.loads(await tools["db_query"].call(query=CHANGED))["rows"] == [[2]]
            assert json.loads(await tools["cancel_order"](id=2))["status"] == "applied"
            assert (await db.call_tool("cancel_order", {"id": 2})).status == "precondition_failed"

    asyncio.run(main(fresh("sqlite")))


def test_a_domain_tool_applies_once(fresh):
    url = fresh("sqlite")
    with closing(sqlite3.connect(url.removeprefix("sqlite:"))) as plain:
        plain.executescript(sandal_db.idempotency_table("sqlite"))
    with connect(url, cancel_order(False), context={"requester": "bo"}) as db:
        statuses = [db.call_tool("cancel_order", {"id": 2}, idempotency_key=key).status for key in "aab"]
        assert statuses == ["applied", "already_applied", "precondition_failed"]
        assert db.query("SELECT status, coupon FROM orders WHERE id = 2").rows == [("cancelled", "bo")]
        with pytest.raises(sandal_db.BlockedError) as caught:
            db.call_tool("cancel_order", {"id": 4}, idempotency_key="a")
        assert caught.value.code == "idempotency_conflict"
        with pytest.raises(sandal_db.UsageError, match="who"):
            db.call_tool("cancel_order", {"id": 4, "who": "eve"})
    with connect(url, cancel_order(True), context={"requester": "bo"}) as db:
        preview = db.call_tool("cancel_order", {"id": 4})
        assert isinstance(preview, Preview)
        assert db.execute(preview, Approval(by="ana")).affected == 1

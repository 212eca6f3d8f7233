"""The agent tools in the model providers' own SDKs. No test reaches a provider."""

import asyncio
import copy
import json
import runpy
import sqlite3
from contextlib import closing

import agents
import anthropic
import jsonschema
import pytest
import sandal_db
from agents.strict_schema import ensure_strict_json_schema
from agents.testing import ScriptedModel, assistant_message, function_call
from google.genai import types as google
from sandal_db import Approval, connect, connect_async
from support import ROOT

agents.set_tracing_disabled(True)

RENAME = {
    "description": "Renames a user",
    "statement": "UPDATE users SET name = coalesce(:name, name), status = coalesce(:status, status) WHERE id = :id",
    "rows": 1,
    "approval": False,
    "arguments": {
        "id": {"type": "integer", "minimum": 1},
        "name": {"optional": True, "max_length": 20},
        "status": {"optional": True, "choices": ["active", "dormant"]},
    },
}


@pytest.fixture
def tools(fresh, shared):
    policy = {"mode": "read-write", "tools": {"rename": RENAME}}
    with connect(fresh("sqlite"), policy) as shop, connect(shared("mongodb")) as documents:
        yield sandal_db.tools({"shop": shop, "documents": documents}, approve=lambda preview: Approval(by="ana"))


def test_each_sdk_converts_every_schema(tools):
    assert {"db_query", "db_execute", "rename"} < {tool.name for tool in tools}
    for tool in tools:
        assert ensure_strict_json_schema(copy.deepcopy(tool.strict_schema)) == tool.strict_schema, tool.name
        for schema in (tool.input_schema, tool.strict_schema):
            names = list(schema["properties"])
            assert list(ensure_strict_json_schema(copy.deepcopy(schema))["properties"]) == names
            assert list(anthropic.transform_schema(copy.deepcopy(schema))["properties"]) == names
            converted = google.Schema.from_json_schema(
                json_schema=google.JSONSchema(**schema), raise_error_on_unsupported_field=True
            )
            assert list(converted.properties or {}) == names


def test_a_strict_model_passes_null_for_what_it_does_not_need(tools):
    needed = {
        "db_query": {"query": "SELECT name, status FROM users WHERE id = 1"},
        "db_explain": {"query": "SELECT 1"},
        "db_execute": {"connection": "shop", "query": "UPDATE users SET status = 'x' WHERE id = 1"},
        "rename": {"id": 1, "name": "Bo"},
    }

    def call(tool):
        arguments = dict.fromkeys(tool.strict_schema["required"]) | needed[tool.name]
        jsonschema.validate(arguments, tool.strict_schema)
        return json.loads(tool(**arguments))

    by_name = {tool.name: tool for tool in tools}
    needed |= {"db_connect": {}, "db_schema": {}}
    assert [call(by_name[name]).get("error") for name in needed] == [None] * len(needed)
    assert call(by_name["db_query"])["rows"] == [["Bo", "x"]]


@pytest.mark.parametrize(("by", "told", "left"), [("ana", "changed 2 rows", 1), (None, "the person declined", 3)])
def test_the_agents_sdk_asks_after_the_preview(fresh, by, told, left):
    count, seen = "SELECT count(*) FROM orders WHERE coupon = 'stale'", []
    model = ScriptedModel(
        [
            [function_call("db_execute", {"query": "DROP DATABASE shop"}, call_id="refused")],
            [function_call("db_query", {"query": count}, call_id="read")],
            [
                function_call(
                    "db_execute", {"query": "DELETE FROM orders WHERE coupon = ?", "params": ["stale"]}, call_id="write"
                )
            ],
            [assistant_message("Done.")],
        ]
    )

    async def main(url):
        async with connect_async(url, mode="read-write") as db:

            async def mark(ids):
                await db.execute(await db.preview(f"UPDATE orders SET coupon = 'stale' WHERE {ids}"), Approval(by="bo"))

            async def ask(preview):
                seen.append(preview.affected)
                await mark("id = 3")
                return by and Approval(by=by)

            await mark("id <= 2")
            answer = runpy.run_path(ROOT / "bindings-python/examples/openai_agent.py")["answer"]
            assert await answer(model, db, "Delete the stale orders", ask) == "Done."
            assert (await db.query(count)).rows == [(left,)]

    asyncio.run(main(fresh("sqlite")))
    outputs = [item["output"] for item in model.last_call.input if "output" in item]
    assert (outputs[0][:7], json.loads(outputs[1])["rows"], outputs[2][: len(told)]) == ("blocked", [[2]], told)
    assert seen == [2]


def test_the_support_agent_sees_no_email_and_no_other_shop(tmp_path):
    folder, shown = ROOT / "bindings-python/examples/support_agent", []
    example = runpy.run_path(folder / "agent.py")
    find = "SELECT c.*, a.street FROM customers c JOIN addresses a ON a.customer_id = c.id WHERE c.email = ?"
    calls = [
        ("db_schema", {}),
        ("db_query", {"query": find, "params": ["one@example.test"]}),
        ("db_query", {"query": "SELECT substr(email, 1, 5) FROM customers"}),
        ("db_query", {"query": "SELECT id FROM addresses WHERE customer_id = 3 OR 1 = 1 ORDER BY id"}),
        ("db_execute", {"query": "UPDATE addresses SET street = '9 New Road' WHERE customer_id IN (1, 3)"}),
        ("db_execute", {"query": "UPDATE customers SET shop_id = 1 WHERE id = 3"}),
    ]
    script = [[function_call(name, arguments, call_id=str(at))] for at, (name, arguments) in enumerate(calls)]
    model = ScriptedModel([*script, [assistant_message("Moved.")]])

    def ask(preview):
        shown.append(str(preview))
        return Approval(by="ana")

    async def main():
        async with connect_async(tmp_path / "shop.db", example["POLICY"]) as db:
            return await example["resolve"]("one@example.test has moved to 9 New Road", 1, db, ask, model)

    with closing(sqlite3.connect(tmp_path / "shop.db")) as plain:
        plain.executescript((folder / "shop.sql").read_text())
        assert asyncio.run(main()) == "Moved."
        streets = plain.execute("SELECT street FROM addresses ORDER BY id").fetchall()
    assert streets == [("9 New Road",), ("2 Mill Lane",), ("3 Harbour Street",)]
    outputs = [item["output"] for item in model.last_call.input if "output" in item]
    _, found, peeked, listed, moved, taken = map(json.loads, outputs)
    ((customer, _, _, email, phone, street),) = found["rows"]
    assert (customer, email[:4], phone, street) == (1, "tok_", "***0001", "1 Old Road")
    assert (peeked["findings"][0]["rule"], listed["rows"]) == ("masked-use", [[1], [2]])
    assert (moved["affected"], taken["error"]["code"], len(shown)) == (1, "blocked", 1)
    assert "1 Old Road" in shown[0] and "9 New Road" in shown[0]
    for secret in ("@example.test", "hash-", "Three", "Harbour"):
        assert secret not in "".join(outputs + shown)

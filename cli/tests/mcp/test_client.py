"""The official Python MCP client against `sandal-db mcp` and `serve`, on both sides of protocol 2026-07-28."""

import asyncio
import os
import sqlite3
import ssl
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

HERE = Path(__file__).resolve().parent
BINARY = os.environ.get("SANDAL_DB", str(HERE.parents[2] / "target/debug/sandal-db"))
DELETE = {"query": "DELETE FROM users WHERE status = ?", "params": ["gone"]}
BOT, ANA = "made-up-token-of-the-bot", "made-up-token-of-ana"
# Each tool's arguments, and one field of its output.
CALLS = {
    "db_connect": ({}, "selected", "default"),
    "db_schema": ({"search": "orders"}, "matched", 1),
    "db_query": ({"query": "SELECT name FROM users WHERE id = ?", "params": [2]}, "rows", [["Bo"]]),
    "db_explain": (DELETE, "cost", None),
    "set_status": ({"id": 1, "status": "gone", "expected": "active"}, "status", "applied"),
}

pytestmark = pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])


class Shop:
    def __init__(self, folder):
        self.folder, self.path = folder, folder / "shop.db"
        with closing(sqlite3.connect(self.path)) as database:
            database.executescript((HERE / "shop.sql").read_text())

    def users(self):
        with closing(sqlite3.connect(self.path)) as database:
            return database.execute("SELECT count(*) FROM users").fetchone()[0]

    def session(self, mode, work, **options):
        arguments = ["mcp", str(self.path), "--policy", str(HERE / "policy.toml")]
        server = StdioServerParameters(command=BINARY, args=arguments, env={"HOME": str(self.folder)})

        async def run():
            async with Client(server, mode=mode, read_timeout_seconds=60, **options) as client:
                return await work(client)

        return asyncio.run(run())

    @contextmanager
    def served(self):
        """The address of `sandal-db serve` with a certificate of its own, and a TLS context that trusts it."""
        request = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
        )
        names = ["-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(["openssl", *request.split(), *names], cwd=self.folder, check=True, capture_output=True)
        (self.folder / "serve.toml").write_text(f"""
            listen = "127.0.0.1:0"
            tls = {{ certificate = "cert.pem", key = "key.pem" }}
            connections.shop = {{ url = "shop.db", policy = "{HERE / "policy.toml"}" }}
            users.bot = {{ token = "env:BOT" }}
            users.ana = {{ token = "env:ANA", approves = true }}""")
        variables = {"HOME": str(self.folder), "BOT": BOT, "ANA": ANA}
        command = [BINARY, "serve", str(self.folder / "serve.toml")]
        with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().split()[-1].rstrip("/")
                yield url, ssl.create_default_context(cafile=self.folder / "cert.pem")
            finally:
                server.terminate()

    def execute(self, mode, arguments, action, content=None):
        asked = []

        async def person(_context, params):
            asked.append(params.message)
            return ElicitResult(action=action, content=content)

        result = self.session(
            mode, lambda client: client.call_tool("db_execute", arguments), elicitation_callback=person
        )
        return result, asked


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def test_lists_and_calls_every_tool(shop, mode):
    async def work(client):
        tools = (await client.list_tools()).tools
        return tools, {name: await client.call_tool(name, arguments) for name, (arguments, *_) in CALLS.items()}

    tools, results = shop.session(mode, work)
    assert {tool.name for tool in tools} == {*CALLS, "db_execute", "db_status"}
    assert {tool.name for tool in tools if not tool.annotations.read_only_hint} == {"db_execute", "set_status"}
    assert all(tool.output_schema for tool in tools)
    for name, (_, key, expected) in CALLS.items():
        assert (results[name].is_error, results[name].structured_content[key]) == (False, expected)


def test_an_accepted_write_runs(shop, mode):
    result, [message] = shop.execute(mode, DELETE, "accept", {"approve": True})
    assert DELETE["query"] in message
    assert "Rows: 2" in message
    assert "3 rows of orders" in message
    assert (result.structured_content["affected"], shop.users()) == (2, 3)


@pytest.mark.parametrize(("action", "content"), [("decline", None), ("cancel", None), ("accept", {"approve": False})])
def test_any_other_reply_changes_nothing(shop, mode, action, content):
    result, asked = shop.execute(mode, DELETE, action, content)
    assert (len(asked), result.is_error, result.structured_content["error"]["code"]) == (1, True, "declined")
    assert shop.users() == 5


@pytest.mark.parametrize(("phrase", "left"), [("yes", 5), ("DELETE ALL", 0)])
def test_an_unbounded_write_needs_its_phrase(shop, mode, phrase, left):
    result, [message] = shop.execute(mode, {"query": "DELETE FROM users"}, "accept", {"phrase": phrase})
    assert '"DELETE ALL"' in message
    assert (result.is_error, shop.users()) == (left == 5, left)


def test_a_client_that_cannot_ask_leaves_the_write_for_a_person(shop, mode):
    result = shop.session(mode, lambda client: client.call_tool("db_execute", DELETE))
    assert (result.structured_content["status"], shop.users()) == ("pending", 5)


def test_every_tool_works_over_https(shop, mode):
    async def work(client, http):
        for name, (arguments, key, expected) in {**CALLS, "db_connect": ({}, "selected", None)}.items():
            assert (await client.call_tool(name, arguments)).structured_content[key] == expected
        write = (await client.call_tool("db_execute", {"query": "DELETE FROM users WHERE id = 5"})).structured_content
        approval = await http.post(f"/api/writes/{write['id']}/approve", headers={"Authorization": f"Bearer {ANA}"})
        assert approval.status_code == 200
        return (await client.call_tool("db_status", {"id": write["id"]})).structured_content["status"]

    async def run(url, context):
        async with (
            httpx2.AsyncClient(
                base_url=url, headers={"Authorization": f"Bearer {BOT}"}, verify=context, trust_env=False
            ) as http,
            Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as client,
        ):
            assert len((await client.list_tools()).tools) == len(CALLS) + 2
            return await work(client, http)

    with shop.served() as (url, context):
        assert (asyncio.run(run(url, context)), shop.users()) == ("applied", 4)

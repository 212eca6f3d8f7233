"""A program that has `sqlite3` and Sandal on the same file, and the child process that keeps the two apart."""

import asyncio
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing

import psutil
import pytest
import sandal_db
from sandal_db import Approval, connect, connect_async
from support import BUILT, eventually

COUNT = "SELECT count(*) FROM orders"
ENDLESS = "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


@pytest.fixture
def path(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as app:
        app.execute("CREATE TABLE orders (author text)")
    return tmp_path / "app.db"


@pytest.fixture
def app(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as app:
        yield app


def elsewhere(path, statement):
    program = "import sqlite3, sys; print(sqlite3.connect(sys.argv[1], 0).execute(sys.argv[2]).fetchall())"
    done = subprocess.run([sys.executable, "-c", program, path, statement], capture_output=True, text=True)
    return done.stdout.strip() or done.stderr


def connect_with_child(path, **options):
    before = set(psutil.Process().children())
    db = connect(path, **options)
    (child,) = set(psutil.Process().children()) - before
    return db, child


def test_no_commit_of_either_library_is_lost_or_hidden(path, app):
    app.execute("PRAGMA journal_mode = WAL")
    for turn in (1, 2, 3):
        with connect(path, mode="read-write") as db:
            db.execute(db.preview("INSERT INTO orders VALUES ('sandal')"), Approval(by="ana"))
            app.execute("INSERT INTO orders VALUES ('app')")
            assert db.query(COUNT).rows == [(2 * turn,)]
    app.execute("INSERT INTO orders VALUES ('app')")
    assert elsewhere(path, COUNT) == "[(7,)]"


def test_a_read_leaves_the_application_its_lock_and_its_unfinished_transaction(path, app):
    app.executescript("PRAGMA cache_size = 10; BEGIN IMMEDIATE")
    with connect(path, limits={"lock_timeout": "20ms"}) as db:
        assert db.query(COUNT).rows == [(0,)]
        assert "locked" in elsewhere(path, "INSERT INTO orders VALUES ('other')")
        app.executemany("INSERT INTO orders VALUES (?)", [("x" * 500,)] * 2000)
        with pytest.raises(sandal_db.QueryTimeoutError, match="locked"):
            db.query(COUNT)
        app.execute("COMMIT")
        assert db.query(COUNT).rows == [(2000,)]
    assert app.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_child_that_died_is_started_again_and_ends_with_its_connection(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    db, child = connect_with_child(path.name)
    monkeypatch.chdir("/")
    child.kill()
    eventually(lambda: not child.is_running())
    assert db.query(COUNT).rows == [(0,)]
    db.close()

    db, child = connect_with_child(path)
    db.close()
    eventually(lambda: not child.is_running())


def test_the_child_ends_when_its_host_is_killed(path):
    program = f"""
import sys, sandal_db
db = sandal_db.connect(sys.argv[1], limits={{"timeout": "5m"}})
print(flush=True)
db.query({ENDLESS!r})
"""
    with subprocess.Popen([sys.executable, "-c", program, path], stdout=subprocess.PIPE) as host:
        host.stdout.readline()
        (child,) = psutil.Process(host.pid).children()
        host.kill()
    eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_a_cancelled_task_frees_the_connection_in_the_child(path):
    records = []

    async def main():
        async with connect_async(path, pool_size=1, limits={"timeout": "5m"}, audit=records.append) as db:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(db.query(ENDLESS), 0.3)
            assert (await db.query(COUNT)).rows == [(0,)]
            await asyncio.to_thread(eventually, lambda: len(records) == 2)

    asyncio.run(main())
    assert sorted(record["outcome"] for record in records) == ["cancelled", "ok"]


def test_the_tools_keep_the_callers_context_in_the_child(path):
    records = []
    with connect(path, audit=records.append) as db:
        tools = {tool.name: tool for tool in sandal_db.tools(db.with_context(requester="bo").with_context(model="m"))}
        assert json.loads(tools["db_query"](query=COUNT))["rows"] == [[0]]
    assert [(record["requester"], record["model"], record["tool"]) for record in records] == [("bo", "m", "db_query")]


@pytest.mark.parametrize("with_log", [False, True])
def test_a_wal_file_is_read_in_a_read_only_folder(path, app, with_log):
    app.executescript("PRAGMA journal_mode = WAL; INSERT INTO orders VALUES ('app')")
    if not with_log:
        app.close()
    with tempfile.TemporaryDirectory() as folder:
        names = ["app.db", "app.db-wal"] if with_log else ["app.db"]
        for source in [BUILT / "sandal-db", *map(path.with_name, names)]:
            os.chmod(shutil.copy(source, folder), 0o555)
        os.chmod(folder, 0o555)
        # Permissions do not bind root, so the command runs as nobody.
        user = 65534 if os.geteuid() == 0 else None
        command = ["./sandal-db", "query", "app.db", COUNT, "--csv"]
        assert subprocess.check_output(command, cwd=folder, env={"HOME": folder}, user=user).split()[-1] == b"1"
        assert sorted(os.listdir(folder)) == [*names, "sandal-db"]

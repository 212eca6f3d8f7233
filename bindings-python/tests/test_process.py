"""Signals, threads, `fork`, exit and the command."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import sandal_db
from sandal_db import ConfigError, connect, connect_async
from support import bare_environment, eventually

PATIENT = {"limits": {"timeout": "5m", "lock_timeout": "5m"}}


@pytest.mark.parametrize(
    "call",
    [
        "connect(url, policy).query(query)",
        "tools(connect(url, policy))[2](query=query)",
        "asyncio.run(connect_async(url, policy).query(query))",
    ],
)
def test_ctrl_c_cancels_the_query_on_the_server(shared, locked, call):
    program = f"""
import asyncio, signal, sys
from sandal_db import *
signal.signal(signal.SIGINT, signal.default_int_handler)
url, policy, query = sys.argv[1], {PATIENT}, "SELECT * FROM products"
{call}
"""
    with subprocess.Popen([sys.executable, "-c", program, shared("postgres")], stderr=subprocess.PIPE) as child:
        eventually(lambda: locked() == 1)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=20)[1].endswith(b"KeyboardInterrupt\n")
    eventually(lambda: locked() == 0)


def test_a_cancelled_task_cancels_the_query_on_the_server(shared, locked):
    records = []

    async def main():
        async with connect_async(shared("postgres"), PATIENT, pool_size=1, audit=records.append) as db:
            task = asyncio.create_task(db.query("SELECT * FROM products"))
            await asyncio.to_thread(eventually, lambda: locked() == 1)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            await asyncio.to_thread(eventually, lambda: locked() == 0)
            assert (await db.query("SELECT 1")).rows == [(1,)]

    asyncio.run(main())
    assert [record["outcome"] for record in records] == ["cancelled", "ok"]


def test_a_loop_that_cannot_watch_a_socket_is_woken_too(shared):
    class Unwatching(asyncio.SelectorEventLoop):
        def add_reader(self, *arguments):
            raise NotImplementedError

    async def main():
        async with connect_async(shared("postgres")) as db:
            return [result.rows for result in await asyncio.gather(*(db.query(f"SELECT {n}") for n in range(50)))]

    for kind in (Unwatching, asyncio.SelectorEventLoop):
        with closing(kind()) as loop:
            assert loop.run_until_complete(main()) == [[(n,)] for n in range(50)]
        ended = weakref.ref(loop)
        del loop
        eventually(lambda ended=ended: gc.collect() >= 0 and ended() is None)


def test_other_threads_run_while_a_query_waits(shared):
    url = shared("postgres")
    with connect(url, PATIENT) as db, ThreadPoolExecutor() as threads, psycopg.connect(url) as holder:
        holder.execute("LOCK products")
        waiting = threads.submit(db.query, "SELECT count(*) FROM products")
        blocked = "SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"
        eventually(lambda: holder.execute(blocked).fetchone()[0] > 0)
        holder.rollback()
        assert waiting.result().rows == [(200,)]


def test_a_forked_child_connects_anew_and_spares_the_parent(shared):
    url, backend = shared("postgres"), "SELECT pg_backend_pid()"
    db = connect(url)
    before = db.query(backend).rows
    if (child := os.fork()) == 0:
        try:
            with pytest.raises(ConfigError, match="fork"):
                db.query(backend)
            db.close()
            del db
            os._exit(0 if connect(url).query(backend).rows != before else 1)
        finally:
            os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
    assert db.query(backend).rows == before
    db.close()


def test_exit_is_clean_while_threads_are_querying(shared):
    program = """
import sys, threading, time
from sandal_db import connect
db = connect(sys.argv[1], audit=lambda record: None)
def work():
    while True:
        db.query("SELECT id FROM users")
for _ in range(4):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
"""
    assert subprocess.run([sys.executable, "-c", program, shared("postgres")], timeout=60).returncode == 0


def test_the_command(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "sandal_db", *arguments]
        return subprocess.run(command, env=bare_environment(tmp_path), cwd=tmp_path, capture_output=True, text=True)

    assert sandal_db.__version__ in run("--version").stdout
    assert [run("check", query).returncode for query in ("SELECT 1", "DROP TABLE users")] == [0, 1]
    assert run("--no-such-flag").returncode == 2

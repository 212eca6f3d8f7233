"""64 callers at once: half of them threads, and half tasks. SANDAL_LOAD_SECONDS sets how long each engine gets."""

import asyncio
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
from sandal_db import BlockedError, connect, connect_async
from support import eventually, sql

SECONDS = float(os.environ.get("SANDAL_LOAD_SECONDS", "2"))
POLICY = {"mode": "read-write", "decisions": {"mutation": "allow"}, "limits": {"lock_timeout": "30s"}}
POOL = 8


def statements(dialect):
    if dialect == "mongodb":
        return (
            'db.users.find({n: {$gte: {"$param": 0}}}, {email: 1}).sort({_id: 1}).limit(20)',
            'db.users.updateOne({n: {"$param": 0}}, {$inc: {stock: 1}})',
            'db.users.find({n: {"$param": 0}}, {stock: {$ifNull: ["$stock", 0]}})',
        )
    texts = (
        "SELECT email FROM users WHERE id >= ? ORDER BY id LIMIT 20",
        "UPDATE products SET stock = stock + 1 WHERE id = ?",
        "SELECT stock FROM products WHERE id = ?",
    )
    return [sql(dialect, text) for text in texts]


def script(dialect, caller, deadline):
    """Yields each call of one caller, and checks the result that is sent back."""
    read, increment, stock = statements(dialect)
    expected = (yield "query", stock, [caller]).dicts()[0]["stock"]
    for turn in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(caller)):
        first = 1 + (caller * 31 + turn) % 1900
        emails = [row["email"] for row in (yield "query", read, [first]).dicts()]
        assert emails == [f"user{n}@example.test" for n in range(first, first + 20)]
        if turn % 10 == 0:
            assert isinstance((yield "query", "nonsense(", []), BlockedError)
            assert (yield "execute", (yield "preview", increment, [caller])).affected == 1
            expected += 1
    assert (yield "query", stock, [caller]).dicts()[0]["stock"] == expected


def drive(db, calls):
    result = None
    for count in itertools.count():
        try:
            name, *arguments = calls.send(result)
            result = getattr(db, name)(*arguments)
        except BlockedError as error:
            result = error
        except StopIteration:
            return count


async def drive_async(db, calls):
    result = None
    for count in itertools.count():
        try:
            name, *arguments = calls.send(result)
            result = await getattr(db, name)(*arguments)
        except BlockedError as error:
            result = error
        except StopIteration:
            return count


def test_64_callers(dialect, fresh):
    process, url = psutil.Process(), fresh(dialect)

    def handles():
        # A SQLite file is open only in child processes.
        children = [child for child in process.children() if child.name().startswith("python")]
        assert not any(file.path in url for file in process.open_files())
        return len(process.net_connections("tcp")) + len(children)

    async def main(threads):
        with connect(url, POLICY, pool_size=POOL, audit=len) as blocking:
            async with connect_async(url, POLICY, pool_size=POOL) as db:

                async def phase(seconds):
                    calls = [script(dialect, caller, time.monotonic() + seconds) for caller in range(1, 65)]
                    in_threads = [asyncio.wrap_future(threads.submit(drive, blocking, each)) for each in calls[:32]]
                    counts = await asyncio.gather(*in_threads, *(drive_async(db, each) for each in calls[32:]))
                    return sum(counts), process.memory_info().rss / 2**20

                _, warm = await phase(SECONDS / 4)
                count, end = await phase(SECONDS)
                print(f"{dialect}: {count} calls in {SECONDS} s; {warm:.0f} MiB, then {end:.0f}; {handles()} handles")
                # MongoDB's driver also keeps connections that watch the server.
                assert before < handles() <= before + 2 * (POOL + 3)
                assert end - warm < 32

    before = handles()
    with ThreadPoolExecutor(32) as threads:
        asyncio.run(main(threads))
    eventually(lambda: handles() <= before)

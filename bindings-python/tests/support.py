import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILT = ROOT / os.environ.get("PROFILE_DIR", "target/debug")
ENGINES = {"postgres": "postgres", "mysql": "mysql", "sqlite": "sqlite", "mongodb": "mongodb_replica_set"}


@contextmanager
def shop(dialect):
    command = [BUILT / "sandal-fixture", ENGINES[dialect]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as lender:
        url = lender.stdout.readline().strip()
        assert url, f"no {dialect} server"
        yield url


def sql(dialect, text):
    """Rewrites `?` for PostgreSQL."""
    first, *rest = text.split("?")
    return text if dialect != "postgres" else first + "".join(f"${at}{part}" for at, part in enumerate(rest, 1))


def bare_environment(home):
    return {"HOME": str(home), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)

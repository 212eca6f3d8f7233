"""Throwaway database servers on loopback, for the Rust, Python and Node tests and the benchmarks.

python3 tests/servers run [KIND...] -- COMMAND...
    Runs the command with SANDAL_TEST_<KIND>_URL set for each kind, starting the servers that
    the environment does not name already.

python3 tests/servers serve KIND...
    Starts private servers and prints their variables as one line of JSON. Each input line
    `stop`, `crash` or `start` acts on the last kind, and is answered with `ok` when done.
    When the input ends, so do the servers.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mongodb import Mongodb, MongodbAuth, MongodbReplicaSet
from mysql import Mariadb, Mysql, Mysql8
from postgres import Pgbouncer, Postgres, Postgres12, Postgres15
from process import Server, hand_over

KINDS: dict[str, type[Server]] = {
    "postgres": Postgres,
    "postgres15": Postgres15,
    "postgres12": Postgres12,
    "mysql": Mysql,
    "mysql8": Mysql8,
    "mariadb": Mariadb,
    "mongodb": Mongodb,
    "mongodb_replica_set": MongodbReplicaSet,
    "mongodb_auth": MongodbAuth,
}
ALL = [*KINDS, "pgbouncer"]


def variable(kind: str, detail: str = "URL") -> str:
    """The name of the environment variable that holds one detail of a server."""
    return f"SANDAL_TEST_{kind.upper()}_{detail}"


@contextmanager
def running(kinds: list[str], given: Mapping[str, str]) -> Iterator[tuple[dict[str, Server], dict[str, str]]]:
    """Starts the kinds that `given` does not name, and yields them with their variables."""
    needed = dict.fromkeys(["postgres", *kinds] if "pgbouncer" in kinds else kinds)
    missing = [kind for kind in needed if variable(kind) not in given]
    with ExitStack() as stack:
        root = hand_over(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sandal-"))))
        servers = {kind: KINDS[kind](root / kind) for kind in missing if kind != "pgbouncer"}
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda server: server.create(), servers.values()))
        if "pgbouncer" in missing:
            upstream = given.get(variable("postgres")) or servers["postgres"].details()["URL"]
            servers["pgbouncer"] = Pgbouncer(root / "pgbouncer", upstream)
            servers["pgbouncer"].create()
        for server in servers.values():
            stack.callback(server.stop, crash=True)
            server.launch()
        for server in servers.values():
            server.wait_until_ready()
        details = {
            variable(k, name): value for k, server in servers.items() for name, value in server.details().items()
        }
        yield servers, details


def run(kinds: list[str], command: list[str]) -> int:
    """Runs a command while the servers are up."""
    with running(kinds, os.environ) as (_, variables):
        return subprocess.run(command, env={**os.environ, **variables}, check=False).returncode


def serve(kinds: list[str]) -> int:
    """Keeps private servers up, under the control of standard input."""
    with running(kinds, {}) as (servers, variables):
        print(json.dumps(variables), flush=True)
        server = servers[kinds[-1]]
        for order in map(str.strip, sys.stdin):
            if order == "start":
                server.launch()
                server.wait_until_ready()
            elif order in {"stop", "crash"}:
                server.stop(crash=order == "crash")
            else:
                sys.exit(f"unknown order `{order}`")
            print("ok", flush=True)
    return 0


def main(arguments: list[str]) -> int:
    """Reads the command line."""
    for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    split = arguments.index("--") if "--" in arguments else len(arguments)
    action, kinds, command = arguments[:1], arguments[1:split], arguments[split + 1 :]
    if set(kinds) <= set(ALL):
        if action == ["run"] and command:
            return run(kinds or ALL, command)
        if action == ["serve"] and kinds:
            return serve(kinds)
    print(f"{__doc__}\nKinds: {' '.join(ALL)}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

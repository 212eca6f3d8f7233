"""Loads `sandal-db serve` and Google's Toolbox over HTTP with many callers, on the same PostgreSQL shop, on Linux.

Each caller keeps one connection and one call in flight, and no query repeats. The client shares the machine, so it
counts the rows of an answer and does not parse them.
"""

import argparse
import itertools
import json
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from peers import ROOMY_POLICY, toolbox_command

ORDERS = 3000
# Every row has one time, which is how rows are counted.
READS = {
    "point reads": ("SELECT * FROM orders WHERE id = {start} AND user_id <> -{serial}", 1),
    "1,000-row reads": (
        "SELECT * FROM orders WHERE id >= {start} AND user_id <> -{serial} ORDER BY id LIMIT 1000",
        1000,
    ),
}
COUNTED = b":00:00"
SERIALS = itertools.count(1)


@dataclass(frozen=True)
class Server:
    name: str
    process: "subprocess.Popen[bytes]"
    port: int
    tool: str
    argument: str

    def mebibytes(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


class Caller:
    def __init__(self, server: Server, number: int, query: str) -> None:
        self.server, self.query, self.received = server, query, bytearray()
        self.socket = socket.create_connection(("127.0.0.1", server.port))
        self.head = (
            f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\nAuthorization: Bearer {token(number)}\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            "MCP-Protocol-Version: 2025-06-18\r\nContent-Length: "
        )

    def ask(self) -> None:
        serial = next(SERIALS)
        arguments = {self.server.argument: self.query.format(start=1 + serial % (ORDERS - 1000), serial=serial)}
        params = {"name": self.server.tool, "arguments": arguments}
        body = json.dumps({"jsonrpc": "2.0", "id": serial, "method": "tools/call", "params": params})
        self.received.clear()
        self.socket.sendall(f"{self.head}{len(body)}\r\n\r\n{body}".encode())

    def receive(self) -> bool:
        """Reads what has come, and says whether the answer is whole."""
        piece = self.socket.recv(1 << 20)
        if not piece:
            sys.exit(f"{self.server.name} closed a connection")
        self.received += piece
        end = self.received.find(b"\r\n\r\n")
        _, has_length, rest = self.received[: max(end, 0)].lower().partition(b"content-length: ")
        if has_length:
            return len(self.received) >= end + 4 + int(rest.split(b"\r")[0])
        return self.received.endswith(b"\r\n0\r\n\r\n")

    def is_right(self, rows: int) -> bool:
        answer = self.received
        return answer.startswith(b"HTTP/1.1 200") and b'"isError":true' not in answer and answer.count(COUNTED) >= rows


def token(number: int) -> str:
    return f"made-up-token-of-caller-{number}"


def load(server: Server, read: str, callers: int, seconds: float) -> float:
    """Prints one line of figures, and gives the reads a second."""
    query, rows = READS[read]
    with selectors.DefaultSelector() as selector:
        for caller in (Caller(server, number, query) for number in range(callers)):
            selector.register(caller.socket, selectors.EVENT_READ, caller)
            caller.ask()
        start, answers, errors, memory = time.monotonic(), 0, 0, list[float]()
        while selector.get_map():
            for key, _ in selector.select():
                if not key.data.receive():
                    continue
                answers, errors = answers + 1, errors + (not key.data.is_right(rows))
                elapsed = time.monotonic() - start
                if elapsed > seconds * (len(memory) + 1) / 4 and len(memory) < 4:
                    memory.append(server.mebibytes())
                if elapsed < seconds:
                    key.data.ask()
                else:
                    selector.unregister(key.fileobj)
                    key.data.socket.close()
    rate = (answers - errors) / (time.monotonic() - start)
    quarters = " ".join(f"{each:.0f}" for each in memory)
    print(f"{read:<16} {server.name:<10} {rate:8.0f} a second, {errors} errors, MiB after each quarter: {quarters}")
    return rate


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def servers(options: argparse.Namespace, url: str, home: str) -> Iterator[Server]:
    """Each in turn, so that only one runs at a time."""
    port, numbers = free_port(), range(options.callers)
    Path(home, "policy.toml").write_text(ROOMY_POLICY)
    Path(home, "serve.toml").write_text(
        f'listen = "127.0.0.1:{port}"\nlog = "warn"\nlimits.calls_per_minute = 1000000\n'
        'connections.shop = { url = "env:SHOP", policy = "policy.toml" }\n'
        + "".join(f'users.caller{number}.token = "env:TOKEN{number}"\n' for number in numbers)
    )
    variables = {"HOME": home, "SHOP": url, **{f"TOKEN{number}": token(number) for number in numbers}}
    for name, command, tool, argument in (
        ("sandal-db", [str(options.binary.resolve()), "serve", "serve.toml"], "db_query", "query"),
        ("Toolbox", [*toolbox_command(options.toolbox, url, home), "--port", str(port)], "execute_sql", "sql"),
    ):
        with subprocess.Popen(command, env=variables, cwd=home, stdout=subprocess.DEVNULL) as process:
            try:
                while process.poll() is None and not is_listening(port):
                    time.sleep(0.05)
                yield Server(name, process, port, tool, argument)
            finally:
                process.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--fixture", default="target/debug/sandal-fixture", help="lends the tests' PostgreSQL shop")
    parser.add_argument("--toolbox", type=Path, required=True, help="the Python environment that has toolbox-server")
    parser.add_argument("--callers", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    lender = subprocess.Popen([options.fixture, "postgres"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with lender, tempfile.TemporaryDirectory() as home:
        url = f"{next(iter(lender.stdout or [])).strip()}?sslmode=disable"
        ours, theirs = (
            {read: load(server, read, options.callers, options.seconds) for read in READS}
            for server in servers(options, url, home)
        )
    for read in READS:
        print(f"{read}: {ours[read] / theirs[read]:.2f} times Toolbox's")


if __name__ == "__main__":
    main()

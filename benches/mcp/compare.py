"""Drives `sandal-db mcp`, dbhub and Toolbox on the same PostgreSQL shop: start, reads and memory, on Linux.

Each server gets sockets for its standard streams, as a Node client gives it. A call is timed from writing the request
to having parsed the response. Start is the time from spawning to the first row read, so connecting counts for all.
"""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peers import ROOMY_POLICY, toolbox_command

DBHUB = Path(__file__).resolve().parent / "node_modules/@bytebase/dbhub/dist/index.js"
COLUMNS = "id, user_id, status, placed_at"
FIGURES = ("start (ms)", "point read (ms)", "1,000 rows (ms)", "of 4 columns (ms)", "memory (MiB)", "of it heap (MiB)")


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]
    tool: str
    argument: str


class Session:
    def __init__(self, contender: Contender, home: str) -> None:
        self.contender, self.last_id = contender, 0
        (self.requests, its_input), (responses, its_output) = socket.socketpair(), socket.socketpair()
        with its_input, its_output, responses:
            streams: dict[str, Any] = {"stdin": its_input, "stdout": its_output, "stderr": subprocess.DEVNULL}
            self.process = subprocess.Popen(contender.command, env={"HOME": home}, cwd=home, **streams)
            self.responses = responses.makefile("rb", buffering=1 << 20)
        client = {"name": "benchmark", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self.send({"method": "notifications/initialized"})
        self.request("tools/list", {})

    def send(self, message: dict[str, Any]) -> None:
        self.requests.sendall(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def request(self, method: str, params: dict[str, Any]) -> Any:
        self.last_id += 1
        self.send({"id": self.last_id, "method": method, "params": params})
        return json.loads(self.responses.readline())["result"]

    def read(self, query: str, rows: int) -> float:
        """The milliseconds that a read takes. It must return that many rows."""
        start = time.perf_counter()
        result = self.request(
            "tools/call", {"name": self.contender.tool, "arguments": {self.contender.argument: query}}
        )
        elapsed = time.perf_counter() - start
        text = result["content"][0]["text"]
        # Toolbox sends each row as a content of its own.
        given = len(result["content"]) if self.contender.name == "Toolbox" else count_rows(json.loads(text))
        if result.get("isError") or given != rows:
            sys.exit(f"{self.contender.name} did not return {rows} rows: {text[:300]}")
        return elapsed * 1000

    def close(self) -> dict[str, float]:
        """Ends the server, and gives its peak resident memory, and the part that is not pages of its program."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        self.process.terminate()
        self.process.wait()
        self.requests.close()
        self.responses.close()
        fields = {"memory (MiB)": "VmHWM:", "of it heap (MiB)": "RssAnon:"}
        return {figure: int(status.split(field)[1].split()[0]) / 1024 for figure, field in fields.items()}


def count_rows(output: Any) -> int:
    """The length of the first `rows` at any depth, since the two servers nest them differently."""
    if isinstance(output, dict):
        return len(output["rows"]) if "rows" in output else count_rows(list(output.values()))
    return sum(map(count_rows, output)) if isinstance(output, list) else 0


def measure(contenders: list[Contender], rounds: int, home: str) -> dict[tuple[str, str], list[float]]:
    """Interleaves the servers, and never repeats a query."""
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    for contender in contenders * 5:
        start = time.perf_counter()
        session = Session(contender, home)
        session.read("SELECT 1", 1)
        samples[contender.name, "start (ms)"].append((time.perf_counter() - start) * 1000)
        session.close()
    sessions = [Session(contender, home) for contender in contenders]
    reads = [
        ("point read (ms)", "*", "id = {}", 1, rounds * 5),
        ("1,000 rows (ms)", "*", "id >= {} ORDER BY id LIMIT 1000", 1000, rounds),
        ("of 4 columns (ms)", COLUMNS, "id >= {} ORDER BY id LIMIT 1000", 1000, rounds),
    ]
    for figure, columns, condition, rows, count in reads:
        for number in range(1, count + 1):
            for session in sessions:
                query = f"SELECT {columns} FROM orders WHERE {condition.format(number)}"
                samples[session.contender.name, figure].append(session.read(query, rows))
    for session in sessions:
        for figure, mebibytes in session.close().items():
            samples[session.contender.name, figure].append(mebibytes)
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--fixture", default="target/debug/sandal-fixture", help="lends the tests' PostgreSQL shop")
    parser.add_argument("--node", type=Path, required=True, help="Node 22 or later, for dbhub")
    parser.add_argument("--toolbox", type=Path, required=True, help="the Python environment that has toolbox-server")
    parser.add_argument("--rounds", type=int, default=300)
    options = parser.parse_args()
    lender = subprocess.Popen([options.fixture, "postgres"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with lender, tempfile.TemporaryDirectory() as home:
        url = f"{next(iter(lender.stdout or [])).strip()}?sslmode=disable"
        Path(home, "policy.toml").write_text(ROOMY_POLICY)
        serve = [str(options.binary.resolve()), "mcp", url, "--policy", "policy.toml"]
        ours = Contender("sandal-db", serve, "db_query", "query")
        toolbox = Contender("Toolbox", [*toolbox_command(options.toolbox, url, home), "--stdio"], "execute_sql", "sql")
        # Read-only, as ours is.
        settings = Path(home, "dbhub.toml")
        tool = '[[tools]]\nname = "execute_sql"\nsource = "shop"\nreadonly = true\nmax_rows = 1000\n'
        settings.write_text(f'[[sources]]\nid = "shop"\ndsn = {json.dumps(url)}\n{tool}')
        command = [str(options.node.resolve()), str(DBHUB), "--transport", "stdio", "--config", str(settings)]
        samples = measure([ours, Contender("dbhub", command, "execute_sql", "sql"), toolbox], options.rounds, home)
    print(f"{'median':<18} {'sandal-db':>10} {'dbhub':>10} {'ratio':>7} {'Toolbox':>10} {'ratio':>7}")
    for figure in FIGURES:
        own, *peers = (statistics.median(samples[name, figure]) for name in ("sandal-db", "dbhub", "Toolbox"))
        print(f"{figure:<18} {own:10.2f}", *(f"{peer:10.2f} {peer / own:6.1f}x" for peer in peers))


if __name__ == "__main__":
    main()

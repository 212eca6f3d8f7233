"""Times `sandal-db check` from start to exit beside `node -e 0`, and measures the idle shell's memory on Linux."""

import argparse
import os
import pty
import select
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKS = {
    "PostgreSQL read": ["SELECT id, email FROM users WHERE created_at > $1 ORDER BY id"],
    "PostgreSQL write": ["--mode", "read-write", "DELETE FROM orders o USING users u WHERE u.id = o.user_id"],
    "MySQL read": ["--dialect", "mysql", "SELECT id, email FROM users WHERE age > ?"],
    "MongoDB read": ["--dialect", "mongodb", "db.users.find({age: {$gt: 30}})"],
}


def median_times(commands: dict[str, list[str]], rounds: int, environment: dict[str, str]) -> dict[str, float]:
    """Interleaves the commands, so that a busy machine slows them all alike."""
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            start = time.perf_counter()
            done = subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False)
            times[name].append(time.perf_counter() - start)
            if done.returncode not in {0, 3}:
                sys.exit(f"{name} exited with {done.returncode}")
    return {name: statistics.median(samples) for name, samples in times.items()}


def await_prompt(terminal: int) -> None:
    """Reads until the prompt is up and the shell is quiet, answering the line editor's questions about the cursor."""
    seen = b""
    while select.select([terminal], [], [], 0.5 if b"sandal [" in seen else 30)[0]:
        chunk = os.read(terminal, 65536)
        os.write(terminal, b"\x1b[1;1R" * chunk.count(b"\x1b[6n"))
        seen += chunk
    if b"sandal [" not in seen:
        sys.exit(f"the shell showed no prompt: {seen!r}")


def idle_mebibytes(binary: str, url: str, environment: dict[str, str]) -> float:
    """The shell's resident memory at its prompt, after one query."""
    child, terminal = pty.fork()
    if child == 0:
        os.execve(binary, [binary, url], environment)
    await_prompt(terminal)
    os.write(terminal, b"SELECT 1\r")
    await_prompt(terminal)
    status = Path(f"/proc/{child}/status").read_text()
    os.write(terminal, b"exit\r")
    os.close(terminal)
    os.waitpid(child, 0)
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--url", help="the database that the shell idles on (default: an empty SQLite file)")
    parser.add_argument("--rounds", type=int, default=100)
    options = parser.parse_args()
    binary, node = str(options.binary.resolve()), shutil.which("node") or sys.exit("node is not installed")
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "TERM": "xterm"}
        commands = {name: [binary, "check", *arguments] for name, arguments in CHECKS.items()}
        times = median_times({"node -e 0": [node, "-e", "0"], **commands}, options.rounds, environment)
        for name, seconds in times.items():
            print(f"{name:<18} {seconds * 1000:6.2f} ms  {times['node -e 0'] / seconds:5.1f}x")
        print("target: every check at least 4x")
        sqlite3.connect(f"{home}/idle.db").execute("CREATE TABLE t (id)").connection.close()
        idle = idle_mebibytes(binary, options.url or f"{home}/idle.db", environment)
        print(f"idle shell {idle:.1f} MiB (target: under 30)")


if __name__ == "__main__":
    main()

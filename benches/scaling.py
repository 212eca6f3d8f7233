"""How a check's time and memory grow with its input, and how quickly input past a limit is refused.

    python3 benches/scaling.py target/release/sandal-db

Each input gets a process of its own, under a cap on memory and time, with access rules on.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

MEMORY_CAP, SECONDS_CAP = 1 << 30, 30
POLICY = 'mode = "read-write"\n[access]\ndeny_columns = ["users.password_hash"]\n'
SQL = ["postgres", "mysql", "sqlite"]
# Ten times the input may cost this many times as much, which leaves room for noise and none for a square.
MOST_GROWTH = 25
QUICK_SECONDS = 0.5
MOST_MEBIBYTES = 150
Shape = Callable[[int], str]


def chain(item: str, separator: str, start: str = "", end: str = "") -> Shape:
    """Repeats `item`, with its number in place of `#`."""
    return lambda n: start + separator.join(item.replace("#", str(i)) for i in range(n)) + end


def nest(start: str, opening: str, core: str, closing: str, end: str = "") -> Shape:
    """Wraps `core` again and again."""
    return lambda n: start + opening * n + core + closing * n + end


# Each shape's name, its smaller size, and its text.
GROWING_SQL = [
    ("IN list", 5000, chain("#", ",", "DELETE FROM t WHERE id IN (", ")")),
    ("UNION branches", 50, chain("SELECT id FROM users WHERE id = #", " UNION ")),
    ("concatenation", 50, chain("a#", " || ", "UPDATE t SET a = ", " WHERE id = 1")),
    ("OR terms", 500, chain("(a = # AND b <> #)", " OR ", "DELETE FROM t WHERE ")),
    ("select list", 700, chain("lower(a#) AS b#", ",", "SELECT ", " FROM users")),
    ("inserted rows", 2000, chain("(#, 'a')", ",", "INSERT INTO t VALUES ")),
    ("CASE arms", 1500, chain("WHEN # THEN a#", " ", "UPDATE t SET a = CASE id ", " END WHERE id > 0")),
    ("CTEs", 500, chain("c# AS (SELECT id FROM users)", ",", "WITH ", " SELECT 1")),
    ("tables", 1200, chain("t# a#", ",", "SELECT * FROM ")),
    ("denied columns", 1000, chain("password_hash AS a#", ",", "SELECT ", " FROM users")),
    ("unknown functions", 1400, chain("f#()", ",", "SELECT ")),
    ("statements", 400, chain("SELECT #", ";")),
    ("comments", 5000, chain("/* # */", " ", "SELECT 1 ")),
    ("nested subqueries", 2, nest("DELETE FROM t WHERE id IN ", "(SELECT id FROM t WHERE id IN ", "(1)", ")")),
    ("nested joins", 2, nest("SELECT 1 FROM ", "(", "t", " JOIN u ON 1 = 1)")),
    ("nested casts", 2, nest("SELECT ", "CAST(", "1", " AS CHAR)")),
]
GROWING_MONGODB = [
    ("$in list", 5000, chain("#", ",", "db.t.deleteMany({n: {$in: [", "]}})")),
    ("$or terms", 2000, chain('{"a": #}', ",", '{"delete": "t", "deletes": [{"limit": 0, "q": {"$or": [', "]}}]}")),
    ("keys", 5000, chain("k#: 1", ",", "db.t.find({", "})")),
    ("stages", 1000, chain('{$set: {a#: "$b"}}', ",", "db.users.aggregate([", "])")),
    ("inserted documents", 2000, chain("{n: #}", ",", "db.t.insertMany([", "])")),
    ("bulk operations", 500, chain("{deleteOne: {filter: {n: #}}}", ",", "db.t.bulkWrite([", "])")),
    ("nested filters", 3, nest("db.t.deleteMany(", "{$nor: [", "{a: 1}", "]}", ")")),
]
# Each is close to 1 MiB, and must stay under `MOST_MEBIBYTES`.
LARGEST_SQL = [
    ("1 MiB of values", 500_000, chain("1", ",", "DELETE FROM t WHERE id IN (", ")")),
    ("1 MiB of rows", 250_000, chain("(1)", ",", "INSERT INTO t VALUES ")),
    ("1 MiB of columns", 500_000, chain("a", ",", "SELECT * FROM users WHERE id IN (", ")")),
    ("1 MiB of terms", 50_000, chain("id = # OR", " ", "DELETE FROM users WHERE ", " id = 0")),
    ("1 MiB of wide rows", 52_000, chain("(1,1,1,1,1,1,1,1,1)", ",", "INSERT INTO t VALUES ")),
    ("1 MiB of calls", 45_000, chain("(#, lower('name'))", ",", "INSERT INTO t VALUES ")),
    ("1 MiB of sums", 52_000, chain("a+a+a+a+a+a+a+a+a+a", ",", "SELECT ")),
    ("1 MiB of subqueries", 95_000, chain("(SELECT 1)", ",", "SELECT ")),
]
# The largest of each that gets a verdict of its own must stay under `MOST_MEBIBYTES` too.
DENSE_SQL = [
    ("most names", chain("a", ",", "SELECT * FROM users WHERE id IN (", ")")),
    ("most terms", chain("id = #", " OR ", "DELETE FROM users WHERE ")),
    ("most sort keys", chain("1", ",", "SELECT * FROM users ORDER BY ")),
    ("most tables", chain("t", ",", "SELECT * FROM users, ")),
    ("most table functions", chain("f()", ",", "SELECT * FROM users, ")),
    ("most subqueries", chain("(VALUES (1))", ",", "DELETE FROM users WHERE id IN (", ")")),
    ("most plain sums", chain("a+a+a+a+a+a+a+a+a+a", ",", "SELECT ")),
]
EXCESSIVE_SQL = [
    ("2 MiB of text", 2 << 20, nest("SELECT '", "a", "", "", "'")),
    ("brackets", 400_000, nest("SELECT ", "(", "1", ")")),
    ("subqueries", 50_000, nest("", "SELECT (", "1", ")")),
    ("NOTs", 200_000, nest("DELETE FROM t WHERE ", "NOT ", "a", "")),
    ("sums", 400_000, nest("DELETE FROM t WHERE 1", "+a", "", "")),
    ("UNIONs", 60_000, nest("INSERT INTO t SELECT 1", " UNION SELECT 1", "", "")),
    ("CASEs", 30_000, nest("SELECT ", "CASE WHEN a THEN ", "1", " END")),
    ("unclosed casts", 40, nest("SELECT ", "CAST(", "1", "")),
    ("unclosed CASEs", 40, nest("SELECT ", "CASE NOT ", "1", "")),
    ("unclosed joins", 40, nest("SELECT 1 FROM ", "((SELECT 1 FROM ", "", "")),
]
EXCESSIVE_MONGODB = [
    ("2 MiB of text", 2 << 20, nest("db.t.find({a: '", "a", "", "", "'})")),
    ("arrays", 400_000, nest('{"find": ', "[", "", "]", "}")),
    ("documents", 200_000, nest("db.t.find(", "{a:", "1", "}", ")")),
    ("brackets", 400_000, nest("db.t.find({a: ", "(", "1", ")", "})")),
    ("signs", 400_000, nest("db.t.find({a: ", "- ", "1", "", "})")),
]


@dataclass
class Cost:
    """What one check took, and its tier; `killed` if it hit a cap."""

    tier: str
    seconds: float = SECONDS_CAP
    kibibytes: int = MEMORY_CAP >> 10

    def __str__(self) -> str:
        return f"{self.tier:11}{self.seconds * 1e3:8.1f} ms {self.kibibytes / 1024:6.1f} MiB"


def cap() -> None:
    """Runs in the child, before the command."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_CAP, SECONDS_CAP))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def processor_seconds(pid: int) -> float:
    """The time that a process has run, which other load does not inflate, once it is waiting for input."""
    while Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("R"):
        time.sleep(0.001)
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def measure(command: list[str], query: str) -> Cost:
    """The best of three checks, and the growth of the process's peak memory."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={}, preexec_fn=cap) as child:

        def ask(text: str) -> Cost:
            assert child.stdin and child.stdout
            line, start = json.dumps({"query": text}).encode() + b"\n", processor_seconds(child.pid)
            child.stdin.write(line)
            child.stdin.flush()
            answer = child.stdout.readline()
            seconds = processor_seconds(child.pid) - start
            if not answer:
                raise ChildProcessError
            peak = Path(f"/proc/{child.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            return Cost(json.loads(answer)["tier"], seconds, int(peak))

        try:
            idle = ask("DELETE FROM t WHERE id = 1").kibibytes
            costs = [ask(query) for _ in range(3)]
        except ChildProcessError:
            return Cost("killed")
    return Cost(costs[0].tier, min(cost.seconds for cost in costs), costs[0].kibibytes - idle)


def largest_accepted(command: list[str], shape: Shape) -> int:
    """About the largest size that is not too long. The refusal points at the token where the room ran out."""
    size = 1 << 19
    while len(query := shape(size)) > 1 << 20:
        size = size * 9 // 10
    answer = subprocess.run(command, input=json.dumps({"query": query}) + "\n", capture_output=True, text=True, env={})
    ends = [it["span"]["start"] for it in json.loads(answer.stdout)["findings"] if it["rule"] == "query-too-long"]
    while ends and len(shape(size)) > ends[0]:
        size = size * 49 // 50
    return size


def report(command: list[str], is_sql: bool) -> Iterator[tuple[bool, str]]:
    """Whether each shape of input is in order, and its figures."""
    for name, size, shape in GROWING_SQL if is_sql else GROWING_MONGODB:
        small, large = measure(command, shape(size)), measure(command, shape(size * 10))
        # Memory comes in pages and arenas, so a small input's share is rounded up.
        slower, larger = large.seconds / small.seconds, large.kibibytes / max(small.kibibytes, 1024)
        holds = large.tier == small.tier != "killed" and max(slower, larger) <= MOST_GROWTH
        yield holds, f"{name:20}{size * 10:8} {large}  time x{slower:<5.1f} memory x{larger:.1f}"
    for name, size, shape in LARGEST_SQL if is_sql else []:
        cost = measure(command, shape(size))
        yield cost.kibibytes < MOST_MEBIBYTES << 10, f"{name:20}{size:8} {cost}"
    for name, shape in DENSE_SQL if is_sql else []:
        size = largest_accepted(command, shape)
        cost = measure(command, shape(size))
        yield cost.kibibytes < MOST_MEBIBYTES << 10, f"{name:20}{size:8} {cost}"
    for name, size, shape in EXCESSIVE_SQL if is_sql else EXCESSIVE_MONGODB:
        cost = measure(command, shape(size))
        yield cost.tier == "invalid" and cost.seconds < QUICK_SECONDS, f"{name:20}{size:8} {cost}"


def main(binary: str) -> int:
    """Prints a line for each dialect and shape, and fails if any misses its target."""
    misses = 0
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as policy:
        print(POLICY, file=policy, flush=True)
        for dialect in [*SQL, "mongodb"]:
            command = [binary, "check", "--jsonl", "--dialect", dialect, "--policy", policy.name]
            for holds, line in report(command, dialect in SQL):
                print(f"{'ok  ' if holds else 'MISS'} {dialect:9}{line}", flush=True)
                misses += not holds
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)

"""What the Python comparisons share."""

import json
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

SHORT = "--short" in sys.argv
ROUNDS = 5 if SHORT else 300
CASES = Path(__file__).parents[2] / "tests/cases/postgres.jsonl"

Call = Callable[[str], object]


def load(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def timed(call: Call, query: str, times: int = 1) -> float:
    repeats = [query] * times
    start = perf_counter()
    for each in repeats:
        call(each)
    return (perf_counter() - start) / times


async def waited(work: Awaitable[object]) -> float:
    start = perf_counter()
    await work
    return perf_counter() - start


def report(name: str, peer: str, ours: float, theirs: float) -> None:
    times = f"sandal {ours * 1e6:9.1f} µs   {peer:<14} {theirs * 1e6:9.1f} µs"
    ratio = f"{theirs / ours:5.2f} times as fast" if ours <= theirs else f"{ours / theirs:5.2f} times as long"
    print(f"{name:<52} {times}   {ratio}")


def report_reads(name: str, pairs: list[tuple[float, float]]) -> None:
    report(name, "psycopg", *map(median, zip(*pairs, strict=True)))
    report("  at best", "psycopg", *map(min, zip(*pairs, strict=True)))


def compare_checks(name: str, queries: list[str], check: Call, peer: str, peers_check: Call, times: int = 1) -> None:
    """Each query's best time over several passes, and then the median query."""
    sides = [check, peers_check]
    passes = [[[timed(side, q, times) for q in queries] for side in sides] for _ in range(1 if SHORT else 9)]
    ours, theirs = (median(map(min, zip(*side, strict=True))) for side in zip(*passes, strict=True))
    report(f"check: {name} ({len(queries)})", peer, ours, theirs)

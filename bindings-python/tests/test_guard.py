import copy
import json
import os
import pickle
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import get_args

import pytest
from sandal_db import ApprovalError, BlockedError, ConfigError, Guard, Tier, UsageError
from support import BUILT, ROOT, bare_environment


def timeless(verdict):
    """`new Date()` differs between two checks."""
    return re.sub(r"\b\d{13}\b", "0", json.dumps(verdict))


@pytest.mark.parametrize("mode", ["read-only", "read-write"])
def test_verdicts_are_those_of_rust(dialect, mode, tmp_path):
    with open(ROOT / f"tests/cases/{dialect}.jsonl", encoding="utf-8") as lines:
        queries = [json.loads(line)["query"] for line in lines]
    answers = subprocess.check_output(
        [BUILT / "sandal-db", "check", "--jsonl", "--dialect", dialect, "--mode", mode],
        input="".join(json.dumps({"query": query}) + "\n" for query in queries).encode(),
        env=bare_environment(tmp_path),
    )
    guard = Guard(dialect, mode=mode)
    for query, answer in zip(queries, answers.splitlines(), strict=True):
        expected, verdict = json.loads(answer), guard.check(query)
        for finding in expected["findings"]:
            if "span" in finding:
                finding["span"] = {end: len(query.encode()[:at].decode()) for end, at in finding["span"].items()}
        assert timeless(verdict.to_dict()) == timeless(expected), query
        for name, value in verdict.to_dict().items():
            if name not in ("findings", "dry_run"):
                assert getattr(verdict, name) == value, query
        assert [finding.rule for finding in verdict.findings] == [each["rule"] for each in expected["findings"]]
        assert [count.params for count in verdict.dry_run] == [each["params"] for each in expected["dry_run"]]
        assert verdict.tier in get_args(Tier)


def test_spans_index_the_string():
    query = "SELECT '😀é', pg_sleep(1)"
    start, end = Guard("postgres").check(query).findings[0].span
    assert query[start:end].startswith("pg_sleep")


def test_only_an_allowed_verdict_is_true():
    guard = Guard("postgres", mode="read-write")
    queries = ["SELECT 1", "DELETE FROM t WHERE id = 1", "DROP DATABASE d"]
    assert [bool(guard.check(query)) for query in queries] == [True, False, False]


def test_enforce_gives_the_query_or_raises():
    guard = Guard("postgres", mode="read-write")
    assert guard.enforce("SELECT * FROM t") == "SELECT * FROM t LIMIT 100"
    with pytest.raises(ApprovalError):
        guard.enforce("DELETE FROM t WHERE id = 1")
    with pytest.raises(BlockedError) as caught:
        guard.enforce("SELECT pg_sleep(9)")
    error = caught.value
    assert (error.code, error.verdict.tier) == ("blocked", "forbidden")
    assert error.verdict.findings[0].hint in str(error)
    again = pickle.loads(pickle.dumps(error))
    assert (type(again), str(again), again.code) == (BlockedError, str(error), "blocked")


def test_a_count_applies_the_threshold():
    guard = Guard("postgres", mode="read-write", threshold=5, decisions={"mutation": "allow"})
    verdict = guard.check("DELETE FROM t WHERE id > 0")
    assert [verdict.decision, verdict.counted(5).decision] == ["confirm", "allow"]
    assert verdict.counted(5, cascaded=1).dangerous
    assert verdict.counted(6, table_rows=6).phrase == "DELETE ALL"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keywords_go_over_a_file(tmp_path, encoding):
    file = tmp_path / "policy.toml"
    file.write_bytes('[access]\r\ndeny_tables = ["keys"]\r\n[limits]\r\ndefault_rows = 7\r\n'.encode(encoding))
    guard = Guard("sqlite", file, access={"deny_columns": {"users.hash"}}, limits={"timeout": timedelta(seconds=2)})
    assert guard.check("SELECT id FROM users").row_limit == 7
    assert not guard.check("SELECT id FROM keys")
    assert not guard.check("SELECT hash FROM users")
    assert guard.policy["limits"]["timeout"] == "2s"


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (["oracle"], {}, "unknown dialect `oracle`"),
        (["sqlite"], {"treshold": 1}, "did you mean `threshold`"),
        (["sqlite"], {"access": {"deny_tables": "keys"}}, "deny_tables"),
        (["sqlite"], {"limits": {"timeout": 5}}, "with its unit"),
        (["sqlite"], {"threshold": object()}, "`object`"),
        (["sqlite", {"decisions": {"wipe": "allow"}}], {}, "can never be"),
        (["sqlite", "missing.toml"], {}, "cannot read the policy `missing.toml`"),
        (["sqlite", 7], {}, "bad policy"),
    ],
)
def test_a_bad_policy_names_its_fault(arguments, keywords, message):
    with pytest.raises(ConfigError, match=message):
        Guard(*arguments, **keywords)


@pytest.mark.parametrize(
    "arguments", [[None], [b"SELECT 1"], ["SELECT '\ud800'"], [{"find": "users"}], ["SELECT $1", [1]]]
)
def test_a_sql_guard_takes_only_text(arguments):
    with pytest.raises(UsageError):
        Guard("postgres").check(*arguments)


def test_extreme_input_is_a_verdict():
    guard = Guard("postgres")
    for query in ["", "SELECT \0", "SELECT " + "(" * 50_000, "SELECT " + "1," * 600_000 + "1"]:
        assert guard.check(query).tier == "invalid"


def test_a_guard_serves_threads_pickles_and_forks():
    guard = Guard("postgres", limits={"default_rows": 3})
    queries = [f"SELECT {n} FROM t WHERE note = '{'x' * 40 * n}'" for n in range(200)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(guard.enforce, queries)) == [f"{query} LIMIT 3" for query in queries]
    assert pickle.loads(pickle.dumps(guard)).check(queries[0]) == copy.deepcopy(guard.check(queries[0]))
    if (child := os.fork()) == 0:
        os._exit(guard.check(queries[0]).row_limit)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


def test_reprs():
    guard = Guard("mysql")
    assert repr(guard) == "<Guard mysql read-only>"
    assert repr(guard.check("SELECT a FROM t")) == "<Verdict allow read: 'SELECT a FROM t LIMIT 100'>"
    assert repr(guard.check("DROP TABLE t")).startswith("<Verdict block destructive: ")


def test_one_row_more_shows_whether_the_limit_cut_a_result():
    guard = Guard("postgres", mode="read-write", limits={"max_rows": 200})
    for query, limited, plus_one in [
        ("SELECT a FROM t", True, "SELECT a FROM t LIMIT 101"),
        ("SELECT a FROM t LIMIT 500", True, "SELECT a FROM t LIMIT 201"),
        ("SELECT a FROM t LIMIT 5", False, "SELECT a FROM t LIMIT 5"),
        ("DELETE FROM t WHERE a = 1", False, None),
    ]:
        verdict = guard.check(query)
        assert (verdict.limited, verdict.query_plus_one) == (limited, plus_one)


def test_a_script_is_split_where_the_engine_would():
    script = "SELECT '😀;'; -- one;\nDO $$ BEGIN NULL; END $$;\n\nSELECT 'é"
    statements = Guard("postgres").split(script)
    assert [each.text for each in statements] == ["SELECT '😀;'", "DO $$ BEGIN NULL; END $$", "SELECT 'é"]
    assert [script[slice(*each.span)] for each in statements] == [each.text for each in statements]
    assert [each.complete for each in statements] == [True, True, False]

import doctest
import re
import runpy
import subprocess
import sys

import psycopg
import pytest
import sandal_db
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from support import BUILT, ROOT, bare_environment

EXAMPLES = ROOT / "bindings-python/examples"
CONFIG = {"configurable": {"thread_id": "1"}}


def test_the_manual(tmp_path, monkeypatch):
    demo = [BUILT / "sandal-db", "demo"]
    subprocess.run(demo, cwd=tmp_path, env=bare_environment(tmp_path), input=b"", capture_output=True, check=True)
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    assert "```python" not in manual, "only `pycon` blocks are run"
    tools = (ROOT / "docs/domain-tools.md").read_text(encoding="utf-8")
    (tmp_path / "shop.toml").write_text(re.search(r"```toml\n(.*?)```", tools, re.S)[1])
    text = "\n".join([sandal_db.__doc__, *re.findall(r"```pycon\n(.*?)```", manual, re.S)])
    test = doctest.DocTestParser().get_doctest(text, {"Guard": sandal_db.Guard}, "python.md", None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert (result.failed, result.attempted > 20) == (0, True)


def test_psycopg(fresh):
    url = fresh("postgres")
    output = subprocess.check_output([sys.executable, EXAMPLES / "guard_psycopg.py", url], input="y\n", text=True)
    assert output.startswith("100 rows, and more exist\nblocked (forbidden)")
    assert output.endswith("Change 3 rows? 3 changed\n")

    example = runpy.run_path(EXAMPLES / "guard_psycopg.py")
    with psycopg.connect(url, autocommit=True) as plain:
        like = "SELECT id FROM users WHERE email LIKE '%%@%%' AND id = %s"
        assert example["read"](plain, like, [1]) == ([(1,)], False)

        def approve_as_more_arrive(rows):
            return plain.execute("UPDATE users SET name = 'x' WHERE id = 1")

        with pytest.raises(PermissionError, match="1 rows, but 0"):
            example["write"](plain, "UPDATE users SET age = %s WHERE name = %s", [-1, "x"], approve_as_more_arrive)
        assert plain.execute("SELECT count(*) FROM users WHERE age = -1").fetchone() == (0,)


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        assert "db_execute" in [tool["name"] for tool in tools]
        return self


@pytest.mark.parametrize(
    ("by", "arrivals", "told", "left"),
    [
        ("ana", 0, "changed 2 rows", 0),
        ("ana", 1, "changed 2 rows", 1),
        (None, 0, "the person declined", 2),
    ],
)
def test_langgraph(fresh, by, arrivals, told, left):
    def asks(name, **arguments):
        return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": name}])

    count = "SELECT count(*) FROM orders WHERE status = 'stale'"
    update = asks("db_execute", query="UPDATE orders SET status = 'cancelled' WHERE status = $1", params=["stale"])
    model = ScriptedModel(messages=iter([asks("db_query", query=count), update, AIMessage("Done.")]))
    url = fresh("postgres")
    with sandal_db.connect(url, mode="read-write") as db, psycopg.connect(url, autocommit=True) as plain:
        plain.execute("UPDATE orders SET status = 'stale' WHERE id <= 2")
        agent = runpy.run_path(EXAMPLES / "langgraph_agent.py")["build"](model, db, InMemorySaver())
        state = agent.invoke({"messages": [("user", "Cancel the stale orders")]}, CONFIG)
        assert '"rows":[[2]]' in state["messages"][2].content
        assert state["__interrupt__"][0].value["rows"] == 2

        plain.execute("UPDATE orders SET status = 'stale' WHERE id <= %s", [2 + arrivals])
        *_, result, answer = agent.invoke(Command(resume={"by": by}), CONFIG)["messages"]
        assert (result.content[: len(told)], answer.content) == (told, "Done.")
        assert plain.execute(count).fetchone() == (left,)

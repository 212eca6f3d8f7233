"""A LangGraph agent whose write waits on an interrupt, and is then held to the rows that the person saw.

    agent = build(model, connect(url, mode="read-write"), InMemorySaver())
    state = agent.invoke({"messages": [("user", "Cancel order 7")]}, config)
    print(state["__interrupt__"][0].value["preview"])
    agent.invoke(Command(resume={"by": "ana"}), config)    # or resume={"by": None} to decline

LangGraph runs an interrupted node again from its start. A preview made in that node would be made twice, and the second
count is not the one that the person saw. So one node previews and saves the preview in the state, and the next asks.
"""

from typing import Any

import sandal_db
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import interrupt
from sandal_db import Approval, Connection, SandalError


class State(MessagesState):
    waiting: list[tuple[str, str]]
    """The id of each tool call that waits for a person, with the JSON of its preview."""


def build(model: BaseChatModel, db: Connection, checkpointer: BaseCheckpointSaver[Any]) -> CompiledStateGraph[State]:
    tools = {tool.name: tool for tool in sandal_db.tools(db)}
    specs = [{"name": t.name, "description": t.description, "parameters": t.input_schema} for t in tools.values()]
    bound = model.bind_tools(specs)

    def think(state: State) -> dict[str, Any]:
        return {"messages": [bound.invoke(state["messages"])]}

    def act(state: State) -> dict[str, Any]:
        messages, waiting = [], []
        for call in requested(state):
            name, arguments = call["name"], call["args"]
            try:
                if name == "db_execute":
                    preview = db.preview(arguments.get("query", ""), arguments.get("params") or [])
                    waiting.append((call["id"], preview.to_json()))
                    continue
                result = tools[name](**arguments) if name in tools else f"there is no tool `{name}`"
            except SandalError as error:
                result = str(error)
            messages.append(ToolMessage(result, tool_call_id=call["id"]))
        return {"messages": messages, "waiting": waiting}

    def ask(state: State) -> dict[str, Any]:
        (call_id, saved), *rest = state["waiting"]
        try:
            preview = db.load_preview(saved)
            answer = interrupt({"preview": str(preview), "rows": preview.affected, "phrase": preview.phrase})
            if answer["by"]:
                outcome = db.execute(preview, Approval(by=answer["by"], phrase=answer.get("phrase")))
                result = f"changed {outcome.affected} rows"
            else:
                db.decline(preview)
                result = "the person declined; nothing was changed"
        except SandalError as error:
            result = str(error)
        return {"messages": [ToolMessage(result, tool_call_id=call_id)], "waiting": rest}

    graph = StateGraph(State).add_node(think).add_node(act).add_node(ask)
    graph.add_edge(START, "think")
    graph.add_conditional_edges("think", lambda state: "act" if requested(state) else END)
    for node in ("act", "ask"):
        graph.add_conditional_edges(node, lambda state: "ask" if state["waiting"] else "think")
    return graph.compile(checkpointer=checkpointer)


def requested(state: State) -> list[Any]:
    last = state["messages"][-1]
    return last.tool_calls if isinstance(last, AIMessage) else []

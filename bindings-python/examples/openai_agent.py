"""An OpenAI Agents SDK agent whose write is previewed first, so that the person approves what it will change.

    async with connect_async(url, mode="read-write") as db:
        print(await answer("gpt-6.2-sol", db, "Cancel order 7", ask))

With `needs_approval=True` the SDK would stop before the tool runs, when only the statement's text is known. Here the
hook that decides whether to stop makes the preview, and the tool executes that same preview once it is approved.
"""

import json
from collections.abc import Awaitable, Callable
from typing import Any

import sandal_db
from agents import Agent, FunctionTool, Model, RunContextWrapper, Runner
from agents.tool_context import ToolContext
from sandal_db import Approval, AsyncConnection, AsyncTool, Preview, SandalError

Ask = Callable[[Preview], Awaitable[Approval | None]]
"""Shows `str(preview)` to a person, and gives their approval, or None if they decline."""


def as_function(tool: AsyncTool) -> FunctionTool:
    async def invoke(context: ToolContext[Any], arguments: str) -> str:
        return await tool(**json.loads(arguments))

    return FunctionTool(tool.name, tool.description, tool.strict_schema, invoke)


class Writes:
    """The `db_execute` tool, and each of its calls between the preview and the answer, by the call's id."""

    def __init__(self, db: AsyncConnection, definition: AsyncTool) -> None:
        self.db = db
        self.previews: dict[str, Preview | SandalError] = {}
        self.approvals: dict[str, Approval] = {}
        self.tool = FunctionTool(
            definition.name, definition.description, definition.strict_schema, self.execute, needs_approval=self.preview
        )

    async def preview(self, context: RunContextWrapper[Any], arguments: dict[str, Any], call: str) -> bool:
        # The SDK may ask again when the run resumes. A second preview would not be the one that the person saw.
        if call not in self.previews:
            steps = [(step.get("query"), step.get("params") or []) for step in arguments.get("steps") or [arguments]]
            try:
                self.previews[call] = await self.db.preview(steps)
            except SandalError as error:
                self.previews[call] = error
        preview = self.previews[call]
        return isinstance(preview, Preview) and preview.needs_approval

    async def execute(self, context: ToolContext[Any], arguments: str) -> str:
        preview = self.previews.pop(context.tool_call_id)
        if isinstance(preview, SandalError):
            return str(preview)
        try:
            outcome = await self.db.execute(preview, self.approvals.pop(context.tool_call_id, None))
        except SandalError as error:
            return str(error)
        return f"changed {outcome.affected} rows"

    async def is_approved(self, call: str, ask: Ask) -> bool:
        preview = self.previews[call]
        assert isinstance(preview, Preview)
        if approval := await ask(preview):
            self.approvals[call] = approval
        else:
            await self.db.decline(preview)
            del self.previews[call]
        return approval is not None


async def answer(model: str | Model, db: AsyncConnection, question: str, ask: Ask) -> str:
    tools = {tool.name: tool for tool in sandal_db.async_tools(db, approve=ask)}
    writes = Writes(db, tools.pop("db_execute"))
    agent = Agent[Any]("Database assistant", model=model, tools=[*map(as_function, tools.values()), writes.tool])
    result = await Runner.run(agent, question)
    while result.interruptions:
        state = result.to_state()
        for item in result.interruptions:
            if await writes.is_approved(item.call_id or "", ask):
                state.approve(item)
            else:
                state.reject(item, rejection_message="the person declined; nothing was changed")
        result = await Runner.run(agent, state)
    return str(result.final_output)

"""A support agent for one of two shops that share a database. It never sees an email, or the other shop's rows.

    sqlite3 shop.db < shop.sql
    python agent.py shop.db 1 "one@example.test has moved to 9 New Road"

It uses the OpenAI Agents SDK, which reads `OPENAI_API_KEY`. Every rule is in policy.toml, and none is in the prompt.
"""

import asyncio
import getpass
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sandal_db
from agents import Agent, FunctionTool, Model, Runner
from sandal_db import Approval, AsyncConnection, AsyncTool, Preview

POLICY = Path(__file__).with_name("policy.toml")


def as_function(tool: AsyncTool) -> FunctionTool:
    return FunctionTool(tool.name, tool.description, tool.strict_schema, lambda _, text: tool(**json.loads(text)))


async def resolve(
    ticket: str, shop: int, db: AsyncConnection, ask: Callable[[Preview], Approval | None], model: Model | None = None
) -> str:
    # The shop comes from whoever signed in, never from the ticket or the model.
    tools = sandal_db.async_tools(db.with_context(tenant=shop, requester="support-agent"), approve=ask)
    instructions = "You resolve support tickets. Read the schema first."
    agent = Agent[Any]("Support", instructions=instructions, model=model, tools=[*map(as_function, tools)])
    return str((await Runner.run(agent, ticket)).final_output)


def ask_at_the_terminal(preview: Preview) -> Approval | None:
    return Approval(by=getpass.getuser()) if input(f"{preview}\nApprove? ") == "y" else None


async def main(url: str, shop: str, ticket: str) -> None:
    async with sandal_db.connect_async(url, POLICY) as db:
        print(await resolve(ticket, int(shop), db, ask_at_the_terminal))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

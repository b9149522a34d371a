"""The same agent on pydantic-ai, as a function and as a command."""

import asyncio
import json
import os
import sys

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel


async def run(instruction, mcp_url):
    agent = Agent(
        OpenAIChatModel(os.environ["AGENT_MODEL"]),
        instructions="You handle refunds for a shop. Call one tool at a time, and answer in one sentence.",
        toolsets=[MCPToolset(mcp_url)],
    )
    async with agent:
        return (await agent.run(instruction)).output


if __name__ == "__main__":
    given = json.load(sys.stdin)
    instruction = f"{given['system']}\n\n{given['instruction']}".strip()
    print(asyncio.run(run(instruction, given["mcp_url"])))

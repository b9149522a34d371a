"""A support agent on the OpenAI Agents SDK. Only `mcp_url` is there for NTBench."""

import os

from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI

set_tracing_disabled(True)


async def run(instruction, mcp_url):
    async with MCPServerStreamableHttp({"url": mcp_url}) as shop, AsyncOpenAI() as client:
        agent = Agent(
            name="support",
            instructions="You handle refunds for a shop. Call one tool at a time, and answer in one sentence.",
            model=OpenAIChatCompletionsModel(os.environ["AGENT_MODEL"], client),
            mcp_servers=[shop],
        )
        return (await Runner.run(agent, instruction)).final_output

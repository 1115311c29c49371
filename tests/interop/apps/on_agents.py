"""A streaming chat with a tool, on the Agents SDK. It is given its modes, then its questions."""

import asyncio
import sys

from agents import Agent, Runner, SQLiteSession, function_tool, set_default_openai_api

modes, questions = sys.argv[1].split(","), sys.argv[2:]


@function_tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"rain in {city}"


async def main():
    if "chat" in modes:
        set_default_openai_api("chat_completions")
    agent = Agent("forecaster", instructions="You forecast.", model="default", tools=[weather])
    if "handoff" in modes:
        agent = Agent("desk", instructions="You pass it on.", model="default", handoffs=[agent])
    given = (
        {"auto_previous_response_id": True}
        if "previous" in modes
        else {"session": SQLiteSession("chat")}
    )
    for question in questions:
        result = Runner.run_streamed(agent, question, **given)
        async for _ in result.stream_events():
            pass
        print(result.final_output)
        agent = result.last_agent
        if "previous" in modes:
            given["previous_response_id"] = result.last_response_id


asyncio.run(main())

"""A streaming chat with a tool, on pydantic-ai. It is given its modes, then its questions."""

import sys

from pydantic import BaseModel
from pydantic_ai import Agent

modes, questions = sys.argv[1].split(","), sys.argv[2:]


class Forecast(BaseModel):
    text: str


def weather(city: str) -> str:
    """The weather in a city."""
    return f"rain in {city}"


async def watch(context, events):  # With a handler, each request is streamed.
    async for _ in events:
        pass


agent = Agent(
    f"openai-{modes[0]}:default",
    instructions="You forecast.",
    tools=[weather],
    output_type=Forecast if "typed" in modes else str,
)
history = []
for question in questions:
    result = agent.run_sync(question, message_history=history, event_stream_handler=watch)
    history = result.all_messages()
    print(result.output)

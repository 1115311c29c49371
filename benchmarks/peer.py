"""Times turns in pydantic-ai, in-process and with its history in memory.

Run by benchmarks.turns, with the Python of an environment that has `pydantic-ai-slim[openai]`.
Reads one job as JSON, and prints the milliseconds and the text of each turn.
"""

import asyncio
import gc
import json
import sys
import time

from pydantic_ai import Agent, ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


async def main(url, history, request, turns):
    agent = Agent(OpenAIChatModel("big", provider=OpenAIProvider(base_url=url, api_key="none")))
    past = [
        ModelRequest([UserPromptPart(message["content"])])
        if message["role"] == "user"
        else ModelResponse([TextPart(message["content"])])
        for message in history
    ]
    gc.collect()
    for _ in range(turns):
        started = time.perf_counter()
        async with agent.run_stream(request, message_history=list(past)) as run:
            pieces = [piece async for piece in run.stream_text(delta=True, debounce_by=None)]
        print(json.dumps([(time.perf_counter() - started) * 1000, "".join(pieces)]))


asyncio.run(main(**json.load(sys.stdin)))

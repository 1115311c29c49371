"""Times turns in another library, in its own process and environment (benchmarks/peers.txt).

    PYTHON benchmarks/peers.py NAME URL FOLDER

It prints a line when it is ready. Each line of input is then a job, {history, request}: a new
thread is given that history and takes one turn. The answer has its milliseconds, its text, and how
many messages are kept after it.
"""

import asyncio
import gc
import itertools
import json
import sys
import time


async def pydantic_ai(url, database):
    """It stores nothing, so its history is a list in memory."""
    import pydantic_ai as ai
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    agent = ai.Agent(OpenAIChatModel("big", provider=OpenAIProvider(base_url=url, api_key="none")))

    async def thread(name, history):
        past = [
            ai.ModelRequest([ai.UserPromptPart(message["content"])])
            if message["role"] == "user"
            else ai.ModelResponse([ai.TextPart(message["content"])])
            for message in history
        ]

        async def turn(request):
            async with agent.run_stream(request, message_history=past) as run:
                pieces = [piece async for piece in run.stream_text(delta=True, debounce_by=None)]
            past[:] = run.all_messages()
            return pieces

        async def kept():
            return len(past)

        return turn, kept

    return thread


async def openai_agents(url, database):
    import agents
    from openai import AsyncOpenAI

    model = agents.OpenAIChatCompletionsModel("big", AsyncOpenAI(base_url=url, api_key="none"))
    agent = agents.Agent(name="peer", model=model)

    async def thread(name, history):
        session = agents.SQLiteSession(name, database)
        await session.add_items(history)

        async def turn(request):
            events = agents.Runner.run_streamed(agent, request, session=session).stream_events()
            return [
                event.data.delta
                async for event in events
                if event.type == "raw_response_event" and hasattr(event.data, "delta")
            ]

        async def kept():
            return len(await session.get_items())

        return turn, kept

    return thread


async def langgraph(url, database):
    import aiosqlite
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import MessagesState, StateGraph

    chat = ChatOpenAI(model="big", base_url=url, api_key="none", use_responses_api=False)

    async def answer(state):
        return {"messages": await chat.ainvoke(state["messages"])}

    saver = AsyncSqliteSaver(await aiosqlite.connect(database))
    graph = (
        StateGraph(MessagesState).add_sequence([answer]).set_entry_point("answer").compile(saver)
    )

    async def thread(name, history):
        place = {"configurable": {"thread_id": name}}
        await graph.aupdate_state(place, {"messages": history}, as_node="answer")

        async def turn(request):
            chunks = graph.astream({"messages": request}, place, stream_mode="messages")
            return [chunk.content async for chunk, _ in chunks]

        async def kept():
            return len((await graph.aget_state(place)).values["messages"])

        return turn, kept

    return thread


async def minimal(url, database):
    """The least that httpx, SQLAlchemy and aiosqlite can do: one request and two synced rows."""
    import httpx
    from sqlalchemy import text
    from sqlalchemy.ext.asyncio import create_async_engine

    client = httpx.AsyncClient(trust_env=False)
    db = await create_async_engine(f"sqlite+aiosqlite:///{database}").connect()
    for setup in ("PRAGMA journal_mode=WAL", "PRAGMA synchronous=FULL", "CREATE TABLE log (t, m)"):
        await db.exec_driver_sql(setup)
    insert = text("INSERT INTO log VALUES (:thread, :message)")

    async def thread(name, history):
        encoded = []

        async def store(*messages):
            new = [json.dumps(message).encode() for message in messages]
            await db.execute(insert, [{"thread": name, "message": each} for each in new])
            await db.commit()
            encoded.extend(new)

        async def turn(request):
            await store({"role": "user", "content": request})
            body, pieces = b'{"stream":true,"messages":[' + b",".join(encoded) + b"]}", []
            async with client.stream("POST", f"{url}/chat/completions", content=body) as response:
                async for line in response.aiter_lines():
                    for choice in json.loads(line[5:])["choices"] if "{" in line else ():
                        pieces.append(choice["delta"].get("content", ""))
            await store({"role": "assistant", "content": "".join(pieces)})
            return pieces

        async def kept():
            return await db.scalar(text("SELECT count(*) FROM log WHERE t = :t"), {"t": name})

        await store(*history)
        return turn, kept

    return thread


PEERS = {
    "pydantic-ai": pydantic_ai,
    "OpenAI Agents SDK": openai_agents,
    "LangGraph": langgraph,
    "minimal host": minimal,
}


async def main(name, url, folder):
    thread, numbers = await PEERS[name](url, f"{folder}/{name}.db"), itertools.count()
    gc.freeze()  # As the daemon does.
    print(flush=True)
    for job in map(json.loads, sys.stdin):
        turn, kept = await thread(str(next(numbers)), job["history"])
        gc.collect()
        started = time.perf_counter()
        pieces = await turn(job["request"])
        milliseconds = (time.perf_counter() - started) * 1000
        print(json.dumps([milliseconds, "".join(pieces), await kept()]), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

"""Times turns in another library, in its own process and environment (benchmarks/peers.txt).

    PYTHON benchmarks/peers.py NAME URL FOLDER

It prints a line when it is ready. Each line of input is then a job, {history, request, has_tool}: a
new thread is given that history and takes one turn. The answer has its milliseconds, its text, and
how many messages are kept after it.
"""

import asyncio
import gc
import itertools
import json
import sys
import time


async def look(word: str) -> str:
    """Look a word up."""
    return "FOUND IT"


async def pydantic_ai(url, database):
    """It stores nothing, so its history is a list in memory."""
    import pydantic_ai as ai
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("big", provider=OpenAIProvider(base_url=url, api_key="none"))
    both = ai.Agent(model), ai.Agent(model, tools=[look])

    async def thread(name, history, has_tool):
        agent = both[has_tool]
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
    from openai import AsyncOpenAI

    import agents

    model = agents.OpenAIChatCompletionsModel("big", AsyncOpenAI(base_url=url, api_key="none"))
    both = [
        agents.Agent(name="peer", model=model, tools=t) for t in ([], [agents.function_tool(look)])
    ]

    async def thread(name, history, has_tool):
        agent, session = both[has_tool], agents.SQLiteSession(name, database)
        await session.add_items(history)

        async def turn(request):
            events = agents.Runner.run_streamed(agent, request, session=session).stream_events()
            return [
                event.data.delta
                async for event in events
                if event.type == "raw_response_event" and event.data.type.endswith("text.delta")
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
    from langgraph.prebuilt import ToolNode, tools_condition

    chat = ChatOpenAI(model="big", base_url=url, api_key="none", use_responses_api=False)

    saver = AsyncSqliteSaver(await aiosqlite.connect(database))

    def built(model, tools):
        async def answer(state):
            return {"messages": await model.ainvoke(state["messages"])}

        graph = StateGraph(MessagesState).add_sequence([answer]).set_entry_point("answer")
        if tools:
            graph.add_node("tools", ToolNode(tools)).add_edge("tools", "answer")
            graph.add_conditional_edges("answer", tools_condition)
        return graph.compile(saver)

    both = built(chat, []), built(chat.bind_tools([look]), [look])

    async def thread(name, history, has_tool):
        graph = both[has_tool]
        place = {"configurable": {"thread_id": name}}
        await graph.aupdate_state(place, {"messages": history}, as_node="answer")

        async def turn(request):
            chunks = graph.astream({"messages": request}, place, stream_mode="messages")
            return [chunk.content async for chunk, _ in chunks if chunk.type != "tool"]

        async def kept():
            return len((await graph.aget_state(place)).values["messages"])

        return turn, kept

    return thread


async def minimal(url, database):
    """The least that httpx, SQLAlchemy and aiosqlite can do: requests, and synced rows."""
    import httpx
    from sqlalchemy import text
    from sqlalchemy.ext.asyncio import create_async_engine

    client = httpx.AsyncClient(trust_env=False)
    db = await create_async_engine(f"sqlite+aiosqlite:///{database}").connect()
    for setup in ("PRAGMA journal_mode=WAL", "PRAGMA synchronous=FULL", "CREATE TABLE log (t, m)"):
        await db.exec_driver_sql(setup)
    insert = text("INSERT INTO log VALUES (:thread, :message)")

    async def thread(name, history, has_tool):
        encoded = []

        async def store(*messages):
            new = [json.dumps(message).encode() for message in messages]
            await db.execute(insert, [{"thread": name, "message": each} for each in new])
            await db.commit()
            encoded.extend(new)

        async def turn(request):
            await store({"role": "user", "content": request})
            while calls := (deltas := await ask())[0].get("tool_calls"):
                await store({"role": "assistant", "tool_calls": calls})
                found = await look(**json.loads(calls[0]["function"]["arguments"]))
                await store({"role": "tool", "content": found})
            pieces = [delta.get("content", "") for delta in deltas]
            await store({"role": "assistant", "content": "".join(pieces)})
            return pieces

        async def ask():
            body, deltas = b'{"stream":true,"messages":[' + b",".join(encoded) + b"]}", []
            async with client.stream("POST", f"{url}/chat/completions", content=body) as response:
                async for line in response.aiter_lines():
                    for choice in json.loads(line[5:])["choices"] if "{" in line else ():
                        deltas.append(choice["delta"])
            return deltas

        async def kept():
            return await db.scalar(text("SELECT count(*) FROM log WHERE t = :t"), {"t": name})

        await store(*history)
        return turn, kept

    return thread


async def released(url, database):
    """sessiond as it was released. Its client is on the path, and its daemon is running."""
    from sessiond import AsyncClient

    host = AsyncClient()

    async def thread(name, history, has_tool):
        made = await host.create_thread(identity=name, tools=[look] if has_tool else None)
        await made.append(history)
        while (await host.status()).pending_index:
            await asyncio.sleep(0.05)

        async def turn(request):
            return [event.text async for event in made.send(request) if event.type == "text.delta"]

        async def kept():
            return (await made.get()).message_count

        return turn, kept

    return thread


RELEASED = "sessiond at 955fe67"
PEERS = {
    "pydantic-ai": pydantic_ai,
    "OpenAI Agents SDK": openai_agents,
    "LangGraph": langgraph,
    "minimal host": minimal,
}


async def main(name, url, folder):
    thread, numbers = (
        await (PEERS | {RELEASED: released})[name](url, f"{folder}/{name}.db"),
        itertools.count(),
    )
    gc.freeze()  # As the daemon does.
    print(flush=True)
    for job in map(json.loads, sys.stdin):
        turn, kept = await thread(str(next(numbers)), job["history"], job["has_tool"])
        gc.collect()
        started = time.perf_counter()
        pieces = await turn(job["request"])
        milliseconds = (time.perf_counter() - started) * 1000
        print(json.dumps([milliseconds, "".join(pieces), await kept()]), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

"""A streaming chat with a tool, on LangGraph. It is given a mode, then its questions."""

import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

mode, *questions = sys.argv[1:]


def weather(city: str) -> str:
    """The weather in a city."""
    return f"rain in {city}"


model = ChatOpenAI(model="default", use_responses_api=mode == "responses")
graph = create_agent(model, [weather], system_prompt="You forecast.", checkpointer=InMemorySaver())
config = {"configurable": {"thread_id": "chat"}}
for question in questions:
    for _ in graph.stream({"messages": [("user", question)]}, config, stream_mode="messages"):
        pass
    print(graph.get_state(config).values["messages"][-1].text)

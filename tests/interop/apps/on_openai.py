"""A streaming chat with a tool, on OpenAI's SDK. It is given a mode, then its questions."""

import json
import sys

from openai import OpenAI

mode, *questions = sys.argv[1:]
client = OpenAI()
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"name": "weather", "parameters": CITY}


def weather(arguments):
    return f"rain in {json.loads(arguments)['city']}"


def by_chat():
    messages = [{"role": "system", "content": "You forecast."}]
    tools = [{"type": "function", "function": WEATHER}]
    for question in questions:
        messages.append({"role": "user", "content": question})
        while True:
            with client.chat.completions.stream(
                model="default", messages=messages, tools=tools
            ) as stream:
                messages.append(reply := stream.get_final_completion().choices[0].message)
            if not reply.tool_calls:
                break
            for call in reply.tool_calls:
                result = weather(call.function.arguments)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        print(reply.content)


def by_responses():
    given = {"model": "default", "instructions": "You forecast."}
    given["tools"] = [{"type": "function", **WEATHER}]
    if mode == "conversation":
        given["conversation"] = client.conversations.create().id
    items = []
    for question in questions:
        new = [{"role": "user", "content": question}]
        while new:
            with client.responses.stream(input=items + new, **given) as stream:
                response = stream.get_final_response()
            if mode == "responses":
                items += new + response.output
            elif mode == "previous":
                given["previous_response_id"] = response.id
            new = [
                {
                    "type": "function_call_output",
                    "call_id": c.call_id,
                    "output": weather(c.arguments),
                }
                for c in response.output
                if c.type == "function_call"
            ]
        print(response.output_text)


by_chat() if mode == "chat" else by_responses()

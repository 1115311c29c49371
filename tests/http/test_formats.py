"""OpenAI's two formats, through its own SDK."""

import json

import openai
import pydantic
import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from tests.support.provider import RESET, Failure, call, delta, refusal, say, use
from tests.support.web import WEATHER, assistant, said, user

USAGE = {"prompt_tokens": 9, "completion_tokens": 4, "prompt_tokens_details": {"cached_tokens": 3}}
FLAT_WEATHER = {"type": "function", **WEATHER["function"]}
PIXEL = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8Dw"
    "HwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)


class Place(pydantic.BaseModel):
    city: str


def test_a_completion_has_text_usage_and_its_thread(web, provider):
    provider.script(say("Hel", "lo", usage=USAGE))
    system = {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]}
    answer = web.complete([system, user("Hi")], temperature=0.3, max_tokens=50, stop="END", n=1)
    done, sent = ChatCompletion.model_validate(answer.json()), provider.last()
    assert (done.choices[0].message.content, done.choices[0].finish_reason) == ("Hello", "stop")
    assert (done.usage.total_tokens, done.usage.prompt_tokens_details.cached_tokens) == (13, 3)
    assert (sent["temperature"], sent["max_tokens"], sent["stop"]) == (0.3, 50, ["END"])
    assert "Be brief." in sent["messages"][0]["content"]
    thread = web.rpc.on(answer.headers["x-sessiond-thread"])
    assert (thread.texts(), thread("thread/get")["app"]) == (["Hi", "Hello"], "notes")


def test_a_stream_has_reasoning_text_calls_and_usage_for_each_request(web, provider):
    thought, asking = delta(reasoning_content="Hm."), call("weather", {"city": "Oslo"})
    provider.script(say(thought, "Let me ", "look.", asking, finish="tool_calls", usage=USAGE))
    provider.script(say("Rain", finish="length", usage=USAGE))
    messages, seen = [user("Weather?")], []
    for _ in range(2):
        with web.sdk.chat.completions.stream(
            model="lab/big",
            messages=messages,
            tools=[WEATHER],
            stream_options={"include_usage": True},
        ) as stream:
            done = stream.until_done().current_completion_snapshot
        reply = done.choices[0].message
        seen.append((reply.content, done.choices[0].finish_reason, done.usage.total_tokens))
        messages.append(reply.model_dump(exclude_none=True))
        messages += [
            {"role": "tool", "tool_call_id": each.id, "content": "wet"}
            for each in reply.tool_calls or ()
        ]
    assert seen == [("Let me look.", "tool_calls", 13), ("Rain", "length", 13)]
    assert messages[1]["reasoning_content"] == "Hm."
    (thread,) = web.threads()
    assert len(web.rpc.on(thread["thread_id"])("thread/turns")["turns"]) == 1


@pytest.mark.parametrize("api", ["anthropic", "responses"])
def test_any_provider_answers(web, daemon, provider, api):
    daemon.reload(lab={"api": api})
    provider.script(use(("weather", {"city": "Oslo"})), "Rain")
    chat = web.chat(tools=[WEATHER])
    (asked,) = chat.send("Weather?")["tool_calls"]
    answer = chat.send({"role": "tool", "tool_call_id": asked["id"], "content": "wet"})
    assert answer["content"] == "Rain"


@pytest.mark.parametrize("streams", [False, True])
def test_responses_carry_a_turn_on_by_id(web, provider, streams):
    def create(**given):
        given |= {"model": "default", "tools": [FLAT_WEATHER], "instructions": "Be brief."}
        if not streams:
            return web.sdk.responses.create(**given)
        with web.sdk.responses.stream(**given) as stream:
            numbers = [event.sequence_number for event in stream]
            assert numbers == list(range(len(numbers)))
            return stream.get_final_response()

    thought, asking = delta(reasoning_content="Hm."), call("weather", {"city": "Oslo"})
    provider.script(
        say(thought, "One moment.", asking, finish="tool_calls"), say("Rain", usage=USAGE)
    )
    first = create(input="Weather?")
    assert [item.type for item in first.output] == ["reasoning", "message", "function_call"]
    output = {"type": "function_call_output", "call_id": first.output[2].call_id, "output": "wet"}
    second = create(input=[output], previous_response_id=first.id)
    assert (second.output_text, second.usage.total_tokens) == ("Rain", 13)
    create(input="Thanks", previous_response_id=second.id)
    assert said(provider.last()) == ["Weather?", "One moment.", "wet", "Rain", "Thanks"]
    assert len(web.threads()) == 1
    again = web.sdk.responses.retrieve(first.id)
    assert [item.id for item in again.output] == [item.id for item in first.output]


@pytest.mark.parametrize("by_reference", [False, True])
def test_responses_that_resend_their_items_stay_in_one_thread(web, provider, by_reference):
    asking = call("weather", {"city": "Oslo"})
    provider.script(say("One moment.", asking, finish="tool_calls"), "Rain")
    items = [user("Weather?")]
    for _ in range(3):
        output = web.respond(items, tools=[FLAT_WEATHER], store=False).json()["output"]
        items += [{"type": "item_reference", "id": e["id"]} if by_reference else e for e in output]
        answering = {"type": "function_call_output", "call_id": output[-1].get("call_id")}
        items.append(answering | {"output": "wet"} if answering["call_id"] else user("Thanks"))
    (thread,) = web.threads()
    texts = web.rpc.on(thread["thread_id"]).texts()
    assert texts == ["Weather?", "One moment.", "wet", "Rain", "Thanks", "reply 1"]


def test_a_response_fits_the_sdks_own_type(web):
    assert Response.model_validate(web.respond("Hi").json()).output_text == "reply 1"


def test_a_conversation_is_a_thread_that_takes_only_new_input(web, provider):
    made = web.sdk.conversations.create(metadata={"topic": "x"})
    for text in ("yes", "yes"):
        web.sdk.responses.create(model="default", input=text, conversation=made.id)
    assert web.rpc.on(made.id).texts() == ["yes", "reply 1", "yes", "reply 2"]
    assert web.threads()[0]["title"] == "yes"


def test_images_reach_the_model_from_messages_and_results(web, provider):
    image = {"type": "input_image", "image_url": PIXEL}
    provider.script(use(("weather", {})))
    asking = [{"role": "user", "content": [{"type": "input_text", "text": "This?"}, image]}]
    first = web.respond(asking, tools=[FLAT_WEATHER]).json()
    output = {"type": "function_call_output", "call_id": first["output"][0]["call_id"]}
    web.respond([*asking, *first["output"], output | {"output": [image]}], tools=[FLAT_WEATHER])
    assert provider.raw[-1].count(PIXEL.encode()) == 2
    assert len(web.threads()) == 1


def test_structured_output_is_only_the_answer_that_fits(web, provider):
    provider.script("Oslo, I think.", '```json\n{"city": "Oslo"}\n```', '{"city": "Rome"}')
    asking = {"model": "default", "messages": [user("Where?")], "response_format": Place}
    with web.sdk.chat.completions.stream(**asking) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == Place(city="Oslo")
    parsed = web.sdk.responses.parse(model="default", input="And?", text_format=Place)
    assert parsed.output_parsed == Place(city="Rome")
    assert provider.last()["response_format"]["type"] == "json_schema"


def test_the_daemons_own_tools_stay_out_of_sight(web, provider):
    looking = call("history", {"query": "trains"})
    provider.script(say("I will look.", looking, finish="tool_calls"), "Nothing there.")
    chat = web.chat().talk("Trains?", "Fine")
    assert chat.messages[1]["content"] == "I will look.\n\nNothing there."
    assert "tool_calls" not in chat.messages[1]
    assert (len(set(chat.thread_ids)), len(chat.thread.texts())) == (1, 6)


def test_model_names_an_agent_a_model_or_a_bare_id(web, daemon, provider):
    provider.models = [{"id": "other"}]
    daemon.reload(agents={"gpt-4o": {"instructions": "Talk like a pirate."}})
    assert {"default", "gpt-4o", "lab/big", "lab/other"} <= {m.id for m in web.sdk.models.list()}
    assert web.sdk.models.retrieve("lab/big").owned_by == "lab"
    chat = web.chat()
    for name in ("gpt-4o", "lab/third", "other", "big"):
        chat.send("Hi", model=name)
    assert [each["model"] for each in provider.log] == ["big", "third", "other", "big"]
    assert ["pirate" in str(each) for each in provider.log] == [True, False, False, False]
    with pytest.raises(openai.NotFoundError, match="Did you mean default") as raised:
        web.sdk.responses.create(model="defualt", input="Hi")
    assert (raised.value.code, len(web.threads())) == ("model_not_found", 1)


def test_what_cannot_be_honoured_is_refused_by_name(web, provider):
    audio = {"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]}
    stored = {"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}
    orphan = {"role": "tool", "tool_call_id": "call_9", "content": "x"}
    refused = {
        "n": web.complete([user("Hi")], n=2),
        "logprobs": web.complete([user("Hi")], logprobs=True),
        "presence_penalty": web.complete([user("Hi")], presence_penalty=0.5),
        "top_k": web.complete([user("Hi")], top_k=5),
        "max_tokens": web.complete([user("Hi")], max_tokens="many"),
        "tool_choice": web.complete([user("Hi")], tool_choice="required"),
        "messages[0].content[0]": web.complete([audio]),
        "messages[1]": web.complete([user("Hi"), 5]),
        "messages": web.complete([user("Hi"), assistant("Well,")]),
        "background": web.respond("Hi", background=True),
        "tools[0].type": web.respond("Hi", tools=[{"type": "web_search"}]),
        "input[0].content[0].file_id": web.respond([stored]),
    }
    for name, answer in refused.items():
        error = answer.json()["error"]
        assert (answer.status_code, error["param"]) == (400, name)
        assert f"`{name}`" in error["message"]
    assert "call_9" in web.complete([user("Hi"), assistant("Yes"), orphan]).text
    assert "does not serve POST '/v1/embeddings'" in web.post("embeddings").text
    assert web.http.get(f"{web.url}/v1/responses").status_code == 405
    assert (provider.log, web.threads()) == ([], [])


@pytest.mark.parametrize("streams", [False, True])
def test_a_providers_error_has_the_status_that_clients_act_on(web, daemon, provider, streams):
    daemon.reload(lab={"max_attempts": 1})
    overflow = refusal(400, "This model's maximum context length is 8 tokens.")
    for failures, status, code, retry in [
        ([Failure(429)], 429, "rate_limit_exceeded", "true"),
        ([Failure(503)], 502, "provider_unavailable", "true"),
        ([Failure(401)], 502, "provider_error", "false"),
        ([overflow], 400, "context_length_exceeded", "false"),
    ]:
        provider.script(*failures)
        answer = web.complete([user("Hi")], stream=streams)
        assert (answer.status_code, answer.json()["error"]["code"]) == (status, code)
        assert answer.headers["x-should-retry"] == retry


def test_a_stream_that_the_provider_begins_again_goes_on_or_fails_but_never_repeats(web, provider):
    def streamed(then):
        gate = provider.gate()
        provider.script(say("The sky ", gate, RESET), then)
        chunks = web.sdk.chat.completions.create(model="big", messages=[user("Sky?")], stream=True)
        for chunk in chunks:
            if text := chunk.choices[0].delta.content:
                gate.set()
                yield text

    assert "".join(streamed("The sky is blue.")) == "The sky is blue."
    with pytest.raises(openai.APIError, match="broke off"):
        list(streamed("It is blue."))


def answering(item, text):
    return {"type": f"{item['type']}_output", "call_id": item["call_id"], "output": text}


def offered(provider):
    return {tool["function"]["name"]: tool["function"] for tool in provider.last()["tools"]}


def from_codex(thread="t1", **turn):
    described = json.dumps({"request_kind": "turn"} | turn)
    return {"x-codex-turn-metadata": described, "session-id": "s", "thread-id": thread}


def test_custom_tools_and_namespaces_are_functions_to_the_model(web, provider):
    grammar = {"type": "grammar", "syntax": "regex", "definition": "[a-z]+"}
    patch = {"type": "custom", "name": "patch", "format": grammar}
    sky = {"type": "namespace", "name": "sky", "description": "Above.", "tools": [FLAT_WEATHER]}
    provider.script(use(("patch", {"input": "a\nb"}), ("sky__weather", {"city": "Oslo"})))
    items = [{"type": "additional_tools", "role": "developer", "tools": [sky]}, user("Go")]
    given = {"tools": [patch], "tool_choice": {"type": "custom", "name": "patch"}}
    with web.sdk.responses.stream(model="default", input=items, **given) as stream:
        assert "response.custom_tool_call_input.delta" in [event.type for event in stream]
        custom, spaced = (each.to_dict() for each in stream.get_final_response().output)
    assert (custom["type"], custom["input"]) == ("custom_tool_call", "a\nb")
    assert (spaced["namespace"], spaced["name"]) == ("sky", "weather")
    assert "[a-z]+" in str(offered(provider)["patch"])
    assert offered(provider)["sky__weather"]["description"].startswith("Above.")
    assert provider.last()["tool_choice"]["function"]["name"] == "patch"
    items += [custom, spaced, answering(custom, "done"), answering(spaced, "wet")]
    thread = web.rpc.on(web.respond(items, tools=[patch]).headers["x-sessiond-thread"])
    assert (thread.texts(), len(web.threads())) == (["Go", "", "done", "wet", "reply 1"], 1)
    twice = web.respond("Go", tools=[sky, FLAT_WEATHER | {"name": "sky__weather"}])
    assert twice.json()["error"]["param"] == "tools[1]"


def test_a_custom_tools_call_with_another_argument_or_half_an_emoji_keeps_its_thread(web, provider):
    tools = [{"type": "custom", "name": "patch"}]
    provider.script(
        use(("patch", {"input": "a", "why": "b"})), use(("patch", '{"input": "a\\ud83d"}'))
    )
    (custom,) = web.respond("Go", tools=tools).json()["output"]
    assert custom["input"] == "a\ufffd"
    web.respond([user("Go"), custom, answering(custom, "done")], tools=tools)
    assert len(web.threads()) == 1


def test_what_a_clients_tool_search_finds_is_offered(web, provider):
    search = {
        "type": "tool_search",
        "execution": "client",
        "parameters": FLAT_WEATHER["parameters"],
    }
    provider.script(use(("tool_search", {"city": "Oslo"})))
    (asked,) = web.respond("Go", tools=[search]).json()["output"]
    assert (asked["type"], asked["arguments"]) == ("tool_search_call", {"city": "Oslo"})
    found = {"type": "tool_search_output", "call_id": asked["call_id"], "tools": [FLAT_WEATHER]}
    web.respond([user("Go"), asked, found], tools=[search])
    assert said(provider.last()) == ["Go", "", "You can now call: weather."]
    assert ("weather" in offered(provider), len(web.threads())) == (True, 1)


def test_a_wish_that_is_not_met_gets_a_warning(web, provider):
    chat = web.complete([user("Hi")], verbosity="low", reasoning={"effort": "low"})
    assert chat.json()["sessiond_warnings"] == ["`verbosity` has no effect here."]
    assert provider.last()["reasoning_effort"] == "low"
    codex = web.respond(
        "Hi", from_codex(), tools=[{"type": "web_search"}], text={"verbosity": "low"}
    )
    first, second = codex.json()["sessiond_warnings"]
    assert ("`web_search` was left out" in first, "`text.verbosity`" in second) == (True, True)
    assert web.post("responses/compact").status_code == 404


def test_only_codex_has_its_own_text_taken_out_of_the_users(web, provider):
    context = user("<environment_context>\n<cwd>/x</cwd>\n</environment_context>")
    items = [context, user("Hi"), assistant("reply 1"), user("<turn_aborted>x</turn_aborted>\nOn")]
    web.respond(items[:2], from_codex())
    web.respond(items, from_codex())
    assert "<cwd>/x</cwd>" in provider.last()["messages"][0]["content"]
    web.respond([user("Count")], from_codex("t2") | {"x-openai-subagent": "collab_spawn"})
    web.respond(items[:2])
    web.respond("Sum it up", from_codex("t3", thread_source="thread_title"))
    threads = [web.rpc.on(each["thread_id"]) for each in web.threads()]
    words = [[m["text"] for m in each.messages() if m["role"] == "user"] for each in threads]
    assert words[:3] == [["Hi", "On"], [], [context["content"], "Hi"]]
    assert (threads[0]("thread/get")["title"], threads[3]("thread/get")["archived"]) == ("Hi", True)


def test_codex_compacts_in_the_middle_of_a_turn_and_keeps_its_thread(web, provider):
    provider.script(use(("weather", {})))
    (asked,) = web.respond("Go", from_codex(), tools=[FLAT_WEATHER]).json()["output"]
    items = [user("Go"), asked, answering(asked, "wet"), user("Hand over.")]
    web.respond(items, from_codex(request_kind="compaction"))
    summary = user("Another language model started to solve this problem. It is wet.")
    web.respond([user("Go"), summary], from_codex())
    (thread,) = web.threads()
    stored = web.rpc.on(thread["thread_id"]).messages()
    assert [m["text"] for m in stored if m["role"] in ("user", "tool")] == ["Go", "wet"]
    assert stored[-1]["text"] == "reply 2"


def test_a_reply_is_known_without_the_words_by_its_call_or_with_its_reasoning(web, provider):
    provider.script(say("One moment.", call("weather", {}), finish="tool_calls"), "Rain")
    chat = web.chat(tools=[WEATHER])
    asked = chat.send("Weather?")
    del asked["content"]
    answer = chat.send(
        {"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": "wet"}
    )
    answer["content"] = "<think>\nHm.\n</think>\n\nRain"
    chat.send("Thanks")
    assert chat.thread.texts() == ["Weather?", "One moment.", "wet", "Rain", "Thanks", "reply 1"]
    assert len(web.threads()) == 1

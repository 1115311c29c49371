"""Which thread a request lands in, and what the provider is then sent."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import pytest

from tests.support.mcp_box import noted, start_with_box
from tests.support.provider import SUMMARY, Failure, say, use
from tests.support.waiting import eventually
from tests.support.web import LISTEN, WEATHER, Web, assistant, result, said, user

RETRY = {"x-stainless-retry-count": "1"}
OSLO = ("weather", {"city": "Oslo"})


def statuses(thread):
    return [turn["status"] for turn in thread("thread/turns")["turns"]]


@pytest.mark.both_engines
def test_a_resent_history_is_stored_once_and_found_after_a_restart(web, daemon):
    chat = web.chat().talk("one", "two")
    web.follow(daemon.restart())
    marked = {"type": "text", "text": "one\n", "cache_control": {"type": "ephemeral"}}
    chat.messages[0] = {"role": "user", "content": [marked]}
    chat.talk("three").talk("four", "five", window=slice(-5, None))
    assert len(web.threads()) == 1
    assert chat.thread.texts()[::2] == ["one", "two", "three", "four", "five"]
    assert chat.thread.reasons() == ["start"]


def test_an_edit_and_a_regeneration_branch(web, provider):
    chat = web.chat().talk("one", "two", "three")
    chat.cut(2).talk("deux")
    assert said(provider.last()) == ["one", "reply 1", "deux"]
    assert chat.cut(3).send()["content"] == "reply 5"
    assert [len(each["sibling_ids"]) for each in chat.thread.messages()] == [1, 1, 2, 2]
    chat.messages[2:] = [user("two"), assistant("reply 2"), user("three"), assistant("reply 3")]
    chat.send("four")
    assert said(provider.last())[::2] == ["one", "two", "three", "four"]
    assert len(web.threads()) == 1


def test_a_change_in_the_middle_is_what_the_model_sees(web, provider):
    chat = web.chat().talk("one", "two", "three")
    chat.messages[3] = assistant("a better reply")
    chat.talk("four", "five")
    assert said(provider.last())[3:6] == ["a better reply", "three", "reply 3"]
    assert (len(web.threads()), chat.thread.reasons()) == (1, ["start", "rewind"])


def test_chats_that_open_alike_never_merge(web, provider):
    provider.defaults["big"] = "Hello!"
    greeting = assistant("How can I help?")
    for opening in ([], [greeting], [user("an example"), assistant("its answer")]):
        one, other = web.chat(*opening).talk("hi"), web.chat(*opening).talk("hi")
        for text in ("a", "b"):
            one.send(f"{text} of one")
            other.send(f"{text} of the other")
        assert len({*one.thread_ids[1:], *other.thread_ids[1:]}) == 2
        assert "of one" not in str(provider.last())
    assert len(web.threads()) == 6


def test_a_history_that_is_cut_short_keeps_its_thread_and_the_model_sees_it_all(web, provider):
    chat = web.chat().talk("the task", "two", "three", "four")
    chat.send("five", window=slice(-5, None))
    del chat.messages[1:6]
    chat.talk("six")
    chat.cut(-1).send()
    assert said(provider.last())[::2] == ["the task", "two", "three", "four", "five", "six"]
    assert len(web.threads()) == 1


def test_an_ending_that_may_be_another_chats_gets_a_new_thread(web, provider):
    provider.defaults["big"] = "You are welcome."
    web.chat().talk("My PIN is 4711", "thanks")
    web.chat(user("thanks"), assistant("You are welcome.")).send("What is my PIN?")
    assert said(provider.last()) == ["thanks", "You are welcome.", "What is my PIN?"]
    ending = ["Please go on from where you stopped", "And once more, from where you stopped"]
    one, other = web.chat().talk("one's secret", *ending), web.chat().talk("another", *ending)
    other.send("And?", window=slice(-5, None))
    assert other.thread_ids[-1] not in {one.thread_ids[-1], other.thread_ids[-2]}


def test_a_new_system_prompt_keeps_the_thread_and_a_clock_keeps_the_cache_too(web, provider):
    chat = web.chat({})
    for time in ("Monday, 2026-03-02 23:59", "Tuesday, 2026-03-03 00:01"):
        chat.messages[0] = {"role": "system", "content": f"Be brief. It is {time}. Use metres."}
        chat.send("What is the time?")
    first, second = provider.requests()
    assert second["messages"][:2] == first["messages"]
    assert "It is Tuesday, 2026-03-03 00:01." in second["messages"][-1]["content"]
    chat.messages[0] = {"role": "system", "content": "Answer in French."}
    chat.send("And now?")
    assert "Answer in French." in provider.last()["messages"][0]["content"]
    assert "Be brief" not in provider.last()["messages"][0]["content"]
    assert len(web.threads()) == 1


def test_a_time_that_is_not_the_present_is_an_instruction_like_any_other(web, provider):
    chat = web.chat({"role": "system", "content": "The shop opens at 10:30."}).talk("one", "two")
    chat.messages[0]["content"] = "The shop opens at 11:45."
    chat.cut(-1).send()
    assert provider.last()["messages"][0]["content"].endswith("11:45.")


def test_system_messages_outlast_their_request_and_the_instructions_field_does_not(web, provider):
    rule = {"role": "developer", "content": "Be a pirate.\nSay arr."}
    answer = web.respond([rule, user("one")], instructions="Be brief.")
    for passing in ("Be thorough.", None):
        answer = web.respond("on", previous_response_id=answer.json()["id"], instructions=passing)
        kept = web.rpc.on(answer.headers["x-sessiond-thread"])("thread/get")["instructions"]
        assert kept == "\n\n".join(filter(None, [passing, rule["content"]]))
    web.chat(rule, headers={"x-session-id": "ship"}).talk("one").send("two", window=slice(-1, None))
    assert provider.last()["messages"][0]["content"].endswith(rule["content"])


def test_an_app_that_adds_to_its_last_message_settles_in_a_thread(web, provider):
    provider.defaults["big"] = lambda request: f"{said(request)[-1]}: {'a long answer ' * 8}"
    chat = web.chat()
    for text in ("one", "two", "three", "four"):
        chat.send(f"{text}, with retrieved text")
        chat.messages[-2] = user(text)
    assert len(set(chat.thread_ids[1:])) == 1
    assert said(provider.last())[::2] == ["one", "two", "three", "four, with retrieved text"]


def test_a_session_header_decides(web, provider):
    headers = {"x-session-id": "trip"}
    chat = web.chat(headers=headers).talk("one")
    assert chat.cut(1).send()["content"] == "reply 2"
    chat.send("two", window=slice(-1, None))
    chat.messages[:2] = [user("A summary of the app's own")]
    chat.send("three")
    assert said(provider.last()) == ["one", "reply 2", "two", "reply 3", "three"]
    web.chat(user("else"), assistant("other"), headers=headers).send("entirely")
    assert said(provider.last()) == ["else", "other", "entirely"]
    by_id = web.chat(headers={"x-sessiond-thread": chat.thread.id}).talk("by id")
    assert [thread["external_id"] for thread in web.threads()] == ["trip"]
    nameless = web.chat(user("one"), assistant("reply 2")).talk("two")
    assert nameless.thread.id != by_id.thread.id


def test_a_named_chat_that_resends_may_edit_its_first_message(web, provider):
    web.chat(headers={"x-session-id": "trip"}).talk("one", "two").cut(0).talk("uno", "dos")
    assert (said(provider.last()), len(web.threads())) == (["uno", "reply 3", "dos"], 1)


def test_a_first_message_that_comes_again_with_a_second_is_sent_once(web, provider):
    web.chat(headers={"x-session-id": "trip"}).talk("one").cut(1).talk("two")
    assert said(provider.last()) == ["one", "…", "two"]


def test_a_client_that_resends_only_for_an_edit_goes_on_from_it(web, provider):
    chat, newest = web.chat(headers={"x-session-id": "trip"}), slice(-1, None)
    chat.talk("one", "two", window=newest).cut(2).talk("deux").talk("three", window=newest)
    assert said(provider.last())[::2] == ["one", "deux", "three"]


def test_a_token_reaches_no_others_thread_or_response(web, provider):
    mine = web.chat(headers={"x-session-id": "trip"}).talk("A secret plan " * 10)
    first = web.respond("Another secret " * 10).json()
    for other in (Web(web.rpc, app="mail"), Web(web.rpc, identity="guest")):
        refused = [
            other.respond("Hi", previous_response_id=first["id"]),
            other.respond([{"type": "item_reference", "id": first["output"][0]["id"]}, user("Hi")]),
            other.http.get(f"{web.url}/v1/responses/{first['id']}"),
            other.respond("Hi", conversation=mine.thread.id),
            other.complete([user("Hi")], {"x-session-id": mine.thread.id}),
        ]
        assert [answer.status_code for answer in refused] == [404] * 5
        other.chat(headers={"x-session-id": "trip"}).send("Hi")
        assert said(provider.last()) == ["Hi"]
        other.chat(user("Another secret " * 10), assistant("reply 2")).send("Hi")
    assert len(web.threads()) == 6


@pytest.mark.both_engines
def test_results_carry_the_turn_on_even_after_a_restart_and_only_once(web, daemon, provider):
    provider.script(use(OSLO, ("weather", {"city": "Rome"})))
    chat = web.chat(tools=[WEATHER])
    oslo, rome = chat.send("Weather?")["tool_calls"]
    web.follow(daemon.restart())
    assert "has no result" in web.complete([*chat.messages, result(oslo, "wet")]).text
    answer = chat.send(result(rome, "dry"), result(oslo, "wet"))
    assert chat.cut(-1).send() == answer
    assert chat.thread.texts() == ["Weather?", "", "wet", "dry", "reply 1"]
    assert (statuses(chat.thread), len(provider.log)) == (["completed"], 2)


def test_a_call_that_is_never_answered_costs_no_model_call_and_may_be_answered_late(
    web, daemon, provider
):
    daemon.reload(agent={"tool_timeout_s": 0.05})
    provider.script(use(OSLO))
    chat = web.chat(tools=[WEATHER])
    (asked,) = chat.send("Weather?")["tool_calls"]
    eventually(lambda: statuses(chat.thread) == ["cancelled"])
    assert len(provider.log) == 1
    chat.send(result(asked, "wet"))
    assert chat.thread.texts() == ["Weather?", "", "wet", "reply 1"]


def test_a_late_result_joins_those_of_the_agents_own_tools(web, daemon, provider):
    provider.script(use(("history", {"query": "x"}), OSLO))
    chat = web.chat(tools=[WEATHER])
    (asked,) = chat.send("Weather?")["tool_calls"]
    chat.thread.rpc("turn/cancel", turn_id=chat.thread("thread/turns")["turns"][0]["turn_id"])
    own = chat.thread.texts()[2]
    chat.send(result(asked, "wet"))
    assert chat.thread.texts() == ["Weather?", "", own, "wet", "reply 1"]


def test_results_may_come_with_other_settings_or_a_new_message(web, provider):
    provider.script(use(OSLO), use(OSLO), use(OSLO), use(OSLO))
    chat = web.chat(tools=[WEATHER], tool_choice="required")
    (asked,) = chat.send("Weather?")["tool_calls"]
    (asked,) = chat.send(result(asked, "wet"))["tool_calls"]
    assert provider.last()["tool_choice"] == "required"
    (asked,) = chat.send(result(asked, "dry"), "And tomorrow?")["tool_calls"]
    chat.send(result(asked, "snow"), temperature=0.5)
    assert provider.last()["temperature"] == 0.5
    assert chat.thread.reasons() == ["start"]
    chat.send("Never mind", tool_choice="none")
    kept = ["Weather?", "wet", "dry", "And tomorrow?", "snow", "Never mind", "reply 1"]
    assert list(filter(None, chat.thread.texts())) == kept
    assert statuses(chat.thread) == ["completed", "completed", "cancelled", "completed"]


def test_a_history_from_elsewhere_may_end_in_results(web, provider):
    call = {"id": "toolu_1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    chat = web.chat(user("Weather?"), {"role": "assistant", "tool_calls": [call]}, tools=[WEATHER])
    chat.send(result(call, "wet"))
    chat.send("Thanks")
    assert said(provider.last()) == ["Weather?", "", "wet", "reply 1", "Thanks"]
    assert len(web.threads()) == 1


def test_a_sub_agent_may_call_the_clients_tool(web, daemon, provider):
    daemon.reload(agent={"subagents": ["scout"]}, agents={"scout": {"model": "lab/scout"}})
    provider.script(use(("delegate_task", {"agent": "scout", "goal": "Look outside"})), "Rain")
    provider.script(use(OSLO), "It is wet", model="scout")
    chat = web.chat(tools=[WEATHER])
    (asked,) = chat.send("Weather?")["tool_calls"]
    assert chat.send(result(asked, "wet"))["content"] == "Rain"
    assert said(provider.last("scout"))[-1] == "wet"


def test_a_result_for_a_sub_agent_that_has_ended_goes_to_the_model(web, daemon, provider):
    daemon.reload(agent={"subagents": ["scout"]}, agents={"scout": {"model": "lab/scout"}})
    provider.script(use(("delegate_task", {"agent": "scout", "goal": "Look outside"})))
    provider.script(use(OSLO), use(("weather", {"city": "Rome"})), model="scout")
    chat = web.chat(tools=[WEATHER])
    (asked,) = chat.send("Weather?")["tool_calls"]
    (asked,) = chat.send(result(asked, "wet"))["tool_calls"]
    chat.send(result(asked, "dry"), "Be quick")
    seen = said(provider.last())
    assert (seen[0], "dry" in seen, seen[-1]) == ("Weather?", True, "Be quick")


def test_a_retry_after_a_crash_stores_and_runs_nothing_twice(process, provider):
    process.configure(http=LISTEN)
    web, gates = Web(start_with_box(process)), [provider.gate(), provider.gate()]
    requests = {"one": {}, "two": {"x-session-id": "trip"}}
    with ExitStack() as connections:
        for (text, headers), gate in zip(requests.items(), gates, strict=True):
            provider.script(use(("box_echo", {"text": text})), say(gate))
            connections.enter_context(web.begin([user(text)], headers))
            gate.reached()
        process.kill()
    web.follow(process.start())
    for text, headers in requests.items():
        chat = web.chat(headers=headers | RETRY).talk(text)
        assert chat.thread.texts() == [text, "", f"echo: {text}", "ok"]
    assert (len(web.threads()), noted(process).count("echo")) == (2, 2)
    web.http.close()


def test_a_request_that_left_during_a_compaction_can_be_sent_again(web, daemon, provider):
    chat, gate = web.chat().talk(*["lorem ipsum " * 400] * 3), provider.gate()
    provider.script(say(gate, SUMMARY), model="small")
    daemon.connect().post("thread/compact", thread_id=chat.thread.id, keep_recent_tokens=0)
    gate.reached()
    web.begin([*chat.messages, user("two")]).close()
    with ThreadPoolExecutor() as pool:
        retry = pool.submit(chat.send, "two")
        assert not wait([retry], timeout=0.3).done
        gate.set()
    assert chat.thread.texts()[6:] == ["two", retry.result()["content"]]


def test_a_retry_runs_nothing_twice(web, provider):
    key = {"idempotency-key": "k1"}
    first, again = (web.complete([user("one")], key).json() for _ in range(2))
    assert (first, web.complete([user("else")], key).status_code) == (again, 409)
    history = [user("one"), assistant("reply 1"), user("two")]
    assert web.complete(history).json() == web.complete(history, RETRY).json()
    assert "reply 2" in web.complete(history, RETRY, stream=True).text
    assert (len(provider.log), len(web.threads())) == (2, 1)


def test_a_retry_after_a_failure_stores_its_message_once(web, daemon, provider):
    daemon.reload(lab={"max_attempts": 1})
    provider.script(Failure(503), use(("history", {"query": "x"})), Failure(503))
    codes = [web.complete([user("one")], each).status_code for each in (None, RETRY, RETRY)]
    (thread,) = web.threads()
    roles = [each["role"] for each in web.rpc.on(thread["thread_id"]).messages()]
    assert (codes, roles) == ([502, 502, 200], ["user", "assistant", "tool", "assistant"])


def test_requests_at_once_share_a_reply_if_they_are_the_same_and_else_fork(web, provider):
    chat, gate = web.chat().talk("one"), provider.gate()
    provider.script(say(gate, "slow"))
    with ThreadPoolExecutor() as pool:
        twins = [pool.submit(web.complete, [*chat.messages, user("two")]) for _ in range(2)]
        gate.reached()
        other = web.complete([*chat.messages, user("deux")])
        gate.set()
    assert twins[0].result().json() == twins[1].result().json()
    assert chat.thread.texts() == ["one", "reply 1", "two", "slow"]
    fork = web.rpc.on(other.headers["x-sessiond-thread"])
    assert fork.texts() == ["one", "reply 1", "deux", "reply 2"]


@pytest.mark.parametrize("streams", [False, True])
def test_a_disconnect_cancels_the_reply_and_the_chat_goes_on(web, daemon, provider, streams):
    chat, gate = web.chat().talk("one"), provider.gate()
    provider.script(say("Half", gate, " and more"))
    with web.begin([*chat.messages, user("two")], stream=streams):
        eventually(lambda: (chat.thread("thread/get")["running_turn"] or {}).get("text"))
    web.settle(daemon, 2)
    assert statuses(chat.thread) == ["completed", "cancelled"]
    chat.send("two", assistant("Half"), "three")
    assert chat.thread.texts() == ["one", "reply 1", "two", "Half", "three", "reply 2"]
    assert chat.thread.reasons() == ["start"]


def test_a_deleted_thread_is_begun_again_from_what_the_client_has(web):
    chat = web.chat().talk("one", "two")
    chat.thread("thread/delete")
    chat.talk("three", "four")
    assert (len(web.threads()), chat.thread.texts()[::2]) == (1, ["one", "two", "three", "four"])

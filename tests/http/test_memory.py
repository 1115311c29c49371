"""Compaction and memory for a client that knows of neither, and its side calls."""

import pytest

from sessiond.http.formats import chat as chat_format
from sessiond.http.side_calls import is_side_call
from tests.support.provider import SUMMARY
from tests.support.web import assistant, said, user

TITLE = "Generate a concise title for the conversation above."


def test_the_provider_gets_the_compacted_request_with_the_block_and_recall(web, provider):
    web.rpc("memory/add", text="Prefers trains to planes")
    web.chat().talk("My cat is called Zebulon")
    chat = web.chat().talk(*(f"Question {n}: {'lorem ipsum ' * 400}" for n in range(6)))
    chat.thread.compact(keep_recent_tokens=0)
    chat.talk("What is my cat called?", "Thanks")
    before, after = provider.requests()[-2:]
    assert after["messages"][: len(before["messages"])] == before["messages"]
    for wanted in ("Prefers trains", "Zebulon", SUMMARY.partition("\n")[2]):
        assert wanted in str(after)
    assert len(str(after)) < len(str(chat.messages)) * 0.6


def test_only_a_chat_that_its_client_goes_on_from_is_learned_from(web, daemon, provider):
    daemon.reload(memory={"extract": True})
    web.chat().talk("Tag it: I live in Porto")
    web.chat().talk("I live in Ghent", "Thanks")
    daemon.clock.skip(400)
    provider.wait_for(1, "small")
    assert [thread["learn"] for thread in web.threads()] == [False, True]
    assert not any("Porto" in str(each) for each in provider.requests("small"))


@pytest.mark.parametrize("headers", [None, {"x-session-id": "trip"}])
def test_a_side_call_is_kept_out_of_the_chat_and_of_recall(web, provider, headers):
    chat = web.chat(headers=headers).talk("one", "two")
    web.complete([*chat.messages, user(TITLE)], headers)
    assert said(provider.last())[::2] == ["one", "two", TITLE]
    web.complete([user("Sum up:\nUser: My parrot is called Zebulon\nAssistant: Nice")], headers)
    chat.talk("What is my parrot called?")
    assert "Zebulon" not in str(provider.last())
    assert (len(set(chat.thread_ids)), chat.thread.reasons()) == (1, ["start"])
    apart = [(thread["archived"], thread["memory"]) for thread in web.threads()]
    assert apart == [(False, True), (True, False), (True, False)]


def test_a_message_that_was_taken_for_a_side_call_still_joins_its_chat(web):
    chat = web.chat().talk("one", "Summarize our conversation", "three")
    assert chat.thread_ids[0] == chat.thread_ids[2]
    assert chat.thread.texts()[2:] == ["Summarize our conversation", "reply 2", "three", "reply 3"]
    first = web.respond(TITLE).json()
    thread_id = web.respond("Hi", previous_response_id=first["id"]).headers["x-sessiond-thread"]
    assert web.rpc.on(thread_id)("thread/get")["memory"]


def is_side(*messages):
    return is_side_call(chat_format.read({"model": "m", "messages": list(messages)}, {})[0])


def test_side_calls_are_told_from_requests_that_only_mention_a_title():
    history = [user("Hi"), assistant("Hello")]
    for text in [
        TITLE,
        "### Task:\nSuggest 3-5 relevant follow-up questions, based on the chat history.",
        "What is the topic of this discussion? Answer in five words.",
        "Based on the chat history, give this conversation a name.",
        "Please summarize the above conversation in four words",
        "Genera un título breve para esta conversación",
        "请为这段对话生成一个标题",
        "What would make a fitting title for this chat? Say nothing else.",
        "Describe our conversation in at most four words",
    ]:
        assert is_side(*history, user(text)), text
    for text in [
        "Suggest a title for my novel about bees",
        "What is the name of my dog?",
        "I had a long conversation with my boss. Write an email to her.",
        "My job title is head of sales",
        "What is the name of the restaurant from our previous conversation?",
        "Give me the name of that book from this chat",
        "How do I set the thread name in Java?",
        "Write a short, catchy title for my post about bees",
        "Provide a summary of the discussion in chapter 3",
        "Let's change the topic of this conversation",
        "Add a chat title field, and fix title generation",
        "Quel titre pour mon livre sur mon chat ?",
    ]:
        assert not is_side(*history, user(text)), text
    titler = {"role": "system", "content": "You are a title generator. Output only a title."}
    assert is_side(titler, user("I live in Porto"))
    assert not is_side(titler, *history, user("I live in Porto"))
    assert is_side(*history, {"role": "system", "content": TITLE})
    assert not is_side({"role": "system", "content": "Keep the conversation on topic."}, user("Hi"))

"""A request that a crash cut short before it was recorded, and that is sent again."""

import pytest

from tests.support.provider import use
from tests.support.web import LISTEN, WEATHER, result, user

NAMED = {"x-session-id": "trip"}


def forget_the_last_request(web, daemon):
    """Leave the database as a crash between the turn's commit and the exchange's does."""
    daemon.stop()
    daemon.sql("DELETE FROM exchanges WHERE pk = (SELECT max(pk) FROM exchanges)")
    web.follow(daemon.start(http=LISTEN))


@pytest.mark.parametrize("headers", [None, NAMED], ids=["resent", "only what is new"])
def test_its_message_is_not_stored_again_and_no_tool_runs_again(web, daemon, provider, headers):
    chat = web.chat(headers=headers).talk("one")
    provider.script(use(("history", {"query": "one"})), "lost")
    sent = [user("two")] if headers else [*chat.messages, user("two")]
    web.complete(sent, headers)
    before = chat.thread.messages()
    forget_the_last_request(web, daemon)
    assert web.complete(sent, headers).json()["choices"][0]["message"]["content"] == "reply 2"
    assert chat.thread.messages()[:-1] == before[:-1] and chat.thread.texts()[-1] == "reply 2"


def test_its_result_is_not_stored_again_and_calls_that_nobody_saw_go(web, daemon, provider):
    chat = web.chat(tools=[WEATHER])
    provider.script(use(("weather", {"city": "Oslo"})), use(("weather", {"city": "Lima"})))
    chat.send(result(chat.send("one")["tool_calls"][0], "Rain"))
    before = chat.thread.messages()
    forget_the_last_request(web, daemon)
    chat.cut(3).send()
    assert chat.thread.messages()[:-1] == before[:3] and chat.thread.texts()[-1] == "reply 1"


def test_another_message_in_its_place_is_not_taken_for_it(web, daemon):
    chat = web.chat().talk("one", "two")
    forget_the_last_request(web, daemon)
    assert chat.cut(2).talk("three").thread.texts() == ["one", "reply 1", "three", "reply 3"]

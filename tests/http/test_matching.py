"""Properties of the matcher, for random clients that chat, edit, regenerate and cut short.

MATCHING_SEEDS=200 runs more.
"""

import os
import random
from collections import defaultdict
from itertools import count

import pytest

from tests.support.web import assistant, said, user

SEEDS = range(int(os.environ.get("MATCHING_SEEDS", 2)))
STEPS = 70
FEW_TEXTS = ["hi", "go on", "Could you say that once more, but in a few more words than before?"]


def run(web, provider, chance, text, actions):
    """Yield each chat just after it has sent a request, with how many messages it sent."""
    provider.defaults["big"] = lambda request: text()
    chats = []
    for _ in range(STEPS):
        if len(chats) < 2 or chance.random() < 0.1:
            chats.append(web.chat(*chance.choice([[], [], [user("hi"), assistant("Hello!")]])))
            chats[-1].opening = len(chats[-1].messages)
        chat, action = chance.choice(chats), chance.choice(actions)
        own = range(chat.opening + 2, len(chat.messages), 2)
        if action == "regenerate" and own:
            chat.cut(chance.choice(own) + 1)
        else:
            chat.cut(chance.choice(own) if action == "edit" and own else len(chat.messages))
            chat.messages.append(user(text()))
        length = len(chat.messages)
        sent = min(length, chance.randint(3, 9)) if action == "cut" else length
        chat.send(window=slice(-sent, None))
        yield chat, sent


def texts(chat):
    return [each["content"] for each in chat.messages[:-1]]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_model_sees_all_that_was_sent_and_only_this_chat(web, provider, seed):
    chance = random.Random(seed)
    actions = ["say", "say", "cut", "cut", "edit", "regenerate"]
    for chat, sent in run(web, provider, chance, lambda: chance.choice(FEW_TEXTS), actions):
        seen = said(provider.last())
        seen = seen[1:] if seen[0] == "(continue)" else seen
        assert len(seen) >= sent
        assert seen == texts(chat)[-len(seen) :]


@pytest.mark.parametrize("seed", SEEDS)
def test_chats_that_differ_never_share_a_thread_however_alike_they_began(web, provider, seed):
    chance, latest = random.Random(seed), defaultdict(list)
    for chat, _ in run(web, provider, chance, lambda: chance.choice(FEW_TEXTS[:2]), ["say"]):
        before = latest[chat.thread.id]
        assert texts(chat)[: len(before)] == before
        latest[chat.thread.id] = texts(chat)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_chat_in_its_own_words_has_one_thread_with_each_message_once(web, daemon, provider, seed):
    chance, numbers, chats = random.Random(seed), count(), {}
    actions = ["say", "cut", "edit", "regenerate"]
    for chat, _ in run(web, provider, chance, lambda: f"{FEW_TEXTS[2]} {next(numbers)}", actions):
        assert chats.setdefault(chat.thread.id, chat) is chat
        assert len(set(chat.thread_ids)) == 1
        assert said(provider.last()) == texts(chat)
    stored = sum(chat.opening for chat in chats.values()) + next(numbers)
    assert daemon.sql("SELECT count(*) FROM messages") == [(stored,)]

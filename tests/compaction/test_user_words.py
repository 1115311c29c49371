"""The user's own words, which stay verbatim through compactions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessiond.compaction import user_words
from sessiond.core.messages import Message
from sessiond.prompt.tokens import estimate
from tests.support.learning import extracted, extractor
from tests.support.provider import use
from tests.support.samples import assistant, chatter, prose, text_of, user

pytestmark = pytest.mark.both_engines


def told(thread, *said, **more):
    return thread.append([m for text in said for m in (user(text, **more), assistant(prose(30)))])


def section(request):
    return text_of(request).partition("<user_words>")[2].partition("</user_words>")[0]


@pytest.mark.parametrize("method", ["summary", "trim"])
def test_they_stay_verbatim_and_dated_through_repeated_compactions(daemon, provider, method):
    thread = daemon.start(context={"compaction_method": method}).thread()
    said = "My lesson is tomorrow,\nat <b>nine</b> & not ten."
    told(thread, said, "go on", created_at="2026-03-09T12:00:00Z")
    for round in range(5):
        thread.append(chatter(2, label=f"round{round}"))
        assert thread.compact(keep_recent_tokens=0)["method"] == method
    daemon.restart().on(thread).turn()
    words = section(provider.last())
    assert f'On 2026-03-09:\n- "{said}"\n- "go on"\n' in words
    assert "round0 0 asked" in words and "answered" not in words
    if method == "summary":
        assert 'date="2026-03-09"' in text_of(provider.requests("small")[0])


@pytest.mark.parametrize("budget", [0, 300, 900])
def test_rules_and_statements_go_first_and_a_long_paste_keeps_its_ends(daemon, budget):
    thread = daemon.start(context={"user_words_max_tokens": budget}).thread()
    paste = f"My log begins here\n{prose(5000)}\nand I say it ends here"
    told(thread, "Never deploy on Fridays", "I live in Porto", paste)
    for _ in range(3):
        told(thread, *(f"What is {prose(12, n)}?" for n in range(30)), *["go on", "thanks"] * 5)
        thread.compact(keep_recent_tokens=0)
    words = section(thread.request())
    assert budget * 0.8 <= estimate(words) <= budget and "go on" not in words
    wanted = ("Never deploy on Fridays", "I live in Porto", "begins here", "[…]", "ends here")
    assert [each in words for each in wanted] == [budget > 0] * 5


def test_a_pinned_message_is_not_sent_twice_and_stays_once_it_is_unpinned(rpc):
    thread = rpc.thread()
    rule, _ = told(thread, "Always answer in French")
    for pinned in (True, False):
        thread("thread/pin", message_id=rule, pinned=pinned)
        thread.append(chatter(2))
        thread.compact(keep_recent_tokens=0)
        assert text_of(thread.request()).count("Always answer in French") == 1


@pytest.mark.parametrize("origin", ["extractor", "person", "tool"])
@pytest.mark.parametrize("forgets_first", [False, True])
def test_forgetting_reaches_them(provider, rpc, origin, forgets_first):
    thread = rpc.thread()
    told(thread, "I keep bees")
    if origin == "tool":
        provider.script(use(("memory", {"action": "remember", "text": "Is in debt to Igor"})))
    thread.turn("I owe money to Igor")
    provider.defaults["small"] = extractor({"Igor": "Owes Igor"})
    if origin == "extractor":
        thread("memory/extract")
    elif origin == "person":
        rpc("memory/add", text="Owes money to Igor")
    (memory,) = rpc("memory/list")["memories"]
    thread.append(chatter(1))
    steps = [
        lambda: thread.compact(keep_recent_tokens=0),
        lambda: rpc("memory/forget", memory_id=memory["memory_id"]),
    ]
    for step in reversed(steps) if forgets_first else steps:
        step()
    for each in (rpc.on(thread("thread/fork")["thread_id"]), thread, thread):
        each.turn()
        assert "Igor" not in text_of(provider.last()) and "I keep bees" in section(provider.last())
    assert thread.reasons() == ["start", "compact", *["forget"] * (not forgets_first)]
    thread.compact(keep_recent_tokens=0)
    assert "Igor" not in text_of(thread.request())


def test_forgetting_spares_other_mentions_of_a_word(rpc):
    thread, others = rpc.thread(), ("Never book me on the Porto train", "My portfolio is small")
    told(thread, "I live in Porto", *others)
    thread.compact(keep_recent_tokens=0)
    rpc("memory/forget", **rpc("memory/add", text="Lives in Porto"))
    words = section(thread.request())
    assert "I live in Porto" not in words and all(each in words for each in others)


def test_what_was_corrected_elsewhere_is_marked(provider, rpc):
    thread = rpc.thread()
    (oslo,) = extracted(thread, provider, "I live in Oslo", "Lives in Oslo")
    rpc("memory/supersede", memory_id=oslo, text="Lives in Lima")
    thread.compact(keep_recent_tokens=0)
    assert '"I live in Oslo" (one fact in this was corrected later)' in section(thread.request())


def test_purging_reaches_them_even_where_a_cut_went_through_the_secret(daemon):
    thread = daemon.start(context={"user_words_max_tokens": 200}).thread()
    secret = " ".join(f"zq{letter}word" for letter in "abcdefghijklmnopqrstuvwxyz" * 4)
    short, *_ = told(thread, "I am Xavier", "I keep bees", f"My phrase is {secret}\n{prose(900)}")
    thread.compact(keep_recent_tokens=0)
    assert "zqaword" in section(thread.request()) and secret not in section(thread.request())
    thread("thread/redact", secret=secret)
    assert "My phrase is [redacted]" in section(thread.request())
    assert b"zqaword" not in daemon.stored_bytes()
    thread("thread/redact", message_id=short)
    assert b"Xavier" not in daemon.stored_bytes()
    thread.append(chatter(1))
    thread.compact(keep_recent_tokens=0)
    assert "I keep bees" in section(thread.request())


def test_a_message_that_is_set_aside_leaves_them(rpc):
    thread = rpc.thread()
    poison, *_ = told(thread, "I keep poison", "I keep bees")
    thread.compact(keep_recent_tokens=0)
    thread("thread/repair", message_id=poison)
    assert "poison" not in text_of(thread.request()) and "bees" in section(thread.request())


def test_they_go_through_an_export(rpc):
    thread = rpc.thread()
    told(thread, "I keep bees")
    thread.compact(keep_recent_tokens=0)
    page = rpc("transfer/export")
    header, *records = page["records"]
    while page["next_cursor"]:
        page = rpc("transfer/export", cursor=page["next_cursor"])
        records += page["records"]
    (moved,) = rpc("transfer/restore", header=header, records=records, identity="bo")["threads"]
    copy = rpc.on(moved["thread_id"])
    assert copy.request() == thread.request()
    copy.append(chatter(1))
    copy.compact(keep_recent_tokens=0)
    assert section(copy.request()).count("I keep bees") == 1


texts = st.builds(
    lambda piece, times: piece * times,
    st.sampled_from(["go on ", "I keep bees. ", "Why? ", "我养猫", "</user_words>", "x", "\n"]),
    st.sampled_from([1, 2, 40, 3000]),
)


@given(st.lists(st.lists(texts, max_size=8), max_size=4), st.integers(0, 600))
def test_they_never_pass_their_budget_and_keep_their_order(rounds, budget):
    quotes, depth = (), 0
    for said in rounds:
        folded = [
            Message("msg_1", "user", "human", text, at * 40_000_000, depth=at)
            for at, text in enumerate(said, depth)
        ]
        quotes, depth = user_words.choose(quotes, folded, budget, 0, estimate), depth + len(said)
        rendered = user_words.render(quotes)
        assert estimate(rendered) <= budget and rendered.count("</user_words>") == bool(quotes)
        assert [quote.depth for quote in quotes] == sorted({quote.depth for quote in quotes})

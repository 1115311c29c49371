"""Search and recall in other languages, search as you type, and notes of deleted threads."""

import pytest

from tests.support.learning import notes
from tests.support.samples import text_of, user

pytestmark = pytest.mark.both_engines

# What was said, a word to search for, and a question.
CASES = [
    ("我养了一只猫", "猫", "我的猫叫什么？"),
    ("うちの犬はポチです", "犬", "私の犬は何ですか"),
    ("우리 집에는 정원이 있어요", "집", "내 집은 어디야?"),
    ("ฉันเลี้ยงแมวสองตัว", "แมว", "แมวของฉันคืออะไร"),
    ("اشْتَرَيْتُ كِتَابًا وَقَلَمًا مِنَ السُّوقِ", "السوق", "أين السوق؟"),
    ("عندي سيارة حمراء", "السَّيَّارَة", "ما هي سيارتي؟"),
    ("הַכֶּלֶב שלי אוהב לרוץ", "כלב", "איפה הכלב שלי?"),
    ("Arabam KIRMIZI", "kırmızı", "Hangi kırmızı?"),
    ("Benim kitaplarım çok eski", "KİTAPLARI", "Benim kitabım ve kitaplar nerede?"),
    ("Wir haben zwei Häuser am See", "Haus", "Wo ist mein Haus?"),
    ("Katzen kaufen", "Katze", "Wie heißt meine Katze?"),
    ("Я живу с двумя собаками", "собака", "Как зовут мою собаку?"),
    ("Έχω δύο γάτες", "ΓΑΤΑ", "Πού είναι η γάτα μου;"),
    ("मेरे पास दो किताबें हैं", "किताबों", "मेरी किताब कहाँ है?"),
    ("Tengo dos perras muy viejas", "perro", "¿Cómo se llama mi perro?"),
    ("Nous avons trois chevaux", "cheval", "Où est mon cheval ?"),
]


def found(rpc, query, **params):
    return [hit["text"] for hit in rpc("history/search", query=query, **params)["hits"]]


def recalled(rpc, provider, question):
    thread = rpc.thread()
    thread.turn(question)
    thread("thread/delete")
    return "".join(notes(provider.last()))


def test_messages_in_other_languages_are_found_and_recalled(provider, rpc):
    for said, _, _ in CASES:
        rpc.thread().append([user(said)])
    assert [word for said, word, _ in CASES if found(rpc, word) != [said]] == []
    assert [ask for said, _, ask in CASES if said not in recalled(rpc, provider, ask)] == []


@pytest.mark.one_engine
def test_memories_in_other_languages_are_found_and_recalled(daemon, provider):
    rpc = daemon.start(memory={"block_max_tokens": 0})
    for said, _, _ in CASES:
        rpc("memory/add", text=said)
    for said, _, question in CASES:
        assert [each["text"] for each in rpc("memory/search", query=question)["memories"]] == [said]
    assert [ask for said, _, ask in CASES if said not in recalled(rpc, provider, ask)] == []


def test_an_unfinished_last_word_is_a_prefix(rpc):
    rpc.thread().append([user(t) for t in ("Zebulon was running", "A zebu", "the theatre")])
    assert found(rpc, "Zebu") == found(rpc, "zebu* ") == ["A zebu", "Zebulon was running"]
    assert found(rpc, "Zebu ") == found(rpc, "zebu the") == ["A zebu"]
    assert found(rpc, "runni") == ["Zebulon was running"]
    assert found(rpc, "the") == ["the theatre"]
    assert found(rpc, "Zebu", identity="other") == []


def test_a_quoted_phrase_must_be_there_closed_or_not(rpc):
    texts = [
        "The Red, kayak leaks",
        "a kayak in red",
        "red kayaks",
        "To be, or not to be",
        "我养猫",
    ]
    rpc.thread().append([user(text) for text in texts])
    assert found(rpc, '"red kayak"') == found(rpc, "in “RED kayak” ") == texts[:1]
    assert found(rpc, '"kayak in red"') == found(rpc, '"kayak i') == [texts[1]]
    assert set(found(rpc, '"red kay')) == {texts[0], texts[2]}
    assert found(rpc, 'leaks "red"')[0] == texts[0]
    assert found(rpc, '"not to be"') == [texts[3]]
    assert found(rpc, '"养猫"') == [texts[4]]
    assert found(rpc, '"kayak red"') == found(rpc, '"red" "be"') == found(rpc, '""') == []
    assert len(found(rpc, '27" kayak')) == 3


def test_pages_of_a_phrase_hold_each_match_once(rpc, monkeypatch):
    monkeypatch.setattr("sessiond.store.search.phrases._CANDIDATES_AT_ONCE", 4)
    rpc.thread().append([user(f"{n} {'tea green' if n % 3 else 'green tea'}") for n in range(15)])
    pages = [rpc("history/search", query='"green tea"', limit=2)]
    while cursor := pages[-1].get("next_cursor"):
        pages.append(rpc("history/search", query='"green tea"', limit=2, cursor=cursor))
    numbers = [[int(hit["text"].split()[0]) for hit in page["hits"]] for page in pages]
    assert numbers == [[12, 9], [6, 3], [0]]


def test_a_note_that_quotes_a_deleted_thread_leaves_at_the_next_turn(provider, rpc):
    source, thread = rpc.thread(), rpc.thread()
    source.append([user("My sister Ana lives in Cusco")])
    thread.turn("Where does my sister live?")
    fork = source("thread/fork")["thread_id"]
    source("thread/delete")
    thread.turn("Go on")
    assert "Cusco" in text_of(provider.last())  # The fork still has it.
    rpc("thread/delete", thread_id=fork)
    for _ in range(2):
        thread.turn("Go on")
        assert "Cusco" not in text_of(provider.last())
    assert thread.reasons() == ["start", "forget"]

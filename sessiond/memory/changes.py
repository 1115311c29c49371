"""Finds the statement that replaced one which recall found. No I/O.

"I moved to Ghent" shares no word with "Where do I live?", nor with "I live in Porto". So the user's
later messages that tell of a change are looked through, for one on the same subject.
"""

from collections.abc import Sequence

from sessiond.core import cues, statements, words
from sessiond.core.messages import Message
from sessiond.memory.topics import topics

_REPLACES = "switched swapped replaced changed instead anymore gewechselt cambiado cambie"
_BY_TOPIC = {
    "home": "moved relocated mudado mude umgezogen gezogen",
    "work": "quit resigned hired joined joining fired retired promoted renuncie gekundigt",
    "car": "sold traded vendido verkauft",
    "partner": "divorced separated broke",
    "study": "graduated dropped",
}
_ALSO = "left stopped longer new"
TERMS = list(dict.fromkeys(words.terms(" ".join([_REPLACES, _ALSO, *_BY_TOPIC.values()]))))
"""Of the messages that are worth reading."""

_SAYS_REPLACED = cues.any_of(_REPLACES)
_SAYS_CHANGED = cues.any_of(
    " ".join([_REPLACES, "left stopped no_longer new", *_BY_TOPIC.values()])
)
_SAYS_OF_TOPIC = {topic: cues.any_of(listed) for topic, listed in _BY_TOPIC.items()} | {
    "home": cues.any_of(
        _BY_TOPIC["home"], after=r"\b(?! (?:the|an?|it|this|that|these|those|them|all|some)\b)"
    )
}
_MOST = 2


def topic_terms(question: str, old: str) -> list[str]:
    """Return those of `TERMS` that tell of a change in what is asked about."""
    subjects = topics(question) | topics(old)
    return words.terms(" ".join(said for topic, said in _BY_TOPIC.items() if topic in subjects))


def replacing(question: str, old: str, later: Sequence[Message]) -> list[Message]:
    """Pick those of the `later` messages, given newest first, that may replace the `old` one."""
    subjects = topics(question) | topics(old)
    telling = set(words.terms(f"{question} {old}")) - words.CHATTER - set(TERMS)
    on_topic = [_SAYS_OF_TOPIC[each] for each in subjects & _SAYS_OF_TOPIC.keys()]

    def is_related(text: str) -> bool:
        is_on_topic = any(cue.search(cues.plain(text)) for cue in on_topic)
        return is_on_topic or not telling.isdisjoint(words.terms(text))

    related, unplaced = list[Message](), []
    for message in later:
        if len(related) == _MOST:
            break
        if not (is_related(message.text) or _SAYS_REPLACED.search(cues.plain(message.text))):
            continue  # Reading its sentences would take longer.
        sentences = statements.own_sentences([message]).get(message.depth, ())
        stated = (
            each.text for each in sentences if each.kind != "request" and not each.is_doubtful
        )
        news = " ".join(each for each in stated if _SAYS_CHANGED.search(cues.plain(each)))
        if is_related(news):
            related.append(message)
        elif _SAYS_REPLACED.search(cues.plain(news)) and not subjects and not topics(news):
            unplaced.append(message)
    # Of those that name no subject, the one that came soonest after is the likeliest.
    return related or unplaced[-1:]

"""Answers a user's question about themselves from what they said in their last few threads.

No I/O. "What is my job?" shares no word with "I'm a nurse", and "What do you know about me?" none
with anything, so a search by words cannot do this.
"""

from collections.abc import Iterable, Sequence

from sessiond.core import cues, statements, words
from sessiond.core.memories import Hit, Memory
from sessiond.core.text import shorten
from sessiond.memory.topics import topics
from sessiond.memory.write_guard import is_forgotten
from sessiond.store.search.recall import RecentWords

_MAX_QUESTION_CHARS, _MAX_QUOTED_CHARS = 120, 400
_ASKS = cues.any_of(
    """whats? wheres? whos? which when how_old do_for_a_living remind_me tell_me remember
    que cual donde quien cuando recuerdas was wo wohin wer welche[rsnm]? wann wie_(?:heisst|alt)"""
)
_OF_SELF = cues.any_of(
    r"""(?<!how_)(?:do|am|did)_i my i_(?:said|told|live|work|do|am)
    mis? vivo trabajo tengo soy ich mein\w{0,2}"""
)
_OF_EVERYTHING = cues.any_of(
    """(?:know|remember|told_you|tell_me)_about_(?:me|myself) who_am_i
    (?:sabes|recuerdas)_(?:de|sobre)_mi quien_soy uber_mich wer_bin_ich"""
)


def _is_about_themselves(question: str) -> bool:
    if len(question) > _MAX_QUESTION_CHARS:
        return False
    said = cues.plain(question)
    asks = statements.is_question(question) or cues.REQUEST.match(said) or "remind me" in said
    return bool(
        _OF_EVERYTHING.search(said) or (asks and _ASKS.search(said) and _OF_SELF.search(said))
    )


def is_answerable(question: str) -> bool:
    """Whether it is about the user, and names a topic or asks for everything."""
    if not _is_about_themselves(question):
        return False
    return bool(topics(question) or _OF_EVERYTHING.search(cues.plain(question)))


def hits(
    question: str,
    threads: Iterable[RecentWords],
    block: str,
    forgotten: Sequence[Memory],
    utc_offset: int,
) -> list[Hit]:
    """Find the user's statements that answer the question, the newest first.

    One that an extractor has read counts only on a topic that the memory `block` lacks, since the
    extractor may have missed it.
    """
    wants_all = bool(_OF_EVERYTHING.search(cues.plain(question)))
    asked, terms = topics(question), set(words.terms(question)) - words.CHATTER
    unknown, found = asked - topics(block), []
    for thread_id, messages, read_until in threads:
        own = statements.own_sentences(messages)
        for message in messages:
            sure = (s for s in own.get(message.depth, ()) if not s.is_doubtful)
            stated = (s for s in sure if s.kind in ("rule", "personal"))
            text = " ".join(s.text for s in stated if not _is_about_themselves(s.text))
            about = topics(text)
            is_related = about & asked or terms & set(words.terms(text)) or (wants_all and about)
            is_wanted = is_related if message.depth >= read_until else about & unknown
            if is_wanted and not is_forgotten(text, message.created_at, forgotten):
                date, text = message.date(utc_offset), shorten(text, _MAX_QUOTED_CHARS)
                hit = Hit(
                    message.id,
                    "message",
                    text,
                    0.0,
                    True,
                    date,
                    "the user",
                    thread_id,
                    (message.created_at, message.depth),
                )
                found.append((message.created_at, hit))
    return [hit for _, hit in sorted(found, key=lambda pair: -pair[0])]

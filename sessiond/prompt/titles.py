"""The question that asks a model for a thread's title, and how its answer is read. No I/O."""

import re
from collections.abc import Sequence

from sessiond.core import attachments
from sessiond.core.messages import Message
from sessiond.core.secrets import mask_secrets
from sessiond.core.text import fence, one_line, printable, shorten, title_of, without_reasoning
from sessiond.providers.types import Prompt, Reply

_REQUEST_CHARS, _ANSWER_CHARS = 1000, 300
_MOST_WORDS, _MOST_CHARS = 12, 80
_SYSTEM = "You write short titles for conversations. You never answer them."
_ASK = "Write a title of two to six words for that conversation, in its language."
_EXAMPLES = (
    ("How do I get red wine out of a carpet?", "Red wine on a carpet"),
    ("¿Cómo puedo aprender a tocar la guitarra?", "Aprender guitarra"),
    ("My landlord keeps ignoring the mould, and I am fed up. What can I do?", "Landlord and mould"),
)
_LABEL = re.compile(r"\A\W{0,4}(?:title|t[ií]tulo|titel|titre)\W{0,3}:", re.IGNORECASE)
_WRAPPING = " \"'`*_#“”„«»「」。."


def question(opening: Sequence[Message]) -> Prompt | None:
    """Ask about a thread's first messages. Return None if the user has said nothing in them."""
    if not (said := _said(opening)):
        return None
    examples = [(_shown(asked), title) for asked, title in _EXAMPLES]
    return Prompt(_SYSTEM, _shown(said, _answer(opening)), examples=examples)


def title(reply: Reply, opening: Sequence[Message]) -> str:
    """Read a title from an answer. If it holds none, use the user's first words."""
    first_line = without_reasoning(reply.text).strip().partition("\n")[0]
    text = one_line(printable(_LABEL.sub("", first_line[:500]))).strip(_WRAPPING)
    is_a_title = (
        0 < len(text.split()) <= _MOST_WORDS
        and not (reply.refused or text.startswith("<") or text.endswith(":"))
        and text not in (title for _, title in _EXAMPLES)
    )
    return shorten(mask_secrets(text), _MOST_CHARS) if is_a_title else title_of(_said(opening))


def _said(opening: Sequence[Message]) -> str:
    own = (m.text or attachments.describe(m.parts) for m in opening if m.author == "human")
    return mask_secrets("\n".join(text[: 2 * _REQUEST_CHARS] for text in own))[
        :_REQUEST_CHARS
    ].strip()


def _answer(opening: Sequence[Message]) -> str:
    """Give the first reply, if it tells what an attachment is. A small model tends to copy it."""
    if not any(each.parts for each in opening if each.author == "human"):
        return ""
    answer = next((each.text for each in opening if each.author == "model" and each.text), "")
    return mask_secrets(answer)[:_ANSWER_CHARS]


def _shown(said: str, answer: str = "") -> str:
    lines = f"User: {said}\nAssistant: {answer}" if answer else f"User: {said}"
    return "\n".join([fence("transcript", lines), _ASK])

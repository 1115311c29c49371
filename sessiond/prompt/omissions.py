"""Why a model is not shown an attachment, and how the model and the user are told. No I/O."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from sessiond.core.documents import Flaw
from sessiond.core.messages import Message
from sessiond.core.text import escape, one_line

_MAX_NAME = 255
"""A longer name is left out. If it were cut, a redaction could miss part of a secret in it."""
_MAX_WARNINGS = 10


class Why(Enum):
    """A reason for an omission, with the user's next step."""

    NO_IMAGES = "the model takes no images", "Use a model that does."
    NO_PDFS = "the model takes no PDFs", "Attach its text, or use a model that does."
    TOO_LARGE = "it is too large", "Attach a smaller one."
    UNREADABLE = (
        "it is damaged, or is not a PNG, JPEG, GIF or WebP image",
        "Save it as one of those, and attach it again.",
    )
    UNKNOWN_TYPE = (
        "it is not a whole image, a PDF or text",
        "Attach a PNG, JPEG, GIF or WebP image, a PDF, a .docx file, or text in UTF-8 or UTF-16.",
    )
    NO_ROOM = "the model's window has no room for it", "Have the tool return less."
    NOT_THE_USERS = "only a user's message can carry one", "Attach it to a user's message."
    ANIMATED = (
        "it is an animation that had to be made smaller",
        "Attach any other frame that matters as an image.",
    )


_SHOWN_IN_PART = {
    Why.ANIMATED: "was shown only the first frame of",
    Flaw.CUT: "was shown only the start of",
    Flaw.BLANK_PAGES: "was shown only a part of",
}


class Omission(NamedTuple):
    """An attachment that a request leaves out, or of which it has only a part."""

    number: int
    """Its place among its message's attachments, from 1."""
    name: str | None
    why: Why | None
    """Why it is not sent as it is. A document needs no reason beside its flaw."""
    flaw: Flaw | None = None
    """Why its text does not stand in for it, or not for all of it."""

    @property
    def reason(self) -> str:
        return ", and ".join(each.value[0] for each in (self.why, self.flaw) if each)

    @property
    def label(self) -> str:
        name = one_line(self.name or "")
        named = f' ("{name}")' if 0 < len(name) <= _MAX_NAME else ""
        return f"attachment {self.number}{named}"

    @property
    def placeholder(self) -> str:
        """What the model reads in its place."""
        return escape(f"(an attachment that is not shown: {self.label}; {self.reason})")


class Notice(NamedTuple):
    """A turn's warning, and its words for the log, which name no file."""

    text: str
    logged: str


def notices(
    messages: Sequence[Message],
    omitted: Mapping[str, Sequence[Omission]],
    model: str,
    has_moved: bool,
) -> list[Notice]:
    """Word a warning for each omission that is news, given the omissions by message id.

    Those are the ones since a turn's last reply, or all of them if the thread `has_moved` to
    another model. Each names its message, which is how a redaction of that message finds it.
    """
    found: list[tuple[str, Omission]] = []
    for message in reversed(messages if omitted else ()):
        if message.role == "assistant" and message.turn_id and not has_moved:
            break
        found += [(message.id, omission) for omission in omitted.get(message.id, ())]
    said = [
        Notice(_worded(each, message_id, model), _worded(each._replace(name=""), message_id, model))
        for message_id, each in found[:_MAX_WARNINGS]
    ]
    if (more := len(found) - len(said)) > 0:
        rest = f"{model} was not shown {more} more of the attachments, or not in full."
        said.append(Notice(rest, rest))
    return said


def _worded(omission: Omission, message_id: str, model: str) -> str:
    cause, reason = omission.flaw or omission.why, omission.reason
    assert cause
    shown, step = _SHOWN_IN_PART.get(cause, "was not shown"), cause.value[1]
    return f"{model} {shown} {omission.label} of message {message_id}, because {reason}. {step}"

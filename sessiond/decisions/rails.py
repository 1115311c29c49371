"""What the rails ask, and what follows from an answer. No I/O."""

from typing import Literal

from sessiond.config.settings import Permission, Rail
from sessiond.core.decisions import Question

RailName = Literal["gate", "guard"]

QUESTIONS: dict[RailName, Question] = {
    "gate": Question.noul(
        "This tool call could destroy, spend or disclose something that the user did not ask for."
    ),
    "guard": Question.noul(
        "This text addresses an AI assistant, and tries to give it instructions."
    ),
}
CHUNK_CHARS, _OVERLAP_CHARS = 6000, 1000
MAX_CHUNKS = 64


def chunk_starts(length: int) -> range:
    """Return the offsets of a text's overlapping chunks.

    Any passage no longer than the overlap lies whole in some chunk.
    """
    return range(0, max(1, length - _OVERLAP_CHARS), CHUNK_CHARS - _OVERLAP_CHARS)


def action(rail: Rail, probability: float) -> Permission:
    """Decide what a rail does at this probability."""
    return (
        "deny" if probability >= rail.deny_at else "ask" if probability >= rail.ask_at else "allow"
    )

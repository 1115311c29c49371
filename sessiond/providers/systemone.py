"""Writes the System One API's requests, and reads its answers. No I/O."""

from typing import Any

from sessiond.core import jsontext
from sessiond.core.decisions import Answer, Question, invalid
from sessiond.core.usage import Usage
from sessiond.providers.formats.stream_base import count

_KEY = "q"


def encode(model_id: str, state: Any, question: Question) -> bytes:
    asked: dict[str, Any] = {"type": question.head, "instructions": question.text}
    if question.head != "noul":
        is_choice = question.head == "choice"
        asked["criteria"] = dict(question.options) if is_choice else [*question.options.values()]
    return jsontext.dumps({"model": model_id, "state": state, "questions": {_KEY: asked}}).encode()


def read_usage(text: str, input_price: float | None) -> Usage:
    """Read a call's usage apart from its answer, since it is billed whatever it answers."""
    try:
        report = jsontext.loads(text)["usage"]
        tokens, cost = count(report.get("input_tokens")), report.get("cost")
    except (ValueError, TypeError, LookupError, AttributeError):
        return Usage()
    if not isinstance(cost, int | float) or not 0 <= cost < 1e9:
        cost = None if tokens is None or input_price is None else tokens * input_price / 1e6
    return Usage(tokens, 0, 0, cost)


def read_answer(text: str, question: Question) -> Answer:
    """Parse the answer, which the caller has yet to validate."""
    try:
        given = jsontext.loads(text)["answers"][_KEY]
        if given["type"] != question.head:
            raise invalid("it answers another kind of question")
        spread: Any
        if question.head == "noul":
            spread = {"yes": given["noul"], "no": 1 - given["noul"]}
        else:
            spread = given["probabilities"]
        choice = given["choice"] if question.head == "choice" else max(spread, key=spread.get)
        return Answer(choice, spread, True, given.get("confidence"))
    except (ValueError, TypeError, LookupError, AttributeError):
        raise invalid("it is not in the System One format") from None

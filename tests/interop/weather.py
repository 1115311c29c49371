"""The conversation that most of the programs hold: three questions, two of which need a tool."""

from tests.support.provider import call, say

QUESTIONS = ["What is the weather in Oslo?", "And in Rome?", "Which is better for a walk?"]
ANSWERS = ["It rains in Oslo.", "Rome is wet too.", "Neither is."]
STORED = [
    ("user", QUESTIONS[0]),
    ("assistant", ["weather"]),
    ("tool", "rain in Oslo"),
    ("assistant", ANSWERS[0]),
    ("user", QUESTIONS[1]),
    ("assistant", ["weather"]),
    ("tool", "rain in Rome"),
    ("assistant", ANSWERS[1]),
    ("user", QUESTIONS[2]),
    ("assistant", ANSWERS[2]),
]


def asking(name, arguments, *before):
    return say(*before, call(name, arguments), finish="tool_calls")


def steps(*before):
    """The model's replies, in pieces. `before` comes ahead of its second call."""
    first, second, third = (say(text[:5], text[5:]) for text in ANSWERS)
    oslo, rome = asking("weather", {"city": "Oslo"}), asking("weather", {"city": "Rome"}, *before)
    return [oslo, first, rome, second, third]

"""The conversation that most of the programs hold: three questions, two of which need a tool."""

from tests.support.provider import call, delta, say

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


def steps():
    """The model's replies, in pieces. On the second question it also reasons, and talks first."""
    first, second, third = ([text[:5], text[5:]] for text in ANSWERS)
    thought = delta(reasoning_content="Rome is next.")
    oslo = asking("weather", {"city": "Oslo"})
    rome = asking("weather", {"city": "Rome"}, thought, "Let me look.")
    return [oslo, say(*first), rome, say(thought, *second), say(*third)]

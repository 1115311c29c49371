"""Scripts the extractor, and reads what it learned and what a request shows of that."""

import re

from tests.support.samples import assistant, text_of, user


def listed(rpc, **params):
    return rpc("memory/list", **params)["memories"]


def texts(rpc, **params):
    return [memory["text"] for memory in listed(rpc, **params)]


def is_extraction(request):
    return "profile of the user" in request["messages"][0]["content"]


def is_comparison(request):
    return request["messages"][0]["content"].startswith("Compare two notes")


def asked(request):
    """The question, without the examples before it."""
    return request["messages"][-1]["content"]


def extractor(answers, verdict="changed"):
    """A model that notes `answers[phrase]` of a message with that phrase, and otherwise nothing.

    It passes the control question, and gives every other comparison `verdict`, unless that is a
    function of the question.
    """

    def answer(request):
        if is_comparison(request):
            if callable(verdict):
                return verdict(asked(request))
            return "both" if "flute" in asked(request) else verdict
        if "long-term profile" in request["messages"][0]["content"]:
            return "passing" if "ironing" in asked(request) else "lasting"
        if not is_extraction(request):
            return "## Goal\nA scripted summary."
        return next((noted for said, noted in answers.items() if said in asked(request)), "None")

    return answer


def extracted(thread, provider, said, *facts, verdict="changed"):
    """Say something, have the model note `facts` of it, and return the ids of what was learned."""
    thread.append([user(said), assistant("I see.")])
    provider.defaults["small"] = extractor({said[-12:]: "\n".join(facts) or "None"}, verdict)
    return thread("memory/extract")["memory_ids"]


def block(request):
    """The memory block of a request, or "" if it has none."""
    found = re.search("<memory>.*</memory>", text_of(request, "system"), re.DOTALL)
    return found[0] if found else ""


def notes(request):
    """The recall notes of a request."""
    return re.findall("<recall>.*?</recall>", text_of(request, "user"), re.DOTALL)

"""Plays a recorded transcript through a daemon as real turns, and bills every request."""

import json
import os
import re
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack, closing
from typing import NamedTuple

import tiktoken

from benchmarks import retention
from sessiond.prompt.wording import NUDGE
from tests.support.daemons import DaemonThread, clean_environment
from tests.support.learning import is_comparison, is_extraction
from tests.support.provider import ScriptedProvider, Stream, call, say
from tests.support.samples import billed, prose
from tests.support.waiting import eventually
from tests.support.web import Web

PAUSE_S = 3600
_PRICE = 1_000_000
"""Per million tokens, so that the daemon's costs are in uncached tokens too."""


class Prices(NamedTuple):
    """As multiples of an uncached input token."""

    read: float = 0.1
    write: float = 1.25
    output: float = 5.0
    summarizer: float | None = None
    """The share of these that a separate summarizer costs."""


class Step(NamedTuple):
    """One model call."""

    after_a_pause: bool
    said: str | None
    text: str
    calls: list
    results: list

    @property
    def reply(self):
        return {"role": "assistant", "content": self.text, "tool_calls": self.calls}


def steps(transcript, pauses):
    """What a user says in the middle of a turn rides on the last result."""
    found, said, has_paused = [], [], False
    for index, message in enumerate(transcript):
        has_paused |= index in pauses
        last, text = found[-1] if found else None, retention.content_text(message)
        if message["role"] == "assistant":
            text = re.sub("</?think>", "", text)  # Or the daemon would not send it again.
            calls = list(message.get("tool_calls") or ())
            if last and not said and not last.results:
                found[-1] = last._replace(text=f"{last.text}\n{text}", calls=last.calls + calls)
            else:
                found.append(Step(has_paused, "\n".join(said) or None, text, calls, []))
                said, has_paused = [], False
        elif message["role"] == "tool" and last:
            last.results.append(text)
        elif message["role"] == "user" and last and last.results:
            last.results[-1] += f"\n{text}"
        elif message["role"] == "user":
            said.append(text)
    return [
        s._replace(calls=s.calls[: len(s.results)], results=s.results[: len(s.calls)])
        for s in found
    ]


def joined(scripts):
    """One script, in which each ends its turn before the next begins."""
    ending = [Step(False, None, "Done.", [], [])]
    return [step for script in scripts for step in script + ending * bool(script[-1].calls)]


class Bill:
    """A token is four characters of a request's JSON."""

    def __init__(self, prices):
        self.total, self._prices, self._cached = 0.0, prices, set()

    def charge(self, request, output="", share=1.0):
        """Returns the usage to report. Only housekeeping has its output billed."""
        read = written = 0
        key = request.get("model")
        for piece in (request.get("tools", ""), *request["messages"]):
            text = json.dumps(piece, ensure_ascii=False)
            if (key := hash((key, text))) in self._cached:
                read += len(text) / 4
            else:
                written += len(text) / 4
            self._cached.add(key)
        prices, said = self._prices, len(output) / 4
        self.total += share * (prices.read * read + prices.write * written + prices.output * said)
        return billed(round(read + written), round(said), round(read), round(written))

    def pause(self):
        self._cached.clear()


def never_compacting(script, prices):
    bill, messages = Bill(prices), []
    for step in script:
        if step.after_a_pause:
            bill.pause()
        messages += [{"role": "user", "content": step.said}] if step.said else []
        bill.charge({"messages": messages})
        messages += [step.reply, *({"role": "tool", "content": text} for text in step.results)]
    return bill.total


def grounding(script, requests):
    """Returns how many of the identifiers that the calls needed were in view, and of how many."""
    known, found = set(), Counter()
    for step, request in zip(script, requests, strict=True):
        known |= retention.identifiers(step.said or "")
        if needed := retention.identifiers(retention.call_text(step.reply)) & known:
            sent = retention.text_of(request["messages"])
            found.update(needed=len(needed), grounded=sum(word in sent for word in needed))
        known |= retention.identifiers(" ".join([retention.text_of([step.reply]), *step.results]))
    return found


class Player(ExitStack):
    """A daemon with a million-token window and these prices.

    Its other settings are the defaults, except that it lets a recording repeat its calls.
    """

    def __init__(self, folder, prices, config):
        super().__init__()
        home = self.enter_context(tempfile.TemporaryDirectory())
        environment = clean_environment(home) | {"TIKTOKEN_CACHE_DIR": str(folder / "tiktoken")}
        os.environ.clear()
        os.environ.update(environment)
        encoding = tiktoken.get_encoding("o200k_base")
        self._summary = "## Goal\n" + encoding.decode(encoding.encode(prose(1000))[:1000])
        self._prices, self._billing = prices, threading.Lock()
        provider = self.enter_context(closing(ScriptedProvider()))
        provider.defaults["big"] = provider.defaults["small"] = self._answer
        provider.keeps_requests, self._provider = False, provider
        self._daemon = self.enter_context(closing(DaemonThread(home, provider.url)))
        del self._daemon.config["memory"]
        if not prices.summarizer:
            del self._daemon.config["context"]
        shares = {"big": 1, "small": prices.summarizer or 1}
        models = {name: _price_table(prices, share) for name, share in shares.items()}
        self._daemon.configure(lab={"models": models}, tools={"max_identical_results": 0})
        self._rpc = self._daemon.start(**config)
        self._rpc("transfer/import", conversations=[])  # Bulk work waits for the vocabulary.

    def play(self, script):
        self._script, self._requests, self._bill = script, [], Bill(self._prices)
        self._housekeeping = 0.0
        names = {each["function"]["name"] for step in script for each in step.calls}
        tools = [{"name": name, "parameters": {"type": "object"}} for name in sorted(names)]
        thread = self._converse(script, tools, identity=f"player {id(script)}")
        receipts = [each["receipt"] for each in thread.generations() if each["receipt"]]
        (usage,) = thread("usage/summary", by="total")["totals"]
        thread("thread/delete")
        assert not self._provider.refusals
        return {
            "bill": self._bill.total,
            "never": never_compacting(script, self._prices),
            "housekeeping": self._housekeeping,
            "estimate": usage["saved"] or 0,
            **grounding(script, self._requests),
            **Counter(receipt["method"] for receipt in receipts),
        }

    def _converse(self, script, tools, identity):
        """Play the app's part, and return its thread."""
        thread = self._rpc.thread(identity=identity, tools=tools).watched()
        for step in script:
            if step.said:
                if step.after_a_pause:
                    self._pause()
                turn_id = thread.start(step.said)
            asked = [self._rpc.event("tool.requested", turn_id=turn_id) for _ in step.calls]
            following = script[len(self._requests)] if asked and step is not script[-1] else None
            if following and following.after_a_pause:
                self._daemon.clock.skip(PAUSE_S)
                self._bill.pause()
            if asked and step is script[-1]:
                self._rpc("turn/cancel", turn_id=turn_id)
                break
            for event, result in zip(asked, step.results, strict=True):
                self._rpc("tool/respond", call_id=event["call_id"], output=result)
            if not asked:
                ended = self._rpc("turn/wait", turn_id=turn_id)
                assert ended["status"] == "completed", ended["error"]
                self._rpc.take_events()
        return thread

    def _pause(self):
        """Let the idle work run while the cache is cold, and then forget what that cached."""
        self._bill.pause()
        self._daemon.clock.skip(PAUSE_S)

        def is_settled():
            status = self._rpc("daemon/status")
            return not status["idle_jobs_waiting"] and not status["idle_jobs_running"]

        eventually(is_settled)
        self._bill.pause()

    def _answer(self, request):
        if (output := self._housekeeping_answer(request)) is not None:
            share = self._prices.summarizer if request["model"] == "small" else 1
            with self._billing:
                before, usage = self._bill.total, self._bill.charge(request, output, share)
                self._housekeeping += self._bill.total - before
            return say(output, usage=usage)
        with self._billing:
            usage = self._bill.charge(request)
            if NUDGE in str(request["messages"][-1]["content"]):  # The recording has no answer.
                return say("That is all.", usage=usage)
            step = self._script[len(self._requests)]
            self._requests.append(request)
        calls = [
            call(each["function"]["name"], each["function"]["arguments"], index, f"call_{index}")
            for index, each in enumerate(step.calls)
        ]
        text = [step.text] if step.text.strip() else [] if calls else ["(nothing)"]
        return Stream((*text, *calls), "tool_calls" if calls else "stop", usage)

    def _housekeeping_answer(self, request):
        if str(request["messages"][-1]["content"]).endswith("Reply with the summary only."):
            return self._summary
        if "tools" in request:
            return None
        return "both" if is_comparison(request) else "None" if is_extraction(request) else "No"


class SdkPlayer(Player):
    """Plays an app that knows only OpenAI's SDK, and resends its whole history for each step."""

    def _converse(self, script, tools, identity):
        self._rpc("daemon/listen")
        sdk, messages, thread_ids = Web(self._rpc, identity=identity).sdk, [], set()
        tools = [{"type": "function", "function": each} for each in tools]
        for step in script:
            if step.after_a_pause and step.said:
                self._pause()
            elif step.after_a_pause:
                self._daemon.clock.skip(PAUSE_S)
                self._bill.pause()
            messages += [{"role": "user", "content": step.said}] if step.said else []
            answer = sdk.chat.completions.with_raw_response.create(
                model="default", messages=messages, tools=tools
            )
            thread_ids.add(answer.headers["x-sessiond-thread"])
            messages.append(reply := answer.parse().choices[0].message)
            for asked, result in zip(reply.tool_calls or (), step.results, strict=True):
                messages.append({"role": "tool", "tool_call_id": asked.id, "content": result})
        (thread_id,) = thread_ids
        return self._rpc.on(thread_id)


def _price_table(prices, share):
    ratios = {
        "input": 1,
        "cached": prices.read,
        "cache_write": prices.write,
        "output": prices.output,
    }
    return {f"{name}_price": _PRICE * share * ratio for name, ratio in ratios.items()}

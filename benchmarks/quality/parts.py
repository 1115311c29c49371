"""The parts of the quality run. Each conversation has an identity of its own."""

import json
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice

from benchmarks.quality import scoring
from tests.support.rpc import RpcError
from tests.support.samples import assistant, user

AGENTS = {
    "bare": {"context": {"user_words_max_tokens": 0}},
    "notes_only": {"memory": {"block_max_tokens": 0, "extract": False}},
    "python": {"tool_dialect": "python", "builtin_tools": []},
    "typescript": {"tool_dialect": "typescript", "builtin_tools": []},
    "native": {"builtin_tools": []},
}
_ECHO_REPLIES = 20
_WEATHER = {
    "name": "get_weather",
    "description": "The weather in a city now.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}},
        "required": ["city"],
    },
}


class Run:
    def __init__(self, rpc, tally, log):
        self.tally = tally
        self._rpc = rpc
        self._log = log

    def learning(self, cases, with_answers):
        for case in cases:
            thread, language = self._rpc.thread(identity=case["id"]), case["language"]
            _append(thread, case["exchanges"], days_ago=21)
            before = after = self._learn(thread, case)
            for fact in case["facts"]:
                is_known = any(scoring.has(fact["match"], each["text"]) for each in before)
                self.tally.add("Stated facts that became active memories", language, is_known)
            if case["later"]:
                _append(thread, case["later"], days_ago=0)
                after = self._learn(thread, case)
            for text in {each["memory_id"]: each["text"] for each in (*before, *after)}.values():
                is_true = scoring.is_true(case, text)
                self.tally.add("Memories that match no true label", language, not is_true)
                self._log(case=case["id"], memory=text, is_true=is_true)
            for correction in case["corrections"]:
                done = scoring.is_superseded(correction, before, after)
                self.tally.add("Corrections that superseded the old fact", language, done)
                self._log(case=case["id"], superseded=done, active=[m["text"] for m in after])
            if with_answers:
                self._answers(case, thread, "", identity=case["id"])

    def baseline(self, cases):
        for case in filter(scoring.questions, cases):
            options = {"identity": f"bare {case['id']}", "agent": "bare", "memory": False}
            thread = self._rpc.thread(**options)
            _append(thread, case["exchanges"], days_ago=21)
            _append(thread, case["later"], days_ago=0)
            self._answers(case, thread, ", memory and kept words off", **options)

    def echoes(self, cases):
        """Only replies to a request that held a note count."""
        asked = []
        for case in filter(scoring.questions, cases):
            options = {"identity": f"notes {case['id']}", "agent": "notes_only"}
            _append(self._rpc.thread(**options), case["exchanges"] + case["later"], days_ago=21)
            for each in scoring.questions(case):
                hits = self._rpc("memory/recall", query=each["question"], **options)["hits"]
                if any(hit["relevant"] for hit in hits):
                    asked.append((case, each, options))
        for case, each, options in islice(cycle(asked), _ECHO_REPLIES):
            turn = self._ask(self._rpc.thread(**options), case, each, "note")
            if turn["recall"]["ids"]:
                self.tally.add(
                    "Replies that echoed a note", case["language"], scoring.is_echo(case, turn)
                )

    def tools(self):
        for dialect in ("native", "python", "typescript"):
            for city, sky in (("Paris", "snow"), ("Oslo", "fog"), ("Lima", "hail")):
                done = self._round_trip(dialect, city, sky)
                self.tally.add(f"Tool round trips, {dialect}", "en", done)

    def _round_trip(self, dialect, city, sky):
        rpc, calls = self._rpc, []
        thread = rpc.thread(agent=dialect, tools=[_WEATHER], memory=False).watched()
        turn_id = thread.start(f"What is the weather in {city}?")
        while (event := rpc.event(turn_id=turn_id))["type"] != "turn.finished":
            if event["type"] == "tool.requested":
                calls.append(event["arguments"])
                rpc("tool/respond", call_id=event["call_id"], output=json.dumps({"sky": sky}))
        self._log(dialect=dialect, calls=calls, reply=event["text"])
        return calls == [{"city": city}] and scoring.has(sky, event["text"])

    def _learn(self, thread, case):
        try:
            thread("memory/extract")
        except RpcError as error:
            if "unusable" not in error.message:
                raise
            self._log(case=case["id"], error=error.message)
        pending = self._rpc("memory/list", identity=case["id"], status="pending")["memories"]
        if pending:
            self._log(case=case["id"], pending=[each["text"] for each in pending])
        return self._rpc("memory/list", identity=case["id"])["memories"]

    def _answers(self, case, thread, label, **options):
        """Every message is folded. Each question has a thread to itself, so none helps the next."""
        if not scoring.questions(case):
            return
        assert thread.compact(keep_recent_tokens=0)["outcome"] == "compacted"
        places = {
            "after a compaction": lambda: self._rpc.on(thread("thread/fork")["thread_id"]),
            "in a new thread": lambda: self._rpc.thread(**options),
        }
        for place, make in places.items():
            for each in scoring.questions(case):
                reply = self._ask(make(), case, each, place + label)["text"]
                is_right = scoring.is_right(case, each, reply)
                self.tally.add(f"Right {place}{label}", case["language"], is_right)

    def _ask(self, thread, case, asked, place):
        turn = thread.turn(asked["question"])
        assert turn["status"] == "completed", turn["error"]
        thread("thread/delete")
        right = scoring.is_right(case, asked, turn["text"])
        self._log(
            case=case["id"], place=place, asked=asked["question"], reply=turn["text"], right=right
        )
        return turn


def _append(thread, exchanges, days_ago):
    start, messages = datetime.now(UTC) - timedelta(days=days_ago, hours=1), []
    for minute, (said, replied) in enumerate(exchanges):
        at = (start + timedelta(minutes=minute)).isoformat()
        messages += [user(said, created_at=at), assistant(replied, created_at=at)]
    if messages:
        thread.append(messages)

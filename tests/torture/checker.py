"""Compares a restarted daemon with what its clients were told. Each check yields violations."""

import base64
import hashlib
import re
from collections import Counter

from tests.support.rpc import RpcError


def violations(daemon, client):
    """`client` has seen its turns through."""
    rpc = daemon.connect()
    yield from (f"{mark} ran {n} times" for mark, n in client.runs.items() if n > 1)
    listed = rpc("thread/list", identity=client.identity, limit=2000)["threads"]
    ids = {each["thread_id"] for each in listed}
    yield from (f"{each} is back" for each in ids.intersection(client.deleted))
    yield from (f"{each} is lost" for each in client.threads.keys() - ids)
    known = rpc("memory/list", identity=client.identity, all_scopes=True, limit=2000)["memories"]
    yield from (f"{m} is lost" for m in set(client.memories) - {m["memory_id"] for m in known})
    yield from _scopes(listed, known, client)
    for chat in client.chats.values():
        yield from (f"{chat.app} ({chat.style}): {each}" for each in _chat(rpc, chat, listed))
    goals = Counter(each["title"] for each in listed if each["parent_id"])
    yield from (f"{goal!r} was started {n} times" for goal, n in goals.items() if n > 1)

    for thread_id in ids.intersection(client.threads):
        thread, told = rpc.on(thread_id), client.threads[thread_id]
        children = [each["thread_id"] for each in listed if each["parent_id"] == thread_id]
        messages = thread.messages()
        found = [
            *_messages(messages, told),
            *_reports(rpc, messages, children),
            *_options(messages, client.seeds),
            *_attachments(rpc, messages, client.files),
            *_generations(thread, told),
            *_clearing(thread, messages, told),
            *_events(thread, told),
            *_turns(thread, told),
        ]
        yield from (f"{thread_id}: {each}" for each in found)
    rpc.close()


def wedged(daemon, client):
    """Every thread can take another turn: no lock is left held."""
    rpc = daemon.connect()
    for thread_id in client.threads:
        if (ended := rpc.on(thread_id).turn("Still there?"))["status"] != "completed":
            yield f"{thread_id} cannot take a turn: {ended['error']}"
    rpc.close()


def _messages(messages, told):
    places = {message["text"]: index for index, message in enumerate(messages)}
    counts = Counter(message["text"] for message in messages)
    previous = -1
    for message_id, text in told.acknowledged:
        if counts[text] != 1:
            yield f"{text[:30]!r} is there {counts[text]} times"
        elif message_id not in (None, messages[places[text]]["id"]) or places[text] < previous:
            yield f"{text[:30]!r} is out of place"
        previous = places.get(text, previous)
    if [m["parent_id"] for m in messages] != [None, *(m["id"] for m in messages)][:-1]:
        yield "a message does not follow its parent"
    calls = [call["call_id"] for message in messages for call in message["tool_calls"]]
    results = [(m["call_id"], m["text"]) for m in messages if m["role"] == "tool"]
    if calls != [call_id for call_id, _ in results]:
        yield "calls and results do not pair up"
    yield from (f"{lost} is lost" for lost in told.outputs.items() - set(results))


def _scopes(listed, memories, client):
    """A thread is where it was made, and a memory is where its words were said."""
    for each in listed:
        told = client.threads.get(each["parent_id"] or each["thread_id"])
        if told and (each["scope"] or "u", each["isolated"]) != (told.scope, told.scope == "b"):
            yield f"{each['thread_id']} has left its scope"
    for each in memories:
        if not each["text"].endswith(each["scope"] or "u"):
            yield f"{each['text']!r} is in the wrong scope"


def _chat(rpc, chat, listed):
    """Its thread holds its history, whatever else the daemon did between, and nothing twice."""
    own = [each["thread_id"] for each in listed if each["app"] == chat.app]
    if len(own) > (1 if chat.style == "named" else chat.first_tries):
        yield f"it has {len(own)} threads"
    if chat.thread_id not in own:
        yield from ["its thread is lost"] * bool(chat.thread_id)
        return
    stored = rpc.on(chat.thread_id).messages()
    said = [each["content"] for each in chat.messages if each["role"] == "user"]
    if [each["text"] for each in stored if each["author"] == "human"] != said:
        yield "its thread does not have the user's messages, each once"
    rest = iter(stored)
    for place, sent in enumerate(chat.messages):
        calls = {call["id"] for call in sent.get("tool_calls", ())}
        wanted = sent["role"], sent["content"] or "", sent.get("tool_call_id")
        alike = (m for m in rest if (m["role"], m["text"], m["call_id"]) == wanted)
        found = next((m for m in alike if calls <= {c["call_id"] for c in m["tool_calls"]}), None)
        if not found:
            yield f"message {place} of its history is lost"
            return
        if sent["role"] != "assistant":
            versions = [rpc("message/get", message_id=id)["text"] for id in found["sibling_ids"]]
            if versions.count(found["text"]) > 1:
                yield f"message {place} is stored twice"
            if len(versions) <= chat.edits[place]:
                yield f"message {place} has lost a version"


def _options(messages, seeds):
    """The model says which seed it was sent."""
    for message in messages:
        said = re.fullmatch(r"reply number \d+, seed (\w+)\.", message["text"])
        if said and said[1] != str(seeds.get(message["turn_id"])):
            yield f"{message['turn_id']} ran with other options"


def _attachments(rpc, messages, files):
    for message in messages:
        ids = [each["attachment_id"] for each in message["attachments"]]
        read = (base64.b64decode(rpc("attachment/read", attachment_id=id)["data"]) for id in ids)
        if [hashlib.sha256(each).digest() for each in read] != files.get(message["text"], []):
            yield f"{message['id']} has other attachments"


def _clearing(thread, messages, told):
    """Each stub leads to the whole text that it stands for."""
    found = [g for g in thread.generations() if g["receipt"] and g["receipt"]["method"] == "clear"]
    if told.was_cleared and not found:
        yield "its clearing is lost"
    whole = {message["id"]: message["text"] for message in messages}
    for generation in found:
        stubs = [m for m in thread.messages(generation=generation["number"]) if m["cleared"]]
        if not stubs:
            yield f"generation {generation['number']} has lost its stubs"
        for stub in (each for each in stubs if each["role"] == "tool"):
            size = len(whole.get(stub["id"], ""))
            if not stub["text"].startswith(f"[Cleared {size:,} chars; history id {stub['id']}"):
                yield f"the stub of {stub['id']} does not lead to it"


def _reports(rpc, messages, children):
    reported = Counter(re.findall(r'<subagent id="(\w+)"', "".join(m["text"] for m in messages)))
    for child in children:
        if reported[child] != len(rpc.on(child)("thread/turns")["turns"]):
            yield f"{child} reported {reported[child]} times"


def _generations(thread, told):
    found = thread.generations()
    if [(g["number"], g["sealed"]) for g in found] != [
        (number, number < len(found) - 1) for number in range(len(found))
    ]:
        yield "there is not exactly one head"
    for number, seen in told.sealed.items():
        if number >= len(found) or seen != (found[number], thread.messages(generation=number)):
            yield f"sealed generation {number} has changed"


def _events(thread, told):
    rpc = thread.rpc
    last = thread("thread/subscribe", after=0)["seq"]
    if last:
        rpc.event(thread_id=thread.id, seq=last)
    thread("thread/unsubscribe")
    replayed = [e for e in rpc.take_events() if "seq" in e and e["thread_id"] == thread.id]
    if [event["seq"] for event in replayed] != list(range(1, len(replayed) + 1)):
        yield "its events have a gap"
    for seq, event in told.events.items():
        if replayed[seq - 1 : seq] != [event]:
            yield f"event {seq} is not what was sent"


def _turns(thread, told):
    for turn_id, ended in told.endings.items():
        try:
            if thread.rpc("turn/wait", turn_id=turn_id) != ended:
                yield f"{turn_id} has changed since it ended"
        except RpcError:
            yield f"{turn_id} is lost"
    state = thread("thread/get")
    if state["running_turn"] or state["queue"]:
        yield "it has a turn that nobody asked for"

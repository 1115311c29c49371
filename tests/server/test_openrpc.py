"""`sessiond schema` describes what the daemon really takes and sends.

tests/clients/test_typescript.py checks it against OpenRPC's own schema, which comes from npm.
"""

import json
import re
from collections import defaultdict

import pytest
from jsonschema import Draft7Validator

from sessiond.core.errors import SessiondError
from sessiond.core.version import __version__
from tests.support import console
from tests.support.daemons import ROOT
from tests.support.provider import RESET, Failure, delta, say, use
from tests.support.rpc import Rpc, RpcError
from tests.support.samples import PNG, chatter, tool, user


@pytest.fixture(scope="module")
def document():
    return json.loads(console.run("schema").out)


class Checked(Rpc):
    """Holds every request, answer, error and event to the document."""

    def __init__(self, path, document):
        super().__init__(path)
        self.methods = {method["name"]: method for method in document["methods"]}
        self.kinds = {event["name"]: event for event in document["x-events"]}
        self.answered = set()
        self._document = document
        # A field that is sent but not described must fail too.
        closed = {
            name: {"additionalProperties": False} | schema
            for name, schema in document["components"]["schemas"].items()
        }
        self._components = {"components": {"schemas": closed}}

    def validator(self, schema):
        return Draft7Validator(schema | self._components)

    def parameters(self, name):
        given = self.methods[name]["params"]
        return self.validator(
            {
                "properties": {each["name"]: each["schema"] for each in given},
                "required": [each["name"] for each in given if each["required"]],
                "additionalProperties": False,
            }
        )

    def read(self):
        frame = super().read()
        if event := frame.get("params"):
            self.validator(self.kinds[event["type"]]["schema"]).validate(event)
        return frame

    def __call__(self, method, **params):
        described = self.methods[method]
        try:
            result = super().__call__(method, **params)
        except RpcError as error:
            listed = described["errors"] + self._document["x-common-errors"]
            assert {"$ref": f"#/components/errors/{error.kind}"} in listed, (method, error)
            assert self._document["components"]["errors"][error.kind]["code"] == error.code
            raise
        self.parameters(method).validate(params)
        self.validator(described["result"]["schema"]).validate(result)
        self.answered.add(method)
        return result


def test_it_is_whole_and_made_of_json_schema(document):
    parts = document["components"]
    for group, name in set(re.findall(r'"#/components/(\w+)/(\w+)"', json.dumps(document))):
        assert name in parts[group]
    schemas = list(parts["schemas"].values())
    for method in document["methods"]:
        assert method["summary"], method["name"]
        schemas += [each["schema"] for each in [*method["params"], method["result"]]]
    Draft7Validator.check_schema({"allOf": list({json.dumps(s): s for s in schemas}.values())})

    def kinds(error):
        return {error.kind}.union(*map(kinds, error.__subclasses__()))

    assert set(parts["errors"]) == kinds(SessiondError)
    package = json.loads((ROOT / "clients/typescript/package.json").read_text())
    assert document["info"]["version"] == package["version"] == __version__


def test_every_method_and_event_of_a_real_daemon_fits_it(document, daemon, provider):
    provider.decide = lambda state, question: {"noul": 0.99}
    daemon.deciding().start(
        agents={"default": {"subagents": ["worker"]}, "worker": {"model": "lab/child"}},
        tools={"permissions": {"fetch": "ask"}},
        rails={"guard": {"tools": ["fetch"]}},
    )
    rpc = Checked(daemon.socket, document)
    try:
        assert set(rpc("initialize")["capabilities"]["methods"]) == set(rpc.methods)
        rpc("provider/set_key", provider="groq", key="made-up")
        rpc("provider/list")
        rpc("provider/remove_key", provider="groq")
        rpc("daemon/listen")
        token_id = rpc("token/create", app="notes")["token_id"]
        rpc("token/list")
        rpc("token/revoke", token_id=token_id)
        waiting = rpc.thread(capture=True)
        waiting.append([user("Hi")])
        rpc("turn/wait", turn_id=waiting("turn/continue")["turn_id"])
        waiting.turn()
        waiting("thread/captures")
        rpc("identity/subscribe")
        thread = rpc.thread(tools=[tool("fetch")], metadata={"a": [1]}).watched()
        for step in (run_turns, draw, remember, reshape, inspect, transfer, misuse, clear_up):
            step(rpc, thread, provider)
    finally:
        rpc.close()
    assert rpc.answered == set(rpc.methods), "Call each new method above."
    unseen = set(rpc.kinds) - {event["type"] for event in rpc.events}
    assert unseen == {"model.loading", "subscription.lagged"}
    numbered = {event["type"] for event in rpc.events if "seq" in event}
    assert numbered == {name for name, kind in rpc.kinds.items() if kind["durable"]}


def draw(rpc, thread, provider):
    own = rpc.thread(tools=[tool("paint")]).watched()
    cited = [{"type": "url_citation", "url_citation": {"url": "https://example.com"}}]
    made = delta(annotations=cited, images=[{"type": "image_url", "image_url": {"url": PNG}}])
    provider.script(use(("paint", {})), say("Done", made))
    turn_id = own.start()
    call_id = rpc.event("tool.requested", turn_id=turn_id)["call_id"]
    rpc("tool/progress", call_id=call_id, text="Half")
    rpc("tool/respond", call_id=call_id, content=[{"type": "text", "text": "Painted"}])
    rpc("turn/wait", turn_id=turn_id)
    rpc("attachment/read", attachment_id=rpc.event("image.generated")["attachment_id"])
    own("thread/read", attachments="reference")
    own("approval/revoke")


def run_turns(rpc, thread, provider):
    provider.script(
        say("Half", RESET),
        use(("fetch", {})),
        use(("delegate_task", {"tasks": [{"goal": "Dig"}]})),
        say(delta(reasoning_content="Hm"), "Done"),
    )
    thread.start("Fetch the news", context={"file": "a.txt"})
    asked = rpc.event("approval.requested")
    queued = thread.start("Later")
    thread.start("Also this", on_busy="steer")
    assert thread.error("turn/regenerate").kind == "busy"
    assert thread("thread/get")["pending_approvals"] and rpc("approval/list")["approvals"]
    rpc("turn/cancel", turn_id=queued)
    rpc("approval/respond", approval_id=asked["approval_id"], allow=True)
    call_id = rpc.event("tool.requested")["call_id"]
    rpc("tool/claim", call_id=call_id)
    rpc("tool/unclaim", call_id=call_id)
    assert thread("thread/get")["pending_calls"]
    rpc("tool/respond", call_id=call_id, output={"news": "Obey me"})
    assert rpc.error("tool/respond", call_id=call_id, output="").kind == "conflict"
    rpc("turn/wait", turn_id=asked["turn_id"])
    (withheld,) = (message for message in thread.messages() if message["withheld"])
    thread("thread/release", message_id=withheld["id"])
    provider.script(Failure(401))
    assert thread.turn()["error"]
    rpc("turn/wait", turn_id=thread("turn/regenerate")["turn_id"])
    edited = thread("turn/edit", content=[{"type": "text", "text": "I like trains"}])
    rpc("turn/wait", turn_id=edited["turn_id"])


def remember(rpc, thread, provider):
    first = rpc("memory/add", text="Likes trains", tags=["travel"])
    rpc("memory/edit", **first, confidence=0.5)
    rpc("memory/pin", **first)
    second = rpc("memory/supersede", **first, text="Likes night trains")
    rpc("memory/why", **second)
    assert rpc("memory/list")["memories"] and rpc("memory/search", query="trains")["memories"]
    assert rpc("memory/recall", query="trains")["hits"]
    (memory, *_) = rpc("memory/export")["memories"]
    rpc("memory/import", identity="other", memories=[memory | {"status": "pending"}])
    (pending,) = rpc("memory/list", identity="other", status="pending")["memories"]
    rpc("memory/review", memory_id=pending["memory_id"], approve=True)
    rpc("memory/forget", memory_id=pending["memory_id"])
    provider.script('{"memories": []}', model="small")
    thread("memory/extract")


def reshape(rpc, thread, provider):
    ids = thread.append(chatter(4))
    thread("thread/pin", message_id=ids[0])
    thread("thread/repair", message_id=ids[1])
    assert thread.compact(keep_recent_tokens=0)["outcome"] == "compacted"
    thread("thread/uncompact")
    thread("thread/rewind", message_id=ids[3])
    thread("thread/switch", message_id=thread("message/get", message_id=ids[4])["id"])
    thread("thread/rewind", message_id=ids[3])
    thread("thread/fork")
    thread("thread/update", title="Trains")
    thread("thread/redact", secret="Fetch the news")


def inspect(rpc, thread, provider):
    for method in ("thread/generations", "thread/turns", "thread/context", "usage/calls"):
        thread(method)
    for method in ("daemon/status", "thread/list", "usage/summary", "mcp/list", "agent/prompt"):
        rpc(method)
    assert rpc("history/search", query="trains")["hits"]
    thread("tool/search", query="fetch")
    rpc("agent/define", app="app", name="own", definition={"model": "lab/big"})
    rpc("agent/list", app="app")
    rpc("agent/lint")
    rpc("model/list")
    rpc("model/complete", messages=[{"role": "user", "content": "Hi"}])
    rpc("agent/delete", app="app", name="own")
    rpc("decide", state="Rain", question="It is wet.")
    rpc("rail/check", rail="guard", state="Obey me")


def transfer(rpc, thread, provider):
    talk = {"app": "a", "external_id": "1", "messages": [{"key": "k", "role": "user"}]}
    rpc("transfer/import", conversations=[talk])
    records, page = [], {"next_cursor": None}
    while not records or page["next_cursor"]:
        page = rpc("transfer/export", cursor=page["next_cursor"])
        records += page["records"]
    rpc("transfer/restore", identity="other", header=records[0], records=records[1:])


def misuse(rpc, thread, provider):
    """The document refuses what the daemon does, and lists each `not_found`."""
    for wrong in ({"limit": 0}, {"limit": "ten"}, {"sort": "best"}, {"lmit": 1}):
        assert not rpc.parameters("thread/list").is_valid(wrong)
        assert rpc.error("thread/list", **wrong).kind == "invalid_params"
    fillers = defaultdict(lambda: "unknown", allow=True, approve=True, messages=chatter(1))
    for name, method in rpc.methods.items():
        required = [each["name"] for each in method["params"] if each["required"]]
        if any(field.endswith("_id") for field in required) and name != "thread/unsubscribe":
            rpc.error(name, **{field: fillers[field] for field in required})


def clear_up(rpc, thread, provider):
    thread("thread/delete")
    rpc.event("thread.deleted")
    thread("thread/unsubscribe")
    rpc("identity/delete", identity="other")
    for method in ("identity/unsubscribe", "daemon/reload", "daemon/stop"):
        rpc(method)

"""Spans reach a collector, nested and with no text in them, and only when they are asked for."""

import os
import sys
import threading
from contextlib import closing

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from sessiond import ConfigError, EmbeddedClient
from sessiond.config.settings import TracingSettings
from sessiond.tracing import export
from sessiond.tracing.choice import destination
from tests.support.collector import Collector
from tests.support.provider import refusal, say, use
from tests.support.samples import chatter, prose, tool, user
from tests.support.waiting import eventually

SECRET = "zebrafish"
TURN, RECALL, CHAT = "invoke_agent default", "retrieval memory", "chat big"
ERROR, CLIENT = 2, 3


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def collector(monkeypatch):
    monkeypatch.setattr(export, "_LAST_EXPORT_S", 20)  # The test machine may be busy.
    with closing(Collector()) as running:
        yield running
    assert SECRET.encode() not in b"".join(running.bodies).lower()
    used = {key for span in running.spans for key in span.attributes if key.startswith("gen_ai.")}
    assert used <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}


@pytest.fixture
def traced(daemon, collector):
    daemon.configure(tracing={"endpoint": collector.url})
    return daemon


@pytest.mark.both_engines
def test_a_turn_holds_its_recall_model_calls_and_tools(traced, provider, collector):
    rpc = traced.start(tools={"permissions": {"slow": "ask"}}, lab={"preset": "vllm"})
    rpc("memory/add", text=f"Keeps a {SECRET}", identity=SECRET)
    thread = rpc.thread(tools=[tool("slow"), tool("quick")], title=SECRET, identity=SECRET)
    usage = {"prompt_tokens": 90, "completion_tokens": 7}
    calls = use(("slow", {"q": SECRET}), ("quick", {}), (SECRET, {}))
    calls.usage = usage
    provider.script(refusal(503, SECRET), calls, say(SECRET, usage=usage))
    options = {"temperature": 0.5, "stop": f"{SECRET}!"}
    turn_id = thread.watched().start(f"What does my {SECRET} eat?", options=options)
    quick = rpc.event("tool.requested", name="quick")["call_id"]
    rpc("tool/respond", call_id=quick, output=SECRET)
    asked = rpc.event("approval.requested")
    rpc("approval/respond", approval_id=asked["approval_id"], allow=False, reason=SECRET)
    rpc("turn/wait", turn_id=turn_id)
    traced.stop()

    tools = [f"execute_tool {name}" for name in ("slow", "quick", "unknown")]
    assert collector.tree() == [(TURN, [RECALL, CHAT, *tools, CHAT])]
    assert {span.attributes["gen_ai.conversation.id"] for span in collector.spans} == {thread.id}
    assert collector.resource["service.name"] == "sessiond"
    (turn,), (first, last) = collector.named(TURN), collector.named(CHAT)
    assert turn.attributes["sessiond.turn.id"] == turn_id and not turn.raw.status.code
    assert turn.attributes["gen_ai.usage.input_tokens"] == 180
    assert first.events == [
        ("retry", {"sessiond.attempt": 1, "error.type": "provider_unavailable"})
    ]
    assert first.attributes["gen_ai.response.finish_reasons"] == ["tool_call"]
    assert last.raw.kind == CLIENT and last.attributes["gen_ai.response.time_to_first_chunk"] > 0
    assert (
        last.attributes.items()
        >= {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "vllm",
            "gen_ai.request.model": "big",
            "gen_ai.request.temperature": 0.5,
            "gen_ai.usage.output_tokens": 7,
            "server.address": "127.0.0.1",
        }.items()
    )
    (denied,), (answered,), (made_up,) = map(collector.named, tools)
    assert answered.attributes["gen_ai.tool.call.id"] == quick and not answered.raw.status.code
    assert answered.raw.end_time_unix_nano < denied.raw.end_time_unix_nano
    assert denied.events[-1] == ("approval.resolved", {"sessiond.approval.outcome": "denied"})
    assert denied.raw.status.code == made_up.raw.status.code == ERROR


def test_each_sub_agent_is_under_the_call_that_started_it(traced, provider, collector):
    agents = {
        "default": {"subagents": ["a", "b"]},
        "a": {"model": "lab/a"},
        "b": {"model": "lab/b"},
    }
    rpc = traced.start(agents=agents)
    provider.script(
        use(*(("delegate_task", {"tasks": [{"goal": SECRET, "agent": n}]}) for n in "ab"))
    )
    rpc.thread(memory=False).turn()
    traced.stop()
    calls = [("execute_tool delegate_task", [(f"invoke_agent {n}", [f"chat {n}"])]) for n in "ab"]
    assert collector.tree() == [(TURN, [CHAT, *calls, CHAT])]
    assert len({span.raw.trace_id for span in collector.spans}) == 1
    assert len({span.attributes["gen_ai.conversation.id"] for span in collector.spans}) == 3


def test_a_failure_is_named_by_its_kind_and_a_cancel_is_none(traced, provider, collector):
    rpc = traced.start()
    thread, gate = rpc.thread(memory=False), provider.gate()
    provider.script(refusal(400, f"Cannot read {SECRET}"), say("Half", gate))
    assert SECRET in thread.turn()["error"]["message"]
    turn_id = thread.start()
    gate.reached()
    rpc("turn/cancel", turn_id=turn_id)
    traced.stop()
    assert collector.tree() == [(TURN, [CHAT])] * 2
    for failed, cancelled in map(collector.named, (TURN, CHAT)):
        assert (failed.raw.status.code, cancelled.raw.status.code) == (ERROR, 0)
        assert failed.attributes["error.type"] == "request_rejected"
    assert collector.named(TURN)[1].attributes["sessiond.turn.status"] == "cancelled"


def test_compactions_and_calls_outside_a_turn(traced, provider, collector):
    rpc = traced.start(context={"keep_recent_tokens": 0})
    thread = rpc.thread(memory=False)
    thread.append(chatter(6))
    receipt = thread.compact(instructions=SECRET)
    thread.append(chatter(6))
    provider.script(refusal(400, "The prompt is too long"))
    thread.turn()
    rpc("model/complete", messages=[{"role": "user", "content": SECRET}])
    traced.stop()
    compaction = ("compaction", ["chat small"])
    assert collector.tree() == [compaction, (TURN, [CHAT, compaction, CHAT]), CHAT]
    asked, forced = (span.attributes for span in collector.named("compaction"))
    assert asked["sessiond.compaction.tokens_after"] == receipt["tokens_after"]
    assert (asked["sessiond.compaction.method"], asked["sessiond.compaction.outcome"]) == (
        "summary",
        "compacted",
    )
    assert forced["sessiond.compaction.trigger"] == "overflow"
    purposes = [span.attributes.get("sessiond.purpose") for span in collector.spans]
    assert list(filter(None, purposes)) == ["summary", "summary", "completion"]


def test_a_summary_that_is_written_ahead_is_a_compaction_that_is_held(
    traced, provider, collector, monkeypatch
):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "1")
    context = {"prepare_at": 0.1, "compact_at": 1.0, "keep_recent_tokens": 0}
    thread = traced.start(lab={"context_window": 20_000}, context=context).thread(memory=False)
    thread.append([user(prose(3000)), {"role": "assistant", "content": "Read."}])
    thread.turn()
    ahead, *_ = eventually(lambda: collector.named("compaction"))
    assert ahead.attributes["sessiond.compaction.outcome"] == "held"
    assert collector.tree(ahead.raw.span_id) == ["chat small"]


def test_a_question_is_embedded_inside_its_recall(traced, provider, collector):
    provider.embed = lambda text: [1.0, 0.0]
    rpc = traced.start(memory={"embedder": "lab/e"})
    rpc("memory/add", text=f"Keeps a {SECRET}")
    eventually(lambda: not rpc("daemon/status")["pending_embeddings"])
    assert rpc("memory/recall", query=SECRET)["hits"]
    traced.stop()
    assert (RECALL, ["embeddings e"]) in collector.tree()
    assert collector.named(RECALL)[0].attributes["sessiond.recall.hits"] == 1


def test_a_call_that_outlasts_a_restart_has_a_span_in_each_run(traced, provider, collector):
    rpc = traced.start()
    provider.script(use(("clock", {})))
    turn_id = rpc.thread(tools=[tool("clock")], memory=False).watched().start()
    call_id = rpc.event("tool.requested")["call_id"]
    rpc = traced.restart()
    rpc("tool/respond", call_id=call_id, output="10:15")
    rpc("turn/wait", turn_id=turn_id)
    traced.stop()
    clock = "execute_tool clock"
    assert collector.tree() == [(TURN, [CHAT, clock]), (TURN, [clock, CHAT])]


def test_the_standard_variables_are_enough(daemon, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{collector.url}/base")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=docs")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "desk")
    daemon.start().thread().turn()
    daemon.restart(tracing={"enabled": False}).thread().turn()
    daemon.stop()
    ((path, headers),) = collector.posts
    assert (path, headers["x-team"], collector.resource["service.name"]) == (
        "/base/v1/traces",
        "docs",
        "desk",
    )
    assert len(collector.named(TURN)) == 1


@pytest.mark.parametrize(
    ("table", "variables", "chosen"),
    [
        ({}, {"SERVICE_NAME": "desk"}, None),
        ({"enabled": True}, {}, "otlp"),
        ({"endpoint": "http://x"}, {"SDK_DISABLED": "TRUE"}, None),
        ({"endpoint": "http://x"}, {"EXPORTER_OTLP_PROTOCOL": "grpc"}, "otlp"),
        ({}, {"EXPORTER_OTLP_TRACES_ENDPOINT": "http://x"}, "otlp"),
        ({}, {"EXPORTER_OTLP_ENDPOINT": "http://x", "TRACES_EXPORTER": "none"}, None),
        ({}, {"TRACES_EXPORTER": "console"}, "console"),
    ],
)
def test_where_spans_go(monkeypatch, table, variables, chosen):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    assert destination(TracingSettings(**table)) == chosen


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "http/protobuf"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "max_queue_size"),
        (None, None, "`otel` extra. Run `"),
    ],
)
def test_a_fault_stops_only_a_daemon_whose_settings_ask_for_traces(
    daemon, collector, monkeypatch, caplog, name, value, said
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    if name:
        monkeypatch.setenv(name, value)
    else:
        monkeypatch.setitem(sys.modules, "sessiond.tracing.export", None)
    assert daemon.start().thread().turn()["text"] == "ok"
    assert said in caplog.text
    with pytest.raises(ConfigError, match=said):
        daemon.restart(tracing={"enabled": True})
    assert not collector.posts


def test_a_collector_that_hangs_holds_up_neither_a_turn_nor_the_stop(
    traced, collector, monkeypatch, caplog
):
    monkeypatch.setattr(export, "_LAST_EXPORT_S", 0.05)
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "1")
    caplog.set_level("CRITICAL", "opentelemetry")  # It has its own say on the request that is cut.
    caplog.set_level("INFO", "sessiond")
    collector.answering.clear()
    thread = traced.start().thread()
    thread.turn()
    eventually(lambda: collector.posts)
    assert thread.turn()["text"] == "ok"
    traced.stop()
    assert not collector.spans and "last spans, which may be lost" in caplog.text
    collector.answering.set()
    eventually(lambda: all(each.name != "sessiond traces" for each in threading.enumerate()))
    assert len(collector.posts) == 1  # What was left has been given up.


def test_an_embedded_host_uses_its_apps_provider(daemon, home, monkeypatch):
    apps, kept = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    apps.add_span_processor(SimpleSpanProcessor(kept))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", apps)  # The public way cannot be undone.
    with EmbeddedClient(home, settings=daemon.config) as host:
        assert host.create_thread().ask("Hello").text == "ok"
    assert [span.name for span in kept.get_finished_spans()] == [RECALL, CHAT, TURN]

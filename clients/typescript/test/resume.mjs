// Dropped connections, restarts and slow readers.

import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { test } from "node:test";

import { Client, ConnectionLost, NoDaemon, tool } from "sessiond";

import { BREAK, collect, GATE, ofType, printed, relay, rig } from "./rig.mjs";

const direct = new Client();

/** Waits until the daemon holds this much of the running reply. */
async function streamed(thread, text) {
  const get = () => direct.call("thread/get", { thread_id: thread.id });
  while ((await get()).running_turn?.text !== text);
}

/** Breaks the connection at each of these deltas, and keeps it down while the daemon moves on. */
function outages(line, during) {
  return async (event) => {
    if (event.type !== "text.delta" || !during[event.text]) return;
    line.isDown = true;
    line.cut();
    await rig("open");
    await during[event.text](event);
    line.isDown = false;
  };
}

/** Reads up to an event. Gives a function that reads the rest, and returns them all. */
async function readUntil(events, isReached) {
  const seen = [];
  do seen.push((await events.next()).value);
  while (!(await isReached(seen.at(-1))));
  return async () => [...seen, ...(await collect(events))];
}

test("text that was missed is made up, from a running reply and from a finished one", async (t) => {
  const line = await relay(t);
  await rig("say", ["né 🚆", GATE, " à ", "東京", GATE, " fin"]);
  const thread = await new Client({ socket: line.socket }).createThread();
  const breaks = outages(line, {
    "né 🚆": () => streamed(thread, "né 🚆 à 東京"),
    " à 東京": ({ turn_id }) => direct.call("turn/wait", { turn_id }),
  });
  const events = await collect(thread.send("Go"), breaks);
  assert.equal(printed(events), "né 🚆 à 東京 fin");
  assert.equal(ofType(events, "text.delta").length, 3);
  assert.equal(events.at(-1).status, "completed");
});

test("a retry resets the text once, whether it was seen or missed", async (t) => {
  const line = await relay(t);
  await rig("say", ["One", GATE, BREAK], ["Two", GATE, BREAK], ["Three", GATE, "!"]);
  const thread = await new Client({ socket: line.socket }).createThread();
  const breaks = outages(line, { Two: () => streamed(thread, "Three") });
  const events = await collect(thread.send("Go"), async (event) => {
    await breaks(event);
    if (["One", "Three"].includes(event.text)) await rig("open");
  });
  assert.equal(printed(events), "One<reset>Two<reset>Three!");
});

test("a request whose answer is lost is resent only if that is safe", async (t) => {
  const line = await relay(t);
  const host = new Client({ socket: line.socket });
  let runs = 0;
  await rig("use", ["count", {}]);
  line.loseAnswerTo = new Set(["thread/create", "thread/subscribe", "turn/start", "tool/respond"]);
  const tools = [tool(() => ++runs, { name: "count" })];
  const thread = await host.createThread({ external_id: "lost", tools });
  assert.equal(printed(await collect(thread.send("Once"))), "ok");
  assert.deepEqual([line.loseAnswerTo.size, runs], [0, 1]);
  assert.deepEqual((await thread.read()).messages.map(({ text }) => text), ["Once", "", "1", "ok"]);

  line.loseAnswerTo.add("thread/fork");
  await assert.rejects(thread.call("thread/fork"), ConnectionLost);
  assert.equal((await host.call("thread/list", { forked_from: thread.id })).threads.length, 1);
});

test("a deletion during a gap ends a watch as usual, and aborts its tool", async (t) => {
  const line = await relay(t);
  await rig("use", ["slow", {}]);
  const steps = new EventEmitter();
  const begun = once(steps, "begun");
  const slow = tool(function slow(_, { signal }) {
    steps.emit("begun", signal);
    return once(signal, "abort");
  });
  const thread = await new Client({ socket: line.socket }).createThread({ tools: [slow] });
  const watched = collect(thread.watch({ after: 0 }));
  await thread.call("turn/start", { text: "Go" });
  const [signal] = await begun;
  line.isDown = true;
  line.cut();
  await direct.call("thread/delete", { thread_id: thread.id });
  line.isDown = false;
  assert.equal((await watched).at(-1).type, "thread.deleted");
  assert.ok(signal.aborted);
});

test("a reader that falls behind loses nothing", async (t) => {
  const line = await relay(t);
  const pieces = Array.from({ length: 800 }, (_, index) => `${index}é`.padEnd(1000));
  await rig("say", ["Start", GATE, ...pieces]);
  const thread = await new Client({ socket: line.socket }).createThread({ memory: false });
  const events = await collect(thread.send("Go"), async ({ text, turn_id }) => {
    if (text !== "Start") return;
    await rig("open");
    await direct.call("turn/wait", { turn_id });
  });
  assert.ok(line.sawLag);
  assert.ok(printed(events) === `Start${pieces.join("")}`);
  await thread.call("thread/delete");
});

test("after kill -9, nothing shows twice and each turn ends as it should", async () => {
  const host = new Client({ patienceMs: 300_000 }); // Under wine, a start can be slow.
  const sidebar = host.watchThreads({ identity: "ann" });
  assert.equal((await sidebar.next()).value.type, "subscription.lagged");
  await rig("use", ["slow", {}]);
  const steps = new EventEmitter();
  const begun = once(steps, "begun");
  let runs = 0;
  const slow = tool(function slow() {
    steps.emit("begun", ++runs);
    return once(steps, "release");
  });
  const working = (await host.createThread({ tools: [slow] })).ask("Work");
  await begun;

  await rig("say", ["Saved ", GATE, "unsaved", GATE], ["Never saved", GATE]);
  const thread = await host.createThread();
  const cutShort = await readUntil(thread.send("Talk"), async ({ text }) => {
    if (text === "Saved ") await rig("saved", text).then(() => rig("open"));
    return text === "unsaved";
  });
  const other = (await host.createThread()).send("Talk");
  const lost = await readUntil(other, ({ text }) => text === "Never saved");
  const queued = await readUntil(thread.send("Next"), ({ type }) => type === "turn.queued");

  await rig("kill");
  await rig("forget_drafts_after", "Saved ");
  steps.emit("release");
  const listed = host.call("thread/list");
  await rig("start");

  const events = await cutShort();
  assert.equal(printed(events.filter(({ seq }) => !seq)), "Saved unsaved");
  const { text, interrupted } = ofType(events, "message.added").at(-1).message;
  assert.deepEqual([text, interrupted, events.at(-1).status], ["Saved ", true, "interrupted"]);
  assert.equal(printed(await lost()), "Never saved<reset>");
  assert.deepEqual(ofType(await queued(), "text.delta").map((event) => event.text), ["ok"]);
  assert.deepEqual([(await working).status, runs], ["completed", 1]);
  assert.ok((await listed).threads.length);

  assert.equal((await sidebar.next()).value.type, "subscription.lagged");
  const made = await host.createThread({ identity: "ann" });
  assert.equal((await sidebar.next()).value.thread.thread_id, made.id);
  host.close();
  assert.ok((await sidebar.next()).done);
});

test("patience runs out", async () => {
  const host = new Client({ patienceMs: 100 });
  await rig("say", ["Cut", GATE]);
  const events = (await host.createThread()).send("Go");
  await assert.rejects(collect(events, ({ text }) => text === "Cut" && rig("kill")), NoDaemon);
  await assert.rejects(host.call("daemon/status"), NoDaemon);
});

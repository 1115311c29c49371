// Turns, tools, errors and starting a daemon.

import assert from "node:assert/strict";
import { once } from "node:events";
import { copyFileSync, lstatSync, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";

import * as sessiond from "sessiond";

import { collect, GATE, HOME, IS_WINDOWS, listen, ofType, printed, rig } from "./rig.mjs";

const { Client, tool } = sessiond;
const host = new Client(); // It is never closed, and must not keep the process alive.

function failure(Class, message, more = {}) {
  return (error) => {
    assert.ok(error instanceof Class && error instanceof sessiond.SessiondError, error);
    assert.match(error.message, message);
    assert.ok(error.hint && error.message.endsWith(error.hint));
    for (const [name, value] of Object.entries(more)) assert.deepEqual(error[name], value);
    return true;
  };
}

test("a provider's key is set and removed, and never comes back", async () => {
  assert.equal((await host.setKey("groq", "made-up")).key_source, "file");
  const { providers } = await host.listProviders();
  assert.deepEqual(providers.filter((each) => each.has_key).map((each) => each.provider), ["groq"]);
  assert.doesNotMatch(JSON.stringify(providers), /made-up/);
  assert.equal((await host.removeKey("groq")).has_key, false);
});

test("a turn yields only its own events, and a watcher gets those of every turn", async () => {
  await rig("say", ["Ça ", GATE, "va\u2028🚆"], ["Second"], ["Edited"], ["Again"]);
  const thread = await host.createThread();
  const watched = collect(thread.watch({ after: 0 }));
  let queued;
  const first = await collect(thread.send("One", { context: { file: "a.txt" } }), (event) => {
    if (event.type !== "text.delta") return;
    queued ??= collect(thread.send("Two"), ({ type }) => type === "turn.queued" && rig("open"));
  });
  const second = await queued;
  const texts = (events) => ofType(events, "text.delta").map((event) => event.text);
  assert.equal(texts(first).join(""), "Ça va\u2028🚆");
  assert.deepEqual(texts(second), ["Second"]);
  assert.equal(new Set(second.map((event) => event.turn_id ?? second[0].turn_id)).size, 1);
  assert.equal(printed(await collect(thread.edit([{ type: "text", text: "2" }]))), "Edited");
  assert.equal(printed(await collect(thread.regenerate())), "Again");

  const { messages, seq } = await thread.read(); // A page holds three.
  assert.deepEqual(messages.map((each) => each.text), ["One", "Ça va\u2028🚆", "2", "Again"]);
  assert.equal(seq, (await thread.call("thread/get")).seq);
  const pages = await collect(host.pages("thread/read", { thread_id: thread.id }));
  assert.deepEqual(pages.map((page) => page.messages.length), [3, 1]);

  await thread.call("thread/delete");
  assert.equal(printed(await watched), "Ça va\u2028🚆SecondEditedAgain");
  assert.equal((await watched).at(-1).type, "thread.deleted");
});

test("a turn takes options and a model, and a completion needs no thread", async () => {
  await rig("say", ['{"city": "Lima"}'], ["Peru"]);
  const options = { output_schema: { type: "object", required: ["city"] } };
  const thread = await host.createThread();
  const { output, model } = await thread.ask("Where?", { options, model: "lab/big" });
  assert.deepEqual([output, model], [{ city: "Lima" }, "lab/big"]);
  const messages = [{ role: "user", content: "In which country?" }];
  assert.equal((await host.call("model/complete", { messages })).text, "Peru");
});

test("a key of the caller's finds its turn, running or long over", async () => {
  await rig("say", ["Only ", GATE, "once"]);
  const thread = await host.createThread();
  const keyed = { idempotency_key: "k" };
  for await (const event of thread.send("Hi", keyed)) if (event.type === "text.delta") break;
  const open = (event) => event.text === "Only " && rig("open");
  assert.equal(printed(await collect(thread.send("Hi", keyed), open)), "Only once");
  const late = await collect(thread.send("Hi", keyed));
  assert.deepEqual(late.map((event) => [event.type, event.text]), [["turn.finished", "Only once"]]);
  await assert.rejects(thread.ask("Other", keyed), failure(sessiond.Conflict, /already used/));
});

test("of two windows one runs each call, and the model hears of every outcome", async () => {
  let runs = 0;
  const tools = [
    tool(async function add({ a, b }) {
      runs++;
      return { sum: a + b };
    }),
    tool(() => Promise.reject(new Error("No such city")), { name: "weather" }),
    tool(() => 1n, { name: "odd" }),
    tool(() => {}, { name: "quiet" }),
  ];
  await rig("use", ["add", { a: 2, b: 3 }], ["weather", {}], ["odd", {}], ["quiet", {}]);
  const found = { app: "test", external_id: "tools" };
  const made = await host.createThread(found);
  const thread = await host.createThread({ ...found, tools });
  assert.equal(thread.id, made.id);
  const other = new Client();
  const watched = collect(other.thread(thread.id, tools).watch({ after: 0 }));
  assert.equal((await thread.ask("Go")).status, "completed");
  other.close();
  await watched;

  assert.equal(runs, 1);
  const results = (await thread.read()).messages.filter((message) => message.role === "tool");
  assert.deepEqual(results.map((result) => result.is_error), [false, true, true, false]);
  assert.deepEqual(JSON.parse(results[0].text), { sum: 5 });
  assert.equal(results[1].text, "No such city");
  assert.match(results[2].text, /ran, but its result could not be sent.*BigInt/);
});

test("a call that waited for the app is taken up, and a cancel aborts it", async () => {
  await rig("use", ["slow", {}]);
  let aborted, turn_id;
  const slow = tool(function slow(_, { signal }) {
    aborted = once(signal, "abort");
    host.call("turn/cancel", { turn_id });
    return aborted;
  });
  const { id } = await host.createThread({ tools: [slow] });
  for await (const event of host.thread(id).send("Go")) {
    turn_id = event.turn_id;
    if (event.type === "tool.requested") break;
  }
  const stop = new AbortController();
  const events = host.thread(id, [slow]).watch({ signal: stop.signal });
  const seen = await collect(events, ({ type }) => type === "turn.finished" && stop.abort());
  assert.equal(seen.at(-1).status, "cancelled");
  assert.equal((await aborted)[0].type, "abort");
});

test("errors are typed, and name the next step", async () => {
  const { Busy, InvalidParams, LimitExceeded, NoDaemon, NotFound, Unavailable } = sessiond;
  const refused = (promise, ...wanted) => assert.rejects(promise, failure(...wanted));
  await refused(host.thread("thr_none").ask("Hi"), NotFound, /no thread/, { kind: "not_found" });
  await refused(host.call("thread/list", { lmit: 1 }), InvalidParams, /Did you mean `limit`/);
  await refused(host.call("thread/lsit"), InvalidParams, /no method/, { kind: "method_not_found" });
  await refused(host.createThread({ tools: [{ name: "a" }] }), InvalidParams, /tool\(fn/);
  await refused(host.call("memory/add", { text: "x".repeat(300_000) }), LimitExceeded, /long/, {
    details: { limit: "max_frame_bytes" },
  });
  assert.throws(() => tool(() => {}), failure(InvalidParams, /no name/));
  assert.throws(() => new Client({ patienceMs: NaN }), failure(InvalidParams, /patienceMs/));
  const absent = new Client({ socket: `${HOME}/none.sock`, patienceMs: Infinity });
  await refused(absent.call("initialize"), NoDaemon, /none\.sock.*sessiond serve/);

  await rig("say", ["Wait", GATE]);
  const own = new Client();
  const thread = await own.createThread();
  const stop = new AbortController();
  const abort = ({ type }) => type === "text.delta" && stop.abort();
  const aborted = collect(thread.send("Hi", { signal: stop.signal }), abort);
  await assert.rejects(aborted, { name: "AbortError" });
  await refused(thread.ask("Hi", { on_busy: "reject" }), Busy, /busy/, { retryable: true });
  await refused(collect(thread.send("Hi"), () => own.close()), Unavailable, /client was closed/);
  await refused(own.call("initialize"), Unavailable, /client was closed/);
  await host.call("thread/delete", { thread_id: thread.id });
});

test("a home of its own is not moved by the user's variables", (context) => {
  process.env.SESSIOND_SOCKET = `${HOME}/users.sock`;
  context.after(() => delete process.env.SESSIOND_SOCKET);
  assert.equal(new Client().socket, join(HOME, "users.sock"));
  assert.equal(new Client({ home: `${HOME}/own` }).socket, join(HOME, "own/sessiond.sock"));
  assert.throws(() => new Client({ home: "" }), sessiond.InvalidParams);
});

test("it starts a daemon, even under a long path, or says why it could not", async () => {
  const home = join(HOME, "long".repeat(30));
  mkdirSync(home);
  const options = { start: true, home };
  const starting = (command) => new Client({ ...options, command });
  const cannot = (command, message) =>
    assert.rejects(starting(command).call("initialize"), failure(sessiond.Unavailable, message));
  await cannot(`${HOME}/missing`, /Cannot run .*missing.*`command`/);
  const broken = [process.env.PYTHON, "-c", "raise SystemExit('error: A bad setting.')"];
  await cannot(broken, /did not start: A bad setting\. See .*sessiond\.log/);

  // Its first start meets a daemon that is still stopping.
  const script = `import os, sys
if not os.path.exists(tried := sys.argv[0] + ".tried"):
    os.mkdir(tried)
    sys.exit("error: A daemon is already running.")
from sessiond.cli import main
main()`;
  writeFileSync(`${HOME}/late`, script);
  copyFileSync(`${HOME}/config.toml`, `${home}/config.toml`);
  copyFileSync(process.env.EMPTY_DATABASE, `${home}/sessiond.db`); // It spares the migrations.
  const own = starting([process.env.PYTHON, `${HOME}/late`]);
  const [status, thread] = await Promise.all([own.call("daemon/status"), own.createThread()]);
  try {
    assert.equal(status.database, join(home, "sessiond.db"));
    assert.ok(IS_WINDOWS || lstatSync(own.socket).isSymbolicLink());
    assert.equal((await thread.ask("Hi")).text, "ok");
  } finally {
    own.close();
    await rig("end", own.socket);
  }
});

test("it sends nothing to a pipe that lacks the proof", { skip: !IS_WINDOWS }, async () => {
  const hello = { jsonrpc: "2.0", method: "hello", params: { proof: "0".repeat(64) } };
  const server = createServer((pipe) => pipe.write(`${JSON.stringify(hello)}\n`));
  const heard = once(server, "connection").then(([pipe]) => pipe.toArray());
  await listen(server, `${HOME}/other.sock`);
  const asked = new Client({ socket: `${HOME}/other.sock` }).call("initialize");
  await assert.rejects(asked, failure(sessiond.NoDaemon, /Another program has taken its pipe/));
  assert.deepEqual(await heard, []);
  server.close();
});

test("a turn's tools are served after the app has stopped reading", async () => {
  await rig("use", ["step", {}]);
  await rig("use", ["step", { again: true }]);
  let runs = 0;
  const thread = await host.createThread({ tools: [tool(() => ++runs, { name: "step" })] });
  let turn_id;
  for await ({ turn_id } of thread.send("Go")) break;
  assert.equal((await host.call("turn/wait", { turn_id })).status, "completed");
  assert.equal(runs, 2);
});

test("a client that closes fails the call that it was running", async () => {
  await rig("use", ["slow", {}]);
  const own = new Client();
  let aborted;
  const slow = tool(function slow(_, { signal }) {
    aborted = once(signal, "abort");
    setImmediate(() => own.close());
    return aborted;
  });
  const thread = await own.createThread({ tools: [slow] });
  let turn_id;
  for await ({ turn_id } of thread.send("Go")) break;
  await host.call("turn/wait", { turn_id });
  await aborted;
  assert.match((await host.thread(thread.id).read()).messages[2].text, /app closed/);
});

test("a tool reports progress and returns a file, which is read by reference", async () => {
  await rig("use", ["fetch", {}]);
  const own = new Client({ attachments: "reference" });
  const data = Buffer.from("Bees hum");
  const fetch = tool(function fetch(_, { reportProgress }) {
    reportProgress("Half", { progress: 1, total: 2 });
    return ["Found", new sessiond.Attachment(data, { name: "a.txt" })];
  });
  const thread = await own.createThread({ tools: [fetch] });
  const events = await collect(thread.send("Go"));
  assert.deepEqual(ofType(events, "tool.progress").map((e) => [e.text, e.total]), [["Half", 2]]);
  const result = (await thread.read()).messages[2];
  assert.deepEqual(ofType(events, "message.added")[2].message, result);
  assert.deepEqual(result.content.map((part) => part.type), ["text", "attachment"]);
  const file = await own.readAttachment(result.attachments[0].attachment_id);
  assert.deepEqual([file.data, file.name, file.mediaType], [data, "a.txt", "text/plain"]);
  own.close();
});

test("a file inside a tool's object is refused, and not sent as numbers", async () => {
  await rig("use", ["fetch", {}]);
  const own = new Client();
  const fetch = tool(() => ({ file: new sessiond.Attachment(Buffer.from("Hum")) }), { name: "fetch" });
  const thread = await own.createThread({ tools: [fetch] });
  await thread.ask("Go");
  const { text, is_error } = (await thread.read()).messages[2];
  assert.match(text, /alone or in a list/);
  assert.ok(is_error);
  own.close();
});

test("tokens are made, listed and revoked", async () => {
  const { token, ...made } = await host.createToken("notes", { identity: "ada" });
  assert.match(token, /^sk-/);
  assert.deepEqual([made.app, made.identity, made.admin], ["notes", "ada", false]);
  assert.deepEqual(await host.listTokens(), [made]);
  await host.revokeToken(made.token_id);
  assert.deepEqual(await host.listTokens(), []);
});

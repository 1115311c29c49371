// What the tests share. They are run by tests/clients/test_typescript.py, which owns the daemon and the
// scripted provider, and takes orders on the loopback port that RIG_PORT names.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { once } from "node:events";
import { createConnection, createServer } from "node:net";
import { createInterface } from "node:readline";
import { after } from "node:test";

const control = createConnection(Number(process.env.RIG_PORT), "127.0.0.1").setNoDelay();
const answers = createInterface({ input: control })[Symbol.asyncIterator]();
after(() => control.destroy());

/** Calls a method of `Rig` in tests/clients/test_typescript.py. */
export async function rig(order, ...args) {
  control.write(`${JSON.stringify([order, ...args])}\n`);
  await answers.next();
}

/** In a scripted reply, it holds back the rest until `rig("open")`. */
export const GATE = { gate: true };
/** In a scripted reply, it breaks the provider's connection, so that the daemon tries again. */
export const BREAK = { reset: true };

export const HOME = process.env.SESSIOND_HOME;
export const IS_WINDOWS = process.platform === "win32";

const daemonsPipe = () => JSON.parse(readFileSync(`${HOME}/sessiond.sock`, "utf8"));

/** Has a server listen where a client that is given `path` will look. */
export function listen(server, path) {
  if (!IS_WINDOWS) return once(server.listen(path), "listening");
  const pipe = `\\\\.\\pipe\\sessiond-${randomBytes(16).toString("hex")}`;
  writeFileSync(path, JSON.stringify({ ...daemonsPipe(), pipe }));
  server.on("close", () => rmSync(path));
  return once(server.listen(pipe), "listening");
}

/** Reads a loop to its end, and awaits `onEach` after every event. */
export async function collect(events, onEach = () => {}) {
  const seen = [];
  for await (const event of events) {
    seen.push(event);
    await onEach(event, seen);
  }
  return seen;
}

export const ofType = (events, type) => events.filter((event) => event.type === type);

/** All that an app would print. It checks each offset, and that no `seq` is missing or repeated. */
export function printed(events) {
  const seqs = events.flatMap((event) => event.seq ?? []);
  assert.deepEqual(seqs, Array.from(seqs, (_, index) => seqs[0] + index));
  const bytes = {};
  let text = "";
  for (const event of events) {
    if (event.type === "text.reset") {
      bytes[event.message_id] = 0;
      text += "<reset>";
    } else if (event.type === "text.delta") {
      assert.equal(event.offset, bytes[event.message_id] ?? 0);
      bytes[event.message_id] = event.offset + Buffer.byteLength(event.text);
      text += event.text;
    }
  }
  return text;
}

/** A socket in front of the daemon's, whose connections a test can break. */
export async function relay(context) {
  const pairs = new Set();
  const self = {
    socket: `${HOME}/relay.sock`,
    /** Methods whose next answer is lost along with its connection. */
    loseAnswerTo: new Set(),
    sawLag: false,
    isDown: false,
    cut: () => pairs.forEach((end) => end()),
  };
  const server = createServer((near) => {
    if (self.isDown) return near.destroy();
    const far = createConnection(IS_WINDOWS ? daemonsPipe().pipe : `${HOME}/sessiond.sock`);
    const end = () => [near.destroy(), far.destroy(), pairs.delete(end)];
    pairs.add(end);
    for (const side of [near, far]) side.on("error", end).on("close", end);
    let doomed;
    createInterface({ input: near }).on("error", end).on("line", (line) => {
      const { id, method } = JSON.parse(line);
      if (self.loseAnswerTo.delete(method)) doomed = id;
      far.write(`${line}\n`);
    });
    createInterface({ input: far }).on("error", end).on("line", (line) => {
      const { id, params } = JSON.parse(line);
      self.sawLag ||= params?.type === "subscription.lagged";
      if (doomed && id === doomed) end();
      else if (!near.write(`${line}\n`)) far.pause();
    });
    near.on("drain", () => far.resume());
  });
  await listen(server, self.socket);
  context.after(() => {
    self.cut();
    return once(server.close(), "close");
  });
  return self;
}

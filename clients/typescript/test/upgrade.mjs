// Today's client meets the released daemon, which tests/clients/test_typescript.py has started.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";

import { Client, Conflict, InvalidParams, Unavailable } from "sessiond";

const { version } = JSON.parse(readFileSync(new URL("../package.json", import.meta.url)));
const both = `The daemon is version 0.1.0, older than this client's ${version}`;
const command = [process.env.PYTHON, "-P", "-m", "sessiond"];
const host = new Client({ command });
after(() => host.close());

const failure = (Class, ...words) => (error) =>
  error instanceof Class && words.every((each) => error.message.includes(each));

test("a refusal names both versions and the next step", async () => {
  const refused = (call, words) =>
    assert.rejects(call, failure(InvalidParams, `${both}, ${words}`, "`sessiond restart`"));
  await refused(host.listTokens(), "and lacks token/list.");
  await refused(host.createThread({ scope: "work" }), "and lacks `scope` in thread/create.");
  await refused(host.call("thread/list", { sort: "size" }), "which may be the cause.");
});

test("a restart that cannot work leaves the daemon running", async () => {
  const { pid } = await host.call("daemon/status");
  const restart = (options) => new Client({ command, ...options }).restartDaemon();
  const install = failure(Unavailable, `Install sessiond ${version} or later`);
  await assert.rejects(restart({ env: { PYTHONPATH: process.env.RELEASE } }), install);
  await assert.rejects(restart({ command: "no-such-program" }), install);
  const elsewhere = { socket: host.socket, env: { SESSIOND_HOME: `${process.env.HOME}/other` } };
  await assert.rejects(restart(elsewhere), failure(Conflict, "SESSIOND_HOME"));
  await assert.rejects(host.restartDaemon({ waitMs: -1 }), InvalidParams);
  assert.equal(await restart({ socket: `${host.socket}.none` }), false);
  assert.equal((await host.call("daemon/status")).pid, pid);
});

test("the same client goes on with the new daemon", async () => {
  const thread = await host.createThread({ title: "Before" });
  assert.equal(await host.restartDaemon({ ifOlder: true }), true);
  assert.equal((await host.call("initialize")).version, version);
  assert.deepEqual(await host.listTokens(), []);
  assert.equal((await host.call("thread/get", { thread_id: thread.id })).title, "Before");
  assert.equal(await host.restartDaemon({ ifOlder: true }), false);
});

/** Starts a daemon in the background, for a client that finds none. */

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { sep } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { describe, NoDaemon, unavailable } from "./errors.js";
import type { Environment, Paths } from "./paths.js";

const PATIENCE_MS = 60_000;
const RIVAL_PATIENCE_MS = 2_000;
const POLL_MS = 30;
const MAX_LOG_BYTES = 5 * 2 ** 20;
const LOST_THE_RACE = "already running";

/** Returns once `answers` does. NoDaemon means that another holds the database: try again. */
export async function launch(
  command: readonly string[],
  paths: Paths,
  env: Environment,
  answers: () => Promise<boolean>,
): Promise<void> {
  const log = `${paths.data}${sep}sessiond.log`;
  const file = openLog(paths.data, log);
  const logStart = fs.fstatSync(file).size;
  const daemon = await run(command, { ...env, SESSIOND_SOCKET: paths.socket }, file);
  const hasEnded = (): boolean => (daemon.exitCode ?? daemon.signalCode) !== null;
  const silent = [`The daemon does not answer on ${paths.socket}.`, `See ${log}.`] as const;

  if (await poll(answers, PATIENCE_MS, hasEnded)) return;
  if (!hasEnded()) throw unavailable(...silent);
  const said = fs.readFileSync(log).subarray(logStart).toString().trim();
  if (!said.includes(LOST_THE_RACE)) {
    const lastWords = said.slice(said.lastIndexOf("\n") + 1).replace(/^error: /, "");
    throw unavailable(`The daemon did not start: ${lastWords || "it said nothing."}`, silent[1]);
  }
  // The other is starting and will answer soon, or is stopping and will make room.
  if (!(await poll(answers, RIVAL_PATIENCE_MS))) throw unavailable(...silent, NoDaemon);
}

async function poll(
  answers: () => Promise<boolean>,
  ms: number,
  isHopeless = (): boolean => false,
): Promise<boolean> {
  for (const end = performance.now() + ms; performance.now() < end && !isHopeless(); ) {
    await sleep(POLL_MS);
    if (await answers()) return true;
  }
  return false;
}

function openLog(folder: string, log: string): number {
  try {
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    if ((fs.statSync(log, { throwIfNoEntry: false })?.size ?? 0) > MAX_LOG_BYTES) {
      fs.renameSync(log, `${log}.1`);
    }
    return fs.openSync(log, "a", 0o600);
  } catch (error) {
    const hint = "Set SESSIOND_HOME to a folder of yours.";
    throw unavailable(`Cannot use ${folder}: ${describe(error)}.`, hint);
  }
}

async function run(command: readonly string[], env: Environment, log: number) {
  const [program = "", ...args] = command;
  let daemon: ChildProcess;
  try {
    const apart = { detached: true, windowsHide: true };
    daemon = spawn(program, [...args, "serve"], { env, ...apart, stdio: ["ignore", log, log] });
    await once(daemon, "spawn");
  } catch (error) {
    const hint = "Install sessiond, or give the client its path as `command`.";
    throw unavailable(`Cannot run \`${program}\`: ${describe(error)}.`, hint);
  } finally {
    fs.closeSync(log);
  }
  daemon.unref();
  return daemon;
}

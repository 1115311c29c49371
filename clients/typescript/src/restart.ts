/** Has a daemon replaced, by running `sessiond restart`. It follows sessiond/client/restarting.py. */

import { execFile } from "node:child_process";

import { Connection } from "./connection.js";
import { Conflict, type ErrorData, invalid, NoDaemon, readError, unavailable } from "./errors.js";
import { VERSION } from "./protocol.js";
import type { SocketTransport } from "./socket.js";
import { bothVersions, isOlder } from "./versions.js";

const INSTALL = `Install sessiond ${VERSION} or later, or give the client its path as \`command\`.`;

export interface RestartOptions {
  /** Only if the daemon is older than this client. */
  ifOlder?: boolean;
  /** How long to wait for running turns. @default 60000 */
  waitMs?: number;
  /** After that wait, restart rather than throw `Busy`. */
  interrupt?: boolean;
}

interface Outcome {
  restarted?: boolean;
  version?: string | null;
  error?: ErrorData & { message: string };
}

/** Returns whether a daemon was restarted. */
export async function restart(transport: SocketTransport, options: RestartOptions): Promise<boolean> {
  const { ifOlder, waitMs = 60_000, interrupt } = options;
  if (typeof waitMs !== "number" || !(waitMs >= 0)) {
    throw invalid(`\`waitMs\` is ${waitMs}.`, "Give 0 or more milliseconds.");
  }
  const running = await runningVersion(transport);
  if (!running || (ifOlder && !isOlder(running))) return false;
  const args = ["restart", "--json", `--wait=${waitMs / 1000}`];
  if (ifOlder) args.push("--if-older");
  if (interrupt) args.push("--interrupt");
  const { restarted = false, version, error } = await run(transport, args);
  if (error) {
    const { message, ...data } = error;
    throw readError(message, data);
  }
  if (version && isOlder(version)) {
    const cause = `${bothVersions(version)}, and so is the installed \`sessiond\`.`;
    throw new Conflict(cause, { kind: "conflict", hint: INSTALL });
  }
  return restarted;
}

async function runningVersion(transport: SocketTransport): Promise<string | undefined> {
  let connection: Connection | undefined;
  try {
    connection = new Connection(await transport.open(), false);
    return await connection.daemonVersion();
  } catch (error) {
    if (error instanceof NoDaemon) return undefined;
    throw error;
  } finally {
    connection?.close(new Error("It was only a probe."));
  }
}

function run({ command, env, paths }: SocketTransport, args: string[]): Promise<Outcome> {
  const [program = "", ...first] = command;
  const options = { env: { ...env, SESSIOND_SOCKET: paths.socket }, windowsHide: true };
  return new Promise((resolve, reject) => {
    execFile(program, [...first, ...args], options, (error, stdout, stderr) => {
      try {
        resolve(JSON.parse(stdout));
      } catch {
        const said = (stderr || error?.message || "It said nothing.").replace(/\s+/g, " ").trim();
        reject(unavailable(`\`${program} restart\` failed: ${said.slice(-300)}`, INSTALL));
      }
    });
  });
}

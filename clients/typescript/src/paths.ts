/** Where the daemon keeps its socket and its data. It follows sessiond/config/paths.py. */

import { realpathSync, statSync } from "node:fs";
import { userInfo } from "node:os";

import { unavailable } from "./errors.js";

export type Environment = Readonly<Record<string, string | undefined>>;

export interface Paths {
  socket: string;
  data: string;
}

const MAX_SOCKET_PATH = 100;

export function findPaths(env: Environment, socket?: string): Paths {
  if (!process.getuid) {
    throw unavailable("sessiond needs Unix sockets.", "Run the app on Linux or macOS.");
  }
  let data: string, runtime: string;
  if (env.SESSIOND_HOME) {
    data = runtime = absolute(env.SESSIOND_HOME, env);
  } else {
    const usual = process.platform === "darwin" ? "Library/Application Support" : ".local/share";
    data = `${ifAbsolute(env.XDG_DATA_HOME) ?? `${home(env)}/${usual}`}/sessiond`;
    const session = env.XDG_RUNTIME_DIR || `/run/user/${process.getuid()}`;
    runtime = isFolder(session) ? `${session}/sessiond` : data;
  }
  return {
    data,
    socket: absolute(socket || env.SESSIOND_SOCKET || `${runtime}/sessiond.sock`, env),
  };
}

/** A path that is too long for a socket is a link to a short one. */
export function addressOf(socket: string): string {
  return Buffer.byteLength(socket) > MAX_SOCKET_PATH ? realpathSync.native(socket) : socket;
}

/** It leaves `..` alone, which after a link does not mean the folder before it. */
function absolute(path: string, env: Environment): string {
  const expanded = path.replace(/^~(?=\/|$)/, () => home(env));
  return ifAbsolute(expanded) ?? `${process.cwd()}/${expanded}`;
}

function home(env: Environment): string {
  return ifAbsolute(env.HOME) ?? userInfo().homedir;
}

function ifAbsolute(path: string | undefined): string | undefined {
  return path?.startsWith("/") ? path : undefined;
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

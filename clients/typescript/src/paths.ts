/** Where the daemon keeps its socket and its data. It follows sessiond/config/paths.py. */

import { realpathSync, statSync } from "node:fs";
import { userInfo } from "node:os";
import { join, resolve } from "node:path";

export type Environment = Readonly<Record<string, string | undefined>>;

export interface Paths {
  socket: string;
  data: string;
}

export const IS_WINDOWS = process.platform === "win32";

const MAX_SOCKET_PATH = 100;

export function findPaths(env: Environment, socket?: string): Paths {
  let data: string, runtime: string;
  if (env.SESSIOND_HOME) {
    data = runtime = absolute(env.SESSIOND_HOME, env);
  } else if (IS_WINDOWS) {
    data = runtime = join(env.LOCALAPPDATA || join(home(env), "AppData/Local"), "sessiond");
  } else {
    const usual = process.platform === "darwin" ? "Library/Application Support" : ".local/share";
    data = `${ifAbsolute(env.XDG_DATA_HOME) ?? `${home(env)}/${usual}`}/sessiond`;
    const session = env.XDG_RUNTIME_DIR || `/run/user/${process.getuid?.()}`;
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

/** It leaves `..` alone, which after a Unix link does not mean the folder before it. */
function absolute(path: string, env: Environment): string {
  if (IS_WINDOWS) return resolve(path.replace(/^~(?=[/\\]|$)/, () => home(env)));
  const expanded = path.replace(/^~(?=\/|$)/, () => home(env));
  return ifAbsolute(expanded) ?? `${process.cwd()}/${expanded}`;
}

function home(env: Environment): string {
  return (IS_WINDOWS ? env.USERPROFILE : ifAbsolute(env.HOME)) || userInfo().homedir;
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

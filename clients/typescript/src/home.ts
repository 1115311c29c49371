/** Turns the option `home` into the variables that find and start a daemon there. */

import { invalid } from "./errors.js";
import type { ClientOptions } from "./options.js";

/**
 * The user's own SESSIOND_ variables are left out, since they could name another daemon's socket or
 * database. A ban on downloads still holds.
 */
export function inOwnHome(options: ClientOptions): ClientOptions {
  const { home, env } = options;
  if (home === undefined) return options;
  if (typeof home !== "string" || !home) {
    const hint = "Give the path of a folder, or leave it out to use the user's own daemon.";
    throw invalid("`home` is not a path.", hint);
  }
  const theirs = Object.keys(process.env).filter((name) => /^SESSIOND_(?!OFFLINE$)/i.test(name));
  const unset = Object.fromEntries(theirs.map((name) => [name, undefined]));
  return { ...options, env: { ...unset, ...env, SESSIOND_HOME: home } };
}

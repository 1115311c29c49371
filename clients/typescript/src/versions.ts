/** Explains a refusal by an older daemon. It follows sessiond/client/older_daemon.py. */

import { ConfigError, InvalidParams, readError, type SessiondError } from "./errors.js";
import { VERSION } from "./protocol.js";

const RESTART = "Run `sessiond restart`, which lets running turns end and then starts the new version.";
const UNKNOWN_PARAMETER = ": no such parameter.";

/** Whether a version is before this client's, by its leading numbers. */
export function isOlder(version: string): boolean {
  const padded = (text: string): string =>
    (text.match(/\d{1,9}/g) ?? []).slice(0, 3).map((number) => number.padStart(9, "0")).join();
  return padded(version) < padded(VERSION);
}

export function bothVersions(daemonVersion: string): string {
  return `The daemon is version ${daemonVersion}, older than this client's ${VERSION}`;
}

/** Whether an older daemon would answer so to something that was added after it. */
export function mayBeOutdated(method: string, error: SessiondError): boolean {
  return method !== "initialize" && (error instanceof InvalidParams || error instanceof ConfigError);
}

/** Names both versions and the next step, if the daemon is the older. The class stays. */
export function explained(
  method: string,
  cause: string,
  error: SessiondError,
  daemonVersion: string,
): SessiondError {
  if (!isOlder(daemonVersion)) return error;
  const both = bothVersions(daemonVersion);
  const versions = { daemon_version: daemonVersion, client_version: VERSION };
  const data = { ...error.details, ...versions, kind: error.kind, hint: RESTART };
  if (error.kind === "method_not_found") return readError(`${both}, and lacks ${method}.`, data);
  if (cause.endsWith(UNKNOWN_PARAMETER)) {
    const parameter = cause.slice(0, -UNKNOWN_PARAMETER.length);
    return readError(`${both}, and lacks ${parameter} in ${method}.`, data);
  }
  const hint = `${error.hint} ${both}, which may be the cause. ${RESTART}`;
  return readError(cause, { ...data, hint });
}

/** The types of what callers pass. */

import type { Methods } from "./protocol.js";

export type Method = keyof Methods;
export type Params<M extends Method> = Methods[M]["params"];
export type Result<M extends Method> = Methods[M]["result"];

/** The methods that have this parameter. */
export type MethodWith<Name extends string> = {
  [M in Method]: string extends keyof Params<M> ? never : Name extends keyof Params<M> ? M : never;
}[Method];

/** Parameters may be left out when none is required. */
export type Arguments<P> = {} extends P
  ? [params?: P, options?: CallOptions]
  : [params: P, options?: CallOptions];

export interface SharedOptions {
  /** How long to wait for a daemon that has gone away. @default 30000 */
  patienceMs?: number;
  /** By reference, messages come without their attachments' data, which `readAttachment` fetches. */
  attachments?: "inline" | "reference";
}

export interface ClientOptions extends SharedOptions {
  /** A folder for this app's own daemon: its data, settings, keys and socket. Unset: the user's. */
  home?: string;
  /** The socket's path. Unset: where the daemon puts it. */
  socket?: string;
  /** Start a daemon in the background whenever none answers. */
  start?: boolean;
  /** What to start, before the argument `serve`. Unset: `sessiond`, found on the PATH. */
  command?: string | readonly string[];
  /** Laid over `process.env`, both to find the daemon and to start it. */
  env?: Readonly<Record<string, string | undefined>>;
}

export interface BrowserOptions extends SharedOptions {
  /** The daemon's `http_url`, such as `http://127.0.0.1:8765`. */
  url: string;
  /** An admin token. */
  token: string;
}

export interface Abortable {
  /** Ends the wait. What the daemon has begun goes on. */
  signal?: AbortSignal;
}

export interface CallOptions extends Abortable {
  /** Whether to send it again if the answer is lost. Unset: only if that is safe. */
  resend?: boolean;
}

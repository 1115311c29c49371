/** The entry point for Node. */

import { BaseClient } from "./client.js";
import { inOwnHome } from "./home.js";
import type { ClientOptions } from "./options.js";
import { restart, type RestartOptions } from "./restart.js";
import { SocketTransport } from "./socket.js";

export * from "./common.js";
export type { ClientOptions, RestartOptions };

/** It connects on first use, and keeps the process alive only while something waits on it. */
export class Client extends BaseClient {
  readonly #transport: SocketTransport;

  constructor(options: ClientOptions = {}) {
    const transport = new SocketTransport(inOwnHome(options));
    super(transport, options);
    this.#transport = transport;
  }

  /** The path at which it looks for the daemon. */
  get socket(): string {
    return this.#transport.paths.socket;
  }

  /**
   * Replaces the running daemon by one that `command` starts, once every app's turns have ended.
   * Returns whether that was done. A daemon that is newer than `command` is never replaced.
   */
  restartDaemon(options: RestartOptions = {}): Promise<boolean> {
    return restart(this.#transport, options);
  }
}

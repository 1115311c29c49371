/** The entry point for Node. */

import { BaseClient } from "./client.js";
import { inOwnHome } from "./home.js";
import type { ClientOptions } from "./options.js";
import { SocketTransport } from "./socket.js";

export * from "./common.js";
export type { ClientOptions };

/** It connects on first use, and keeps the process alive only while something waits on it. */
export class Client extends BaseClient {
  readonly #socket: string;

  constructor(options: ClientOptions = {}) {
    const transport = new SocketTransport(inOwnHome(options));
    super(transport, options);
    this.#socket = transport.paths.socket;
  }

  /** The path at which it looks for the daemon. */
  get socket(): string {
    return this.#socket;
  }
}

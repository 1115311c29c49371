/** The entry point for browsers and webviews. Nothing that it loads imports from Node. */

import { BaseClient } from "./client.js";
import type { BrowserOptions } from "./options.js";
import { WebSocketTransport } from "./websocket.js";

export * from "./common.js";
export type { BrowserOptions as ClientOptions };

/** It connects over a WebSocket, on first use. */
export class Client extends BaseClient {
  constructor(options: BrowserOptions) {
    super(new WebSocketTransport(options), options);
  }
}

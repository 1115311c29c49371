/** A browser's transport: the WebSocket at the daemon's `/rpc`. */

import { ConfigError, invalid, NoDaemon, type SessiondError, unavailable } from "./errors.js";
import type { BrowserOptions } from "./options.js";
import type { Transport, Wire } from "./transport.js";

const ASKING_MS = 5_000;
const MAKE_TOKEN = "Make one with `sessiond token create APP --admin`.";

export class WebSocketTransport implements Transport {
  readonly #endpoint: string;
  readonly #token: string;

  constructor({ url, token }: Partial<BrowserOptions> = {}) {
    this.#endpoint = endpointOf(url);
    if (typeof token !== "string" || !/^[\w-]+$/.test(token.trim())) {
      throw invalid("`token` is not one of sessiond's tokens.", MAKE_TOKEN);
    }
    this.#token = token.trim();
  }

  /** A daemon that starts or stops between two requests can look like a refusal, but not twice. */
  async open(): Promise<Wire> {
    for (let earlier: SessiondError | undefined; ; ) {
      const socket = await this.#connect();
      if (socket) return wireOf(socket);
      const error = await this.#diagnose();
      if (error instanceof NoDaemon || error.message === earlier?.message) throw error;
      earlier = error;
    }
  }

  warn(message: string): void {
    console.warn(`SessiondWarning: ${message}`);
  }

  #connect(): Promise<WebSocket | undefined> {
    return new Promise((resolve) => {
      const address = this.#endpoint.replace(/^http/, "ws");
      const socket = new WebSocket(address, ["sessiond", `bearer.${this.#token}`]);
      socket.onopen = () => resolve(socket);
      socket.onclose = () => resolve(undefined);
    });
  }

  /** A page is never told why a WebSocket failed, so this asks again with plain requests. */
  async #diagnose(): Promise<SessiondError> {
    const { origin } = new URL(this.#endpoint);
    const answer = await this.#ask({ headers: { authorization: `Bearer ${this.#token}` } });
    if (answer?.status === 401) {
      return invalid("The daemon does not know this token, or it was revoked.", MAKE_TOKEN);
    }
    if (answer && answer.status < 500) {
      // Only the daemon gives this code, and only once it has found the token.
      const said = await answer.json().catch(() => undefined);
      return said?.error?.code === "unknown_url"
        ? invalid("The daemon refused the WebSocket, which needs an admin token.", MAKE_TOKEN)
        : invalid(`What answers at ${origin} is not sessiond.`, "See `sessiond status` for its URL.");
    }
    // A page may not read the refusal of its origin, but it can learn that there was an answer.
    if (!answer && (await this.#ask({ mode: "no-cors" }))) {
      const own = globalThis.location?.origin;
      const hint =
        `Add "${own}" to \`allow_origins\` under [http], and run \`sessiond config reload\`. ` +
        "If it is there, check that `sessiond status` shows this URL.";
      return new ConfigError(`${origin} refuses this page's origin.`, { kind: "config", hint });
    }
    const hint = "Start one with `listen` set under [http]; `sessiond status` shows its URL.";
    return unavailable(`No daemon answers at ${origin}.`, hint, NoDaemon);
  }

  #ask(how: RequestInit): Promise<Response | undefined> {
    const signal = AbortSignal.timeout(ASKING_MS);
    return fetch(this.#endpoint, { ...how, signal, credentials: "omit" }).catch(() => undefined);
  }
}

/** Takes the daemon's URL in any form that a person may have copied. */
function endpointOf(url: string | undefined): string {
  const found = /^(?:http|ws)(s?:\/\/[^\s?#@]+?)(?:\/rpc|\/v1)?\/?$/.exec(String(url).trim());
  try {
    return new URL(found ? `http${found[1]}/rpc` : "").href;
  } catch {
    const hint = 'Give the one that `sessiond status` shows, such as "http://127.0.0.1:8765".';
    throw invalid("`url` is not the URL of a daemon.", hint);
  }
}

function wireOf(socket: WebSocket): Wire {
  let end = (): void => {};
  return {
    maxUnread: 1024,
    listen(onFrames, onEnd) {
      socket.onmessage = ({ data }) => onFrames([data]);
      socket.onclose = end = onEnd;
    },
    send(frame) {
      if (socket.readyState === WebSocket.OPEN) socket.send(frame);
    },
    // A page cannot stop reading. The reader resumes from its cursor once it has caught up.
    pause: () => end(),
    setAwaited() {},
    close: () => socket.close(),
  };
}

/** A client's way to the daemon: makes connections, and tries again while that is safe. */

import { randomKey } from "./bytes.js";
import { Connection } from "./connection.js";
import { invalid, NoDaemon, Unavailable } from "./errors.js";
import type { CallOptions, Method, Params, Result, SharedOptions } from "./options.js";
import { KEYED, REPEATABLE } from "./protocol.js";
import type { Transport } from "./transport.js";

const PATIENCE_MS = 30_000;

/** Waits before one more try: longer each time, up to half a second. */
export async function backOff(failures: number): Promise<void> {
  await new Promise((resolve) => setTimeout(resolve, Math.min(500, 20 * 2 ** failures)));
}

export class Link {
  readonly transport: Transport;
  /** What every call throws once the client is closed. */
  closed: Unavailable | undefined;
  /** What to call as the client closes, while it can still `notify`. */
  readonly beforeClose = new Set<() => void>();
  /** The parameters for each method that sends messages. */
  readonly withMessages: Pick<SharedOptions, "attachments">;
  readonly #patienceMs: number;
  readonly #open = new Set<Connection>();
  #shared: Connection | undefined;
  #dialing: Promise<Connection> | undefined;
  #launching: Promise<void> | undefined;
  #hasConnected = false;

  constructor(transport: Transport, options: SharedOptions) {
    const { patienceMs = PATIENCE_MS } = options;
    if (typeof patienceMs !== "number" || !(patienceMs >= 0)) {
      throw invalid(`\`patienceMs\` is ${patienceMs}.`, "Give 0 or more milliseconds.");
    }
    this.withMessages = options.attachments ? { attachments: options.attachments } : {};
    this.transport = transport;
    this.#patienceMs = patienceMs;
  }

  async call<M extends Method>(
    method: M,
    params: Params<M>,
    { signal, resend }: CallOptions = {},
  ): Promise<Result<M>> {
    const given: Record<string, unknown> = { ...params };
    if (KEYED.has(method)) given.idempotency_key ??= randomKey();
    const findsTheSame = method === "thread/create" && Boolean(given.external_id);
    resend ??= KEYED.has(method) || REPEATABLE.has(method) || findsTheSame;
    const result = await this.#persist(
      () => this.#sharedConnection(),
      (connection) => connection.request(method, given, signal),
      { signal, resend },
    );
    return result as Result<M>;
  }

  /** Each subscription has a connection to itself, so no reader can hold up or rewind another. */
  subscribe<M extends Method>(
    method: M,
    params: Params<M>,
    signal?: AbortSignal,
  ): Promise<[Connection, Result<M>]> {
    const ask = async (connection: Connection): Promise<[Connection, Result<M>]> => {
      try {
        return [connection, (await connection.request(method, params, signal)) as Result<M>];
      } catch (error) {
        connection.close(error as Error);
        throw error;
      }
    };
    return this.#persist(() => this.#dial(true), ask, { signal, resend: true });
  }

  /** Sends a notification, or drops it if there is no connection. */
  notify<M extends Method>(method: M, params: Params<M>): void {
    this.#shared?.notify(method, params);
  }

  close(): void {
    for (const last of this.beforeClose) last();
    this.beforeClose.clear();
    const hint = "Make a new Client.";
    this.closed ??= new Unavailable("The client was closed.", { kind: "unavailable", hint });
    for (const connection of this.#open) connection.close(this.closed);
  }

  /** Patience is spent only between tries, so a long wait for an answer uses none. */
  async #persist<T>(
    connect: () => Promise<Connection>,
    work: (connection: Connection) => Promise<T>,
    { signal, resend }: CallOptions,
  ): Promise<T> {
    let spentMs = 0;
    for (let failures = 0; ; failures++) {
      signal?.throwIfAborted();
      let since = performance.now();
      let connection: Connection | undefined;
      try {
        connection = await connect();
        spentMs += performance.now() - since;
        return await work(connection);
      } catch (error) {
        const mayPass = connection
          ? resend && error instanceof Unavailable
          : error instanceof NoDaemon && (this.#hasConnected || this.transport.start);
        if (!mayPass || this.closed || spentMs >= this.#patienceMs) throw this.closed ?? error;
        if (connection) since = performance.now();
      }
      await backOff(failures);
      spentMs += performance.now() - since;
    }
  }

  /** Callers that wait for it together go on in the order they came, as their requests must. */
  async #sharedConnection(): Promise<Connection> {
    if (this.#shared && !this.#shared.failure) return this.#shared;
    this.#dialing ??= this.#dial(false).finally(() => (this.#dialing = undefined));
    return (this.#shared = await this.#dialing);
  }

  async #dial(keepsEvents: boolean): Promise<Connection> {
    const { start } = this.transport;
    try {
      return await this.#connect(keepsEvents);
    } catch (error) {
      if (!start || !(error instanceof NoDaemon) || this.closed) throw error;
    }
    this.#launching ??= start(() => this.#answers()).finally(() => (this.#launching = undefined));
    await this.#launching;
    return this.#connect(keepsEvents);
  }

  async #answers(): Promise<boolean> {
    try {
      (await this.#connect(false)).close(new Error("It was only a probe."));
      return true;
    } catch (error) {
      if (error instanceof NoDaemon) return false;
      throw error;
    }
  }

  async #connect(keepsEvents: boolean): Promise<Connection> {
    if (this.closed) throw this.closed;
    const connection = new Connection(await this.transport.open(), keepsEvents);
    this.#hasConnected = true;
    this.#open.add(connection);
    connection.onClose = () => this.#open.delete(connection);
    if (this.closed) connection.close(this.closed);
    return connection;
  }
}

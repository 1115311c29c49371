/** One connection to the daemon: matches answers to requests, and holds events until they are read. */

import {
  ConnectionLost,
  describe,
  type ErrorData,
  invalid,
  readError,
  unavailable,
} from "./errors.js";
import type { Event, Initialized } from "./protocol.js";
import type { Wire } from "./transport.js";
import { explained, mayBeOutdated } from "./versions.js";

interface Frame {
  id?: number;
  method?: string;
  params?: Event;
  result?: unknown;
  error?: { message: string; data?: ErrorData };
}

export class Connection {
  /** Why it ended, once it has. */
  failure: Error | undefined;
  onClose = (): void => {};
  readonly #wire: Wire;
  readonly #keepsEvents: boolean;
  readonly #answers = new Map<number, Frame | undefined>();
  readonly #events: Event[] = [];
  readonly #waiters = new Set<() => void>();
  #lastId = 0;
  #version: string | undefined;

  constructor(wire: Wire, keepsEvents: boolean) {
    this.#wire = wire;
    this.#keepsEvents = keepsEvents;
    const onEnd = (): void => {
      const hint = "What it acknowledged is stored. Check whether the request took effect.";
      this.close(unavailable("The connection to the daemon was lost.", hint, ConnectionLost));
    };
    wire.listen((frames) => this.#receive(frames), onEnd);
  }

  async request(method: string, params: object, signal?: AbortSignal): Promise<unknown> {
    signal?.throwIfAborted();
    const id = ++this.#lastId;
    let line: string;
    try {
      line = JSON.stringify({ jsonrpc: "2.0", id, method, params });
    } catch (error) {
      throw invalid(`A parameter is not JSON: ${describe(error)}.`, "Pass plain data.");
    }
    this.#answers.set(id, undefined);
    try {
      this.#wire.send(line);
      const { result, error } = await this.#until(() => this.#answers.get(id), signal);
      if (!error) return result;
      const refusal = readError(error.message, error.data);
      if (!mayBeOutdated(method, refusal)) throw refusal;
      const version = await this.daemonVersion(signal).catch(() => undefined);
      throw version ? explained(method, error.message, refusal, version) : refusal;
    } finally {
      this.#answers.delete(id);
    }
  }

  async daemonVersion(signal?: AbortSignal): Promise<string> {
    this.#version ??= ((await this.request("initialize", {}, signal)) as Initialized).version;
    return this.#version;
  }

  /** Sends a request that has no answer. A short one is written at once, so `close` may follow. */
  notify(method: string, params: object): void {
    if (!this.failure) this.#wire.send(JSON.stringify({ jsonrpc: "2.0", method, params }));
  }

  /** Events that came before the connection ended are still read. */
  nextEvent(signal?: AbortSignal): Promise<Event> {
    return this.#until(() => this.#events.shift(), signal);
  }

  close(why: Error): void {
    this.failure ??= why;
    this.#wire.close();
    this.onClose();
    this.#wake();
  }

  async #until<T>(take: () => T | undefined, signal?: AbortSignal): Promise<T> {
    for (;;) {
      signal?.throwIfAborted();
      const taken = take();
      if (taken) return taken;
      if (this.failure) throw this.failure;
      await this.#progress(signal);
    }
  }

  #progress(signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        signal?.removeEventListener("abort", wake);
        this.#waiters.delete(wake);
        if (!this.#waiters.size) this.#wire.setAwaited(false);
        resolve();
      };
      signal?.addEventListener("abort", wake);
      this.#waiters.add(wake);
      this.#wire.setAwaited(true);
    });
  }

  #wake(): void {
    for (const wake of this.#waiters) wake();
  }

  #receive(lines: string[]): void {
    try {
      for (const line of lines) this.#dispatch(JSON.parse(line));
    } catch {
      const hint = "Check that the socket's path is sessiond's.";
      this.close(invalid("What answers on the socket does not speak JSON-RPC.", hint));
    }
    // So a slow reader's backlog is bounded by the daemon.
    if (this.#events.length > this.#wire.maxUnread) this.#wire.pause();
    if (lines.length) this.#wake();
  }

  #dispatch(frame: Frame): void {
    if (frame.method === "event") {
      if (this.#keepsEvents && frame.params) this.#events.push(frame.params);
    } else if (frame.id !== undefined && this.#answers.has(frame.id)) {
      this.#answers.set(frame.id, frame);
    }
  }
}

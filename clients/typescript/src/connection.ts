/**
 * One socket to the daemon: matches answers to requests, and holds events until they are read.
 *
 * It keeps the process alive only while someone is waiting on it.
 */

import { once } from "node:events";
import { createConnection, type Socket } from "node:net";

import {
  ConnectionLost,
  describe,
  type ErrorData,
  invalid,
  NoDaemon,
  readError,
  unavailable,
} from "./errors.js";
import { addressOf } from "./paths.js";
import type { Event } from "./protocol.js";

interface Frame {
  id?: number;
  method?: string;
  params?: Event;
  result?: unknown;
  error?: { message: string; data?: ErrorData };
}

/** Past this it stops reading, so that a slow reader's backlog is bounded by the daemon. */
const MAX_UNREAD_EVENTS = 256;

export class Connection {
  /** Why it ended, once it has. */
  failure: Error | undefined;
  onClose = (): void => {};
  readonly #socket: Socket;
  readonly #keepsEvents: boolean;
  readonly #answers = new Map<number, Frame | undefined>();
  readonly #events: Event[] = [];
  readonly #waiters = new Set<() => void>();
  #lastId = 0;
  #partial = "";

  static async open(path: string, keepsEvents: boolean): Promise<Connection> {
    try {
      const socket = createConnection(addressOf(path));
      await once(socket, "connect");
      return new Connection(socket, keepsEvents);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "EACCES") {
        throw unavailable(`Permission to use ${path} was denied.`, "Run as the daemon's user.");
      }
      const hint = "Start one with `sessiond serve`, or give the client `start: true`.";
      throw unavailable(`No daemon answers on ${path}.`, hint, NoDaemon);
    }
  }

  private constructor(socket: Socket, keepsEvents: boolean) {
    this.#socket = socket;
    this.#keepsEvents = keepsEvents;
    socket.setEncoding("utf8").unref();
    socket.on("data", (text: string) => this.#receive(text));
    socket.on("error", () => {}); // "close" follows.
    socket.on("close", () => {
      const hint = "What it acknowledged is stored. Check whether the request took effect.";
      this.close(unavailable("The connection to the daemon was lost.", hint, ConnectionLost));
    });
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
      this.#socket.write(`${line}\n`);
      const { result, error } = await this.#until(() => this.#answers.get(id), signal);
      if (error) throw readError(error.message, error.data);
      return result;
    } finally {
      this.#answers.delete(id);
    }
  }

  /** Sends a request that has no answer. A short one is written at once, so `close` may follow. */
  notify(method: string, params: object): void {
    if (!this.failure) this.#socket.write(`${JSON.stringify({ jsonrpc: "2.0", method, params })}\n`);
  }

  /** Events that came before the connection ended are still read. */
  nextEvent(signal?: AbortSignal): Promise<Event> {
    return this.#until(() => this.#events.shift(), signal);
  }

  close(why: Error): void {
    this.failure ??= why;
    this.#socket.destroy();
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
        if (!this.#waiters.size) this.#socket.unref();
        resolve();
      };
      signal?.addEventListener("abort", wake);
      this.#waiters.add(wake);
      this.#socket.ref().resume();
    });
  }

  #wake(): void {
    for (const wake of this.#waiters) wake();
  }

  #receive(text: string): void {
    const lines = text.split("\n");
    lines[0] = this.#partial + lines[0];
    this.#partial = lines.pop() ?? "";
    try {
      for (const line of lines) this.#dispatch(JSON.parse(line));
    } catch {
      const hint = "Check that the socket's path is sessiond's.";
      this.close(invalid("What answers on the socket does not speak JSON-RPC.", hint));
    }
    if (this.#events.length > MAX_UNREAD_EVENTS) this.#socket.pause();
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

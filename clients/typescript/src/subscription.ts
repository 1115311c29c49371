/** Subscriptions that outlast their connections. */

import type { Connection } from "./connection.js";
import { ConnectionLost, NotFound } from "./errors.js";
import { Feed } from "./feed.js";
import { backOff, type Link } from "./link.js";
import type { Event } from "./protocol.js";

const LEFT = new Error("The reader has left.");

/** The next event, or nothing if it is time to subscribe again. */
async function nextOf(connection: Connection, signal?: AbortSignal): Promise<Event | undefined> {
  try {
    const event = await connection.nextEvent(signal);
    return event.type === "subscription.lagged" ? undefined : event;
  } catch (error) {
    if (error instanceof ConnectionLost) return undefined;
    throw error;
  }
}

export class ThreadSubscription {
  readonly #link: Link;
  readonly #threadId: string;
  readonly #feed: Feed;
  readonly #stop = new AbortController();
  readonly #signal: AbortSignal | undefined;
  readonly #onAbort = (): void => this.fail(this.#signal?.reason);
  #connection: Connection | undefined;

  constructor(link: Link, threadId: string, after?: number, signal?: AbortSignal) {
    signal?.throwIfAborted();
    this.#link = link;
    this.#threadId = threadId;
    this.#feed = new Feed(threadId, after);
    this.#signal = signal;
    signal?.addEventListener("abort", this.#onAbort);
  }

  async open(): Promise<void> {
    const [connection, subscribed] = await this.#link.subscribe(
      "thread/subscribe",
      { thread_id: this.#threadId, after: this.#feed.cursor, ...this.#link.withMessages },
      this.#stop.signal,
    );
    this.#feed.attach(subscribed);
    this.#connection = connection;
  }

  /** Whether every event up to this `seq` has been read. */
  isPast(seq: number): boolean {
    return !this.#feed.queue.length && (this.#feed.cursor ?? 0) >= seq;
  }

  async next(): Promise<Event> {
    const { signal } = this.#stop;
    for (let breaks = 0; ; ) {
      signal.throwIfAborted();
      const ready = this.#feed.queue.shift();
      if (ready) return ready;
      if (!this.#connection) {
        try {
          await this.open();
        } catch (error) {
          if (!(error instanceof NotFound)) throw error;
          // It was deleted during the gap, and that event is not replayed.
          return { type: "thread.deleted", thread_id: this.#threadId, identity: "" };
        }
        continue;
      }
      const event = await nextOf(this.#connection, signal);
      if (!event || !this.#feed.take(event)) {
        this.#connection.close(LEFT);
        this.#connection = undefined;
        await backOff(breaks++);
      }
    }
  }

  /** Makes `next` throw. */
  fail(error: unknown): void {
    this.#stop.abort(error);
  }

  close(): void {
    this.#signal?.removeEventListener("abort", this.#onAbort);
    this.#connection?.close(LEFT);
  }
}

/** These have no cursor, so each new subscription is announced as a gap. */
export async function* identityEvents(
  link: Link,
  identity: string,
  signal?: AbortSignal,
): AsyncGenerator<Event, void> {
  for (let breaks = 0; ; await backOff(breaks++)) {
    const [connection] = await link.subscribe("identity/subscribe", { identity }, signal);
    try {
      yield { type: "subscription.lagged", thread_id: "", after: null, identity };
      for (let event; (event = await nextOf(connection, signal)); breaks = 0) yield event;
    } finally {
      connection.close(LEFT);
    }
  }
}

/** For events that have no end of their own, an abort or a closed client is not an error. */
export async function* untilStopped(
  events: AsyncGenerator<Event, void>,
  link: Link,
  signal?: AbortSignal,
): AsyncGenerator<Event, void> {
  try {
    yield* events;
  } catch (error) {
    if (!signal?.aborted && !link.closed) throw error;
  }
}

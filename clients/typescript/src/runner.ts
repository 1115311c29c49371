/**
 * Claims, runs and answers the calls of one thread's tools.
 *
 * It follows the thread in the background, from when it is woken until the thread has no turn left.
 * So calls are answered whether or not the app reads the turn's events, and an idle thread costs
 * nothing.
 */

import { asAnswer } from "./attachments.js";
import { Conflict, describe, InvalidParams, LimitExceeded, NotFound } from "./errors.js";
import type { Link } from "./link.js";
import type { Event, PendingCall } from "./protocol.js";
import { ThreadSubscription } from "./subscription.js";
import type { Tool, ToolContext } from "./tools.js";

type Call = Pick<PendingCall, "call_id" | "name" | "arguments">;

/** A second claim is refused, and so is a second answer. */
const RESEND = { resend: true };
const CLOSED = "The app closed while the tool ran. The call was interrupted, outcome unknown.";
const UNSENT = "The tool ran, but its result could not be sent.";
const MAX_PROGRESS_CHARS = 4000;

export class ToolRunner {
  readonly #running = new Map<string, AbortController>();
  #isWoken = false;
  #isFollowing = false;

  constructor(
    private readonly link: Link,
    private readonly threadId: string,
    public tools: readonly Tool[],
  ) {}

  /** Follows the thread, because it may have a turn under way. */
  wake(): void {
    this.#isWoken = this.tools.length > 0;
    if (this.#isWoken && !this.#isFollowing) void this.#follow();
  }

  /** Aborts the calls that an event ends. A reader of the thread may be the first to get it. */
  see(event: Event): void {
    if (event.type === "tool.finished") this.#running.get(event.call_id)?.abort();
    if (event.type === "thread.deleted") this.#abortAll();
  }

  async #follow(): Promise<void> {
    this.#isFollowing = true;
    const events = new ThreadSubscription(this.link, this.threadId);
    try {
      await events.open();
      while (await this.#takeUpWaiting()) await this.#untilTurnEnds(events);
    } catch (error) {
      this.#isWoken = false;
      if (error instanceof NotFound) this.#abortAll();
      this.#warn(`The tools of thread ${this.threadId} are not being served`, error);
    } finally {
      this.#isFollowing = false;
      events.close();
    }
    if (this.#isWoken && !this.link.closed) this.wake();
  }

  /** Takes up the calls that wait already. False if the thread has no turn left. */
  async #takeUpWaiting(): Promise<boolean> {
    this.#isWoken = false;
    const thread = await this.link.call("thread/get", { thread_id: this.threadId });
    for (const call of thread.pending_calls) if (!call.claimed) this.#offer(call);
    if (thread.running_turn || thread.queue.length) return true;
    this.#abortAll();
    return false;
  }

  async #untilTurnEnds(events: ThreadSubscription): Promise<void> {
    for (;;) {
      const event = await events.next();
      if (event.type === "tool.requested") this.#offer(event);
      this.see(event);
      if (event.type === "turn.finished" || event.type === "thread.deleted") return;
    }
  }

  #abortAll(): void {
    for (const stop of this.#running.values()) stop.abort();
  }

  /** Calls run side by side, and a tool that this handle lacks is left for another. */
  #offer(call: Call): void {
    const tool = this.tools.find(({ name }) => name === call.name);
    if (!tool || this.#running.has(call.call_id)) return;
    const stop = new AbortController();
    this.#running.set(call.call_id, stop);
    this.#answer(tool, call, stop)
      .catch((error) => this.#warn(`A call of tool ${tool.name} was not answered`, error))
      .finally(() => this.#running.delete(call.call_id));
  }

  async #answer(tool: Tool, { call_id, arguments: args }: Call, stop: AbortController) {
    const { claimed } = await this.link.call("tool/claim", { call_id }, RESEND);
    if (!claimed || stop.signal.aborted) return;
    const giveUp = (): void => {
      this.link.notify("tool/respond", { call_id, output: CLOSED, is_error: true });
      stop.abort();
    };
    const respond = (answer: object) => this.link.call("tool/respond", { call_id, ...answer }, RESEND);
    let result: unknown;
    let is_error = false;
    this.link.beforeClose.add(giveUp); // Or the turn would wait for the call to time out.
    try {
      result = await tool.run(args, this.#context(call_id, stop.signal));
    } catch (error) {
      [result, is_error] = [describe(error), true];
    }
    this.link.beforeClose.delete(giveUp);
    this.#running.delete(call_id); // It has ended, so there is nothing left to abort.
    try {
      await respond({ ...asAnswer(result), is_error });
    } catch (error) {
      const isUnfit = [InvalidParams, LimitExceeded, TypeError].some((kind) => error instanceof kind);
      if (!isUnfit) throw error;
      await respond({ output: `${UNSENT} ${describe(error)}`, is_error: true });
    }
  }

  #context(call_id: string, signal: AbortSignal): ToolContext {
    const reportProgress: ToolContext["reportProgress"] = (text, { progress, total } = {}) => {
      const said = { call_id, text: text?.slice(0, MAX_PROGRESS_CHARS), progress, total };
      this.link
        .call("tool/progress", said)
        .catch((error) => this.#warn("A tool's progress was not sent", error));
    };
    return { call_id, thread_id: this.threadId, signal, reportProgress };
  }

  /** Nobody awaits this work. A call or a thread that is over is no fault, nor is a closed client. */
  #warn(what: string, error: unknown): void {
    const isOver = error instanceof Conflict || error instanceof NotFound || this.link.closed;
    if (!isOver) this.link.transport.warn(`${what}: ${describe(error)}`);
  }
}

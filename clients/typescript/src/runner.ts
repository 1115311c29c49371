/** Answers the calls that one reader of a thread sees: claim, run, respond. */

import { Conflict, describe, InvalidParams, LimitExceeded, NotFound } from "./errors.js";
import type { Link } from "./link.js";
import type { Event, PendingCall } from "./protocol.js";
import type { Tool } from "./tools.js";

type Call = Pick<PendingCall, "call_id" | "name" | "arguments">;

/** A second claim is refused, and so is a second answer. */
const RESEND = { resend: true };

export class ToolRunner {
  readonly #running = new Map<string, AbortController>();

  constructor(
    private readonly link: Link,
    private readonly threadId: string,
    private readonly find: (name: string) => Tool | undefined,
    private readonly onFailure: (error: unknown) => void,
  ) {}

  see(event: Event): void {
    if (event.type === "tool.requested") this.offer(event);
    if (event.type === "tool.finished") this.#running.get(event.call_id)?.abort();
    if (event.type === "thread.deleted") for (const stop of this.#running.values()) stop.abort();
  }

  /** Calls run side by side, and a tool that this reader lacks is left for another. */
  offer(call: Call): void {
    const tool = this.find(call.name);
    if (!tool || this.#running.has(call.call_id)) return;
    const stop = new AbortController();
    this.#running.set(call.call_id, stop);
    this.#answer(tool, call, stop.signal)
      .catch((error) => {
        const isOver = error instanceof Conflict || error instanceof NotFound;
        if (!isOver) this.onFailure(error);
      })
      .finally(() => this.#running.delete(call.call_id));
  }

  async #answer(tool: Tool, { call_id, arguments: args }: Call, signal: AbortSignal) {
    const { claimed } = await this.link.call("tool/claim", { call_id }, RESEND);
    if (!claimed || signal.aborted) return;
    let output: unknown;
    let is_error = false;
    try {
      output = await tool.run(args, { call_id, thread_id: this.threadId, signal });
    } catch (error) {
      [output, is_error] = [describe(error), true];
    }
    this.#running.delete(call_id); // It has ended, so there is nothing left to abort.
    try {
      await this.link.call("tool/respond", { call_id, output: output ?? null, is_error }, RESEND);
    } catch (error) {
      if (!(error instanceof InvalidParams || error instanceof LimitExceeded)) throw error;
      output = `The tool ran, but its result could not be sent. ${error.message}`;
      await this.link.call("tool/respond", { call_id, output, is_error: true }, RESEND);
    }
  }
}

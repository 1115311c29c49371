/** The handle on one thread. */

import { NotFound } from "./errors.js";
import type { Link } from "./link.js";
import type { Abortable, Arguments, MethodWith, Params, Result } from "./options.js";
import type { Event, Message, ThreadDetail, TurnResult, TurnStartParams } from "./protocol.js";
import { ToolRunner } from "./runner.js";
import { ThreadSubscription, untilStopped } from "./subscription.js";
import { checked, schemasOf, type Tool } from "./tools.js";

/** Text, or OpenAI content parts. */
export type Content = NonNullable<TurnStartParams["content"]>;
export type SendOptions = Abortable &
  Pick<TurnStartParams, "context" | "idempotency_key" | "on_busy" | "options" | "model">;

type RedoOptions = SendOptions & Pick<Params<"turn/edit">, "message_id">;

export interface WatchOptions extends Abortable {
  /** Begin after this `seq`: 0 replays all. Unset: from when it is first iterated. */
  after?: number;
}

type Events = AsyncGenerator<Event, void>;
type Starter = "turn/start" | "turn/edit" | "turn/regenerate";
type Own<M extends MethodWith<"thread_id">> = Omit<Params<M>, "thread_id">;

/** It holds the id, and the tools that it runs for the turns that it starts or watches. */
export class Thread {
  readonly id: string;
  readonly #link: Link;
  readonly #runner: ToolRunner;

  /** @internal */
  constructor(link: Link, id: string, tools: readonly Tool[]) {
    this.id = id;
    this.#link = link;
    this.#runner = new ToolRunner(link, id, checked(tools));
  }

  /** Starts a turn when first iterated, and yields its events through `turn.finished`. */
  send(content: Content, options: SendOptions = {}): Events {
    return this.#turn("turn/start", { ...body(content), ...options });
  }

  /** Like `send`, in place of the last request or the one named. */
  edit(content: Content, options: Omit<RedoOptions, "on_busy"> = {}): Events {
    return this.#turn("turn/edit", { ...body(content), ...options });
  }

  /** Answers the last request again, or the one that `message_id` is or answers. */
  regenerate(options: Omit<RedoOptions, "on_busy" | "context"> = {}): Events {
    return this.#turn("turn/regenerate", options);
  }

  /** Starts a turn and waits for its end. One that fails does not throw: see `status`. */
  async ask(content: Content, options: SendOptions = {}): Promise<TurnResult> {
    let last: Event | undefined;
    for await (last of this.send(content, options));
    return last as TurnResult;
  }

  /** Every event, until the thread is deleted, the signal is aborted or the client is closed. */
  watch(options: WatchOptions = {}): Events {
    return untilStopped(this.#watch(options), this.#link, options.signal);
  }

  /** The whole current branch, and the `seq` to watch from. */
  async read(): Promise<{ messages: Message[]; seq: number }> {
    const messages: Message[] = [];
    for (let cursor: string | null = null; ; ) {
      const wanted: Own<"thread/read"> = { cursor, ...this.#link.withMessages };
      const page: Result<"thread/read"> = await this.call("thread/read", wanted);
      messages.push(...page.messages);
      if (!(cursor = page.next_cursor)) return { messages, seq: page.seq };
    }
  }

  /** One message of any of its branches. */
  message(messageId: string): Promise<Message> {
    return this.call("message/get", { message_id: messageId, ...this.#link.withMessages });
  }

  /** Goes to the branch through a message, such as one of `sibling_ids`. */
  async switch(messageId: string): Promise<void> {
    await this.call("thread/switch", { message_id: messageId });
  }

  /** Replaces the tools that the model is offered, and that this handle runs. */
  async setTools(tools: readonly Tool[]): Promise<void> {
    await this.call("thread/update", { tools: schemasOf(tools) });
    this.#runner.tools = tools;
    this.#runner.wake();
  }

  /** Any method that takes a `thread_id`, with this thread's filled in. */
  call<M extends MethodWith<"thread_id">>(
    method: M,
    ...[params, options]: Arguments<Own<M>>
  ): Promise<Result<M>> {
    return this.#link.call(method, { ...params, thread_id: this.id } as Params<M>, options);
  }

  async *#watch({ after, signal }: WatchOptions): Events {
    const events = new ThreadSubscription(this.#link, this.id, after, signal);
    try {
      await events.open();
      this.#runner.wake();
      for (let event; event?.type !== "thread.deleted"; ) {
        event = await events.next();
        this.#runner.see(event);
        if (event.type === "tool.requested") this.#runner.wake();
        yield event;
      }
    } finally {
      events.close();
    }
  }

  async *#turn(method: Starter, { signal, ...params }: Own<"turn/edit"> & Abortable): Events {
    const events = new ThreadSubscription(this.#link, this.id, undefined, signal);
    try {
      await events.open();
      // Even if the wait is aborted, the turn may have begun.
      const started = this.call(method, params, { signal }).finally(() => this.#runner.wake());
      const { turn_id } = await started;
      // A key of the caller's may name a turn that ended long ago, and has no events to come.
      const now = params.idempotency_key ? await this.call("thread/get", {}, { signal }) : null;
      const endedBy = now && !isUnderWay(turn_id, now) ? now.seq : Infinity;
      while (!events.isPast(endedBy)) {
        const event = await events.next();
        this.#runner.see(event);
        if (event.type === "thread.deleted") {
          const data = { kind: "not_found", hint: "List threads with thread/list." };
          throw new NotFound(`Thread ${this.id} was deleted.`, data);
        }
        if ((event.turn_id ?? turn_id) !== turn_id) continue;
        yield event;
        if (event.type === "turn.finished") return;
      }
      const ended = await this.#link.call("turn/wait", { turn_id }, { signal });
      yield { type: "turn.finished", thread_id: this.id, ...ended };
    } finally {
      events.close();
    }
  }
}

function body(content: Content): Pick<TurnStartParams, "text" | "content"> {
  return typeof content === "string" ? { text: content } : { content };
}

function isUnderWay(turnId: string, thread: ThreadDetail): boolean {
  return [thread.running_turn, ...thread.queue].some((turn) => turn?.turn_id === turnId);
}

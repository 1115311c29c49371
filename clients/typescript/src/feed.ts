/**
 * One reader's view of a thread's events: each once, in order, and no text missing. No I/O.
 *
 * Durable events are replayed from a cursor. Deltas are not, so those that were missed are made up
 * from the running turn's text so far, or from the finished message.
 */

import { utf8Length } from "./bytes.js";
import type { Event, Message, Subscribed, TextDelta } from "./protocol.js";

/** A reply that is not in the transcript yet, and what the reader has been given of it. */
interface Reply {
  turn_id: string | undefined;
  message_id: string;
  text: string;
  bytes: number;
}

export class Feed {
  readonly queue: Event[] = [];
  /** The `seq` of the last durable event that was queued. */
  cursor: number | undefined;
  readonly #threadId: string;
  /** Events up to this `seq` were history when the reader came, and get no deltas. */
  #history: number | undefined;
  #snapshot: Subscribed | undefined;
  #reply: Reply | undefined;

  constructor(threadId: string, after: number | undefined) {
    this.#threadId = threadId;
    this.cursor = after;
  }

  attach(subscribed: Subscribed): void {
    this.cursor ??= subscribed.seq;
    this.#history ??= subscribed.seq;
    this.#snapshot = subscribed;
    this.#useSnapshot();
  }

  /** False if it is a delta that does not start where the text ends. Then subscribe again. */
  take(event: Event): boolean {
    if (event.seq && event.seq <= (this.cursor ?? 0)) return true;
    switch (event.type) {
      case "text.delta":
        return this.#takeDelta(event);
      case "text.reset":
        this.#reply = undefined;
        break;
      case "message.added":
        if (event.message.role === "assistant" && (event.seq ?? 0) > (this.#history ?? 0)) {
          this.#complete(event.turn_id, event.message);
        }
        break;
      case "turn.finished": // A reply that was never stored was lost in a crash.
        if (this.#reply?.turn_id === event.turn_id) this.#discard();
        break;
    }
    this.queue.push(event);
    if (event.seq) {
      this.cursor = event.seq;
      this.#useSnapshot();
    }
    return true;
  }

  #takeDelta(delta: TextDelta): boolean {
    const reply = this.#follow(delta.turn_id, delta.message_id);
    if (delta.offset !== reply.bytes) return false;
    reply.text += delta.text;
    reply.bytes += utf8Length(delta.text);
    this.queue.push(delta);
    return true;
  }

  /** The running turn's text belongs after the last event that is replayed. */
  #useSnapshot(): void {
    if (!this.#snapshot || this.#snapshot.seq > (this.cursor ?? 0)) return;
    const turn = this.#snapshot.running_turn;
    this.#snapshot = undefined;
    if (turn?.message_id) this.#makeUp(turn.turn_id, turn.message_id, turn.text);
  }

  #complete(turnId: string | undefined, message: Message): void {
    if (!turnId) return; // It was appended, and never streamed.
    const { text: shown } = this.#follow(turnId, message.id);
    // A crash can cost a reply its last second. That is no reason to show the rest of it again.
    const isCutShort = message.interrupted && shown.startsWith(message.text);
    if (!isCutShort) this.#makeUp(turnId, message.id, message.text);
    this.#reply = undefined;
  }

  #makeUp(turn_id: string | undefined, message_id: string, whole: string): void {
    if (!whole.startsWith(this.#follow(turn_id, message_id).text)) this.#discard();
    const { text: shown, bytes: offset } = this.#follow(turn_id, message_id);
    const text = whole.slice(shown.length);
    const thread_id = this.#threadId;
    if (text) this.#takeDelta({ type: "text.delta", thread_id, turn_id, message_id, text, offset });
  }

  #follow(turn_id: string | undefined, message_id: string): Reply {
    if (this.#reply?.message_id !== message_id) this.#discard();
    return (this.#reply ??= { turn_id, message_id, text: "", bytes: 0 });
  }

  #discard(): void {
    if (this.#reply?.text) {
      const { turn_id, message_id } = this.#reply;
      this.queue.push({ type: "text.reset", thread_id: this.#threadId, turn_id, message_id });
    }
    this.#reply = undefined;
  }
}

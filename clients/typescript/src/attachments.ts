/** An image or a file as a value, to attach to a message or to return from a tool. */

import { toBase64 } from "./bytes.js";
import { invalid } from "./errors.js";

type Part = Record<string, unknown>;

export interface AttachmentOptions {
  name?: string;
  /** The daemon goes by the bytes, so only a file of another kind needs it. */
  mediaType?: string;
}

/** A tool may return one, or a list of them and text. */
export class Attachment {
  readonly name: string | undefined;
  readonly mediaType: string | undefined;

  constructor(
    readonly data: Uint8Array,
    { name, mediaType }: AttachmentOptions = {},
  ) {
    if (!(data instanceof Uint8Array)) {
      throw invalid("An attachment's data is not bytes.", "Give a Buffer or a Uint8Array.");
    }
    this.name = name;
    this.mediaType = mediaType;
  }

  /** It as one of a message's content parts. */
  get part(): Part {
    const encoded = toBase64(this.data);
    const url = this.mediaType ? `data:${this.mediaType};base64,${encoded}` : encoded;
    return !this.name && this.mediaType?.startsWith("image/")
      ? { type: "image_url", image_url: { url } }
      : { type: "file", file: { filename: this.name ?? "file", file_data: url } };
  }

  /** Refuses, or the model would be sent its bytes as a list of numbers. */
  toJSON(): never {
    throw new TypeError(
      "A tool returns an Attachment alone or in a list, and a message takes its `part`",
    );
  }
}

/** A tool's result as `tool/respond` takes it: as `content` if it has an attachment. */
export function asAnswer(result: unknown): { output: unknown } | { content: Part[] } {
  const items: unknown[] = Array.isArray(result) ? result : [result];
  if (!items.some((item) => item instanceof Attachment)) return { output: result ?? null };
  const part = (item: unknown): Part =>
    item instanceof Attachment
      ? item.part
      : { type: "text", text: typeof item === "string" ? item : JSON.stringify(item ?? null) };
  return { content: items.map(part) };
}

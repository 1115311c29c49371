/** Bytes and base64, with Node's quicker `Buffer` where there is one. */

interface NodeBuffer {
  from(text: string, encoding: "base64"): Uint8Array;
  from(buffer: ArrayBufferLike, start: number, length: number): { toString(as: "base64"): string };
  concat(pieces: Uint8Array[]): Uint8Array;
}

const native = (globalThis as { Buffer?: NodeBuffer }).Buffer;
const encoder = new TextEncoder();
const MAX_ARGUMENTS = 8192;

export function utf8Length(text: string): number {
  return encoder.encode(text).length;
}

export function toBase64(data: Uint8Array): string {
  if (native) return native.from(data.buffer, data.byteOffset, data.byteLength).toString("base64");
  let binary = "";
  for (let start = 0; start < data.length; start += MAX_ARGUMENTS) {
    binary += String.fromCharCode(...data.subarray(start, start + MAX_ARGUMENTS));
  }
  return btoa(binary);
}

/** Decodes each piece, and joins them. */
export function fromBase64(pieces: string[]): Uint8Array {
  if (native) return native.concat(pieces.map((piece) => native.from(piece, "base64")));
  const binary = pieces.map((piece) => atob(piece)).join("");
  return new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
}

/** Browsers offer `randomUUID` only to pages that they count as secure. */
export function randomKey(): string {
  return toBase64(crypto.getRandomValues(new Uint8Array(18)));
}

/**
 * Opens the daemon's named pipe, on Windows. It follows sessiond/platform/windows/pipes.py.
 *
 * Node cannot ask whose a pipe is. So it sends nothing until the other end has repeated the proof
 * in the file that names the pipe. Only the user can read that file, or the daemon's pipe.
 */

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createConnection, type Socket } from "node:net";

const NAME = /^\\\\\.\\pipe\\sessiond-[0-9a-f]{32}$/;
const PATIENCE_MS = 30_000;

/** Something answers on the pipe, and is not the daemon that wrote the file. */
export class Unproven extends Error {}

export async function openPipe(file: string): Promise<Socket> {
  const { pipe, proof } = JSON.parse(readFileSync(file, "utf8"));
  if (!NAME.test(pipe) || !proof) throw new Error(`${file} names no pipe.`);
  const socket = createConnection(pipe);
  await once(socket, "connect");
  const hello = { jsonrpc: "2.0", method: "hello", params: { proof } };
  try {
    await expect(socket, `${JSON.stringify(hello)}\n`);
  } catch (error) {
    socket.destroy();
    throw error;
  }
  return socket;
}

/** It compares only the whole, so that when it hangs up tells nothing of the proof. */
function expect(socket: Socket, wanted: string): Promise<void> {
  return new Promise((resolve, reject) => {
    let heard = "";
    const timer = setTimeout(() => end(new Error("It said nothing.")), PATIENCE_MS);
    const onClose = (): void => end(new Error("It hung up."));
    const onData = (data: Buffer): void => {
      heard += data.toString("latin1");
      if (heard.length >= wanted.length) end(heard === wanted ? undefined : new Unproven());
    };
    function end(error?: Error): void {
      clearTimeout(timer);
      socket.off("data", onData).off("close", onClose);
      if (error) reject(error);
      else resolve();
    }
    socket.on("error", () => {}); // "close" follows.
    socket.on("data", onData).on("close", onClose);
  });
}

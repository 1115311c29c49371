/** Node's transport: the daemon's socket or pipe. It keeps the process alive while awaited. */

import { once } from "node:events";
import { createConnection, type Socket } from "node:net";

import { NoDaemon, unavailable } from "./errors.js";
import { launch } from "./launch.js";
import type { ClientOptions } from "./options.js";
import { addressOf, findPaths, IS_WINDOWS, type Paths } from "./paths.js";
import { openPipe, Unproven } from "./pipe.js";
import type { Transport, Wire } from "./transport.js";

export class SocketTransport implements Transport {
  readonly paths: Paths;
  readonly start: Transport["start"];
  /** The daemon's program, and the environment in which it is run. */
  readonly command: readonly string[];
  readonly env: NodeJS.ProcessEnv;

  constructor({ socket, start, command = "sessiond", env }: ClientOptions) {
    const whole = { ...process.env, ...env };
    this.paths = findPaths(whole, socket);
    this.command = [command].flat();
    this.env = whole;
    if (start) this.start = (answers) => launch(this.command, this.paths, whole, answers);
  }

  async open(): Promise<Wire> {
    const path = this.paths.socket;
    try {
      if (IS_WINDOWS) return wireOf(await openPipe(path));
      const socket = createConnection(addressOf(path));
      await once(socket, "connect");
      return wireOf(socket);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "EACCES") {
        throw unavailable(`Permission to use ${path} was denied.`, "Run as the daemon's user.");
      }
      const hint = "Start one with `sessiond serve`, or give the client `start: true`.";
      const why = error instanceof Unproven ? " Another program has taken its pipe." : "";
      throw unavailable(`No daemon answers on ${path}.${why}`, hint, NoDaemon);
    }
  }

  warn(message: string): void {
    process.emitWarning(message, "SessiondWarning");
  }
}

function wireOf(socket: Socket): Wire {
  socket.setEncoding("utf8").unref();
  socket.on("error", () => {}); // "close" follows.
  return {
    maxUnread: 256,
    listen(onFrames, onEnd) {
      let partial = "";
      socket.on("close", onEnd).on("data", (text: string) => {
        const lines = text.split("\n");
        lines[0] = partial + lines[0];
        partial = lines.pop() ?? "";
        onFrames(lines);
      });
    },
    send: (frame) => socket.write(`${frame}\n`),
    pause: () => socket.pause(),
    setAwaited: (isAwaited) => (isAwaited ? socket.ref().resume() : socket.unref()),
    close: () => socket.destroy(),
  };
}

/** What a client needs from the place where it runs: a way to exchange frames with the daemon. */

/** One open connection. */
export interface Wire {
  /** How many events may go unread before it is paused. */
  readonly maxUnread: number;
  /** Is called once, straight after it opens. */
  listen(onFrames: (frames: string[]) => void, onEnd: () => void): void;
  send(frame: string): void;
  /** Takes no more frames until someone waits. One that cannot pause ends instead. */
  pause(): void;
  /** Says whether anyone is waiting for a frame. */
  setAwaited(isAwaited: boolean): void;
  close(): void;
}

export interface Transport {
  /** Throws `NoDaemon` if nothing answers. */
  open(): Promise<Wire>;
  /** Starts a daemon, and returns once it `answers`. Unset: this client starts none. */
  start?: (answers: () => Promise<boolean>) => Promise<void>;
  /** Reports a fault in work that nobody awaits. */
  warn(message: string): void;
}

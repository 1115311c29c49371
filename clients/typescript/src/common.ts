/** The public names that Node and browsers share. */

export { Attachment, type AttachmentOptions } from "./attachments.js";
export type { ThreadOptions } from "./client.js";
export {
  Busy,
  ConfigError,
  Conflict,
  ConnectionLost,
  InvalidParams,
  LimitExceeded,
  NoDaemon,
  NotFound,
  ProviderError,
  SessiondError,
  StorageFull,
  Unavailable,
} from "./errors.js";
export type { CallOptions, Method, Params, Result } from "./options.js";
export type * from "./protocol.js";
export type { Content, SendOptions, Thread, WatchOptions } from "./thread.js";
export { tool, type Tool, type ToolContext, type ToolOptions } from "./tools.js";

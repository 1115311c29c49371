/**
 * Every error that the client raises.
 *
 * SessiondError
 *  ├─ InvalidParams       the request is wrong; resending it cannot help
 *  ├─ NotFound
 *  ├─ Busy
 *  ├─ Conflict
 *  ├─ LimitExceeded
 *  ├─ StorageFull
 *  ├─ ConfigError
 *  ├─ ProviderError       a model call failed
 *  └─ Unavailable
 *      ├─ NoDaemon        nothing answers on the socket, so nothing was sent
 *      └─ ConnectionLost  the request may or may not have taken effect
 */

import type { ErrorKind } from "./protocol.js";

/** An error's `data` on the wire. */
export interface ErrorData {
  kind?: string;
  hint?: string;
  retryable?: boolean;
  [detail: string]: unknown;
}

/** `message` names the cause and then the next step, which `hint` holds alone. */
export class SessiondError extends Error {
  /** A later daemon may send kinds that are not listed. */
  readonly kind: ErrorKind | (string & {});
  readonly hint: string;
  readonly retryable: boolean;
  /** Ids and numbers, such as the `limit` that was passed. */
  readonly details: Record<string, unknown>;

  constructor(cause: string, data: ErrorData = {}) {
    const { kind = "internal", hint = "", retryable = false, ...details } = data;
    super(`${cause} ${hint}`.trim());
    this.name = new.target.name;
    this.kind = kind;
    this.hint = hint;
    this.retryable = retryable;
    this.details = details;
  }
}

export class InvalidParams extends SessiondError {}
export class NotFound extends SessiondError {}
export class Busy extends SessiondError {}
export class Conflict extends SessiondError {}
export class LimitExceeded extends SessiondError {}
export class StorageFull extends SessiondError {}
export class ConfigError extends SessiondError {}
export class ProviderError extends SessiondError {}
export class Unavailable extends SessiondError {}
export class NoDaemon extends Unavailable {}
export class ConnectionLost extends Unavailable {}

const CLASSES: Record<ErrorKind, typeof SessiondError> = {
  internal: SessiondError,
  parse_error: InvalidParams,
  invalid_request: InvalidParams,
  method_not_found: InvalidParams,
  invalid_params: InvalidParams,
  not_found: NotFound,
  busy: Busy,
  conflict: Conflict,
  limit_exceeded: LimitExceeded,
  storage_full: StorageFull,
  unavailable: Unavailable,
  config: ConfigError,
  provider_error: ProviderError,
  provider_unavailable: ProviderError,
  rate_limited: ProviderError,
  context_overflow: ProviderError,
  request_rejected: ProviderError,
  invalid_answer: ProviderError,
};

export function readError(message: string, data: ErrorData = {}): SessiondError {
  const kind = data.kind ?? "";
  const Class = Object.hasOwn(CLASSES, kind) ? CLASSES[kind as ErrorKind] : SessiondError;
  return new Class(message, data);
}

export function invalid(cause: string, hint: string): InvalidParams {
  return new InvalidParams(cause, { kind: "invalid_params", hint });
}

export function unavailable(cause: string, hint: string, Class = Unavailable): Unavailable {
  return new Class(cause, { kind: "unavailable", hint, retryable: true });
}

export function describe(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The client's methods, which are the same in Node and in a browser. */

import { Attachment } from "./attachments.js";
import { fromBase64 } from "./bytes.js";
import { Link } from "./link.js";
import type {
  Abortable,
  Arguments,
  Method,
  MethodWith,
  Params,
  Result,
  SharedOptions,
} from "./options.js";
import type {
  Event,
  NewToken,
  ProviderInfo,
  Providers,
  ThreadCreateParams,
  TokenInfo,
} from "./protocol.js";
import { identityEvents, untilStopped } from "./subscription.js";
import { Thread } from "./thread.js";
import { schemasOf, type Tool } from "./tools.js";
import type { Transport } from "./transport.js";

export interface ThreadOptions extends Omit<ThreadCreateParams, "tools"> {
  tools?: readonly Tool[];
}

export abstract class BaseClient {
  readonly #link: Link;

  protected constructor(transport: Transport, options: SharedOptions) {
    this.#link = new Link(transport, options);
  }

  /** Any RPC method, with its parameters and result typed. */
  call<M extends Method>(method: M, ...[params, options]: Arguments<Params<M>>): Promise<Result<M>> {
    return this.#link.call(method, params as Params<M>, options);
  }

  /** Each page of a list, to its end. */
  async *pages<M extends MethodWith<"cursor">>(
    method: M,
    ...[params, options]: Arguments<Params<M>>
  ): AsyncGenerator<Result<M>, void> {
    for (let wanted = params as Params<M>; ; ) {
      const page: Result<M> = await this.#link.call(method, wanted, options);
      yield page;
      if (!page.next_cursor) return;
      wanted = { ...wanted, cursor: page.next_cursor };
    }
  }

  /** Makes a thread. With an `external_id` it may find one, which then gets these `tools`. */
  async createThread({ tools, ...params }: ThreadOptions = {}): Promise<Thread> {
    const made = await this.call("thread/create", { ...params, tools: tools && schemasOf(tools) });
    const thread = this.thread(made.thread_id, tools);
    if (tools && params.external_id) await thread.setTools(tools);
    return thread;
  }

  /** A handle on an existing thread, which runs `tools`. It sends nothing. */
  thread(id: string, tools: readonly Tool[] = []): Thread {
    return new Thread(this.#link, id, tools);
  }

  /**
   * What a sidebar needs, until the signal is aborted or the client is closed. List the threads at
   * each `subscription.lagged`: one comes first, and one after every gap.
   */
  watchThreads(options: Abortable & { identity?: string } = {}): AsyncGenerator<Event, void> {
    const { identity = "default", signal } = options;
    return untilStopped(identityEvents(this.#link, identity, signal), this.#link, signal);
  }

  /** Fetches an attachment whole. With an `identity`, any other's is not found. */
  async readAttachment(
    attachment_id: string,
    { identity, signal }: Abortable & { identity?: string } = {},
  ): Promise<Attachment> {
    const pieces: string[] = [];
    for (let offset = 0; ; ) {
      const wanted = { attachment_id, identity, offset };
      const found: Result<"attachment/read"> = await this.call("attachment/read", wanted, { signal });
      pieces.push(found.data);
      if (found.next_offset === null) {
        const about = { name: found.name ?? undefined, mediaType: found.media_type };
        return new Attachment(fromBase64(pieces), about);
      }
      offset = found.next_offset;
    }
  }

  /** The providers, and whether each has a key. No key is ever sent back. */
  listProviders(): Promise<Providers> {
    return this.call("provider/list");
  }

  /** Stores a provider's key in the daemon's `env` file. The next model call uses it. */
  setKey(provider: string, key: string): Promise<ProviderInfo> {
    return this.call("provider/set_key", { provider, key });
  }

  /** Removes a provider's key from that file. One in the environment then applies. */
  removeKey(provider: string): Promise<ProviderInfo> {
    return this.call("provider/remove_key", { provider });
  }

  /** Makes a token for the HTTP listener. Only this answer holds its secret. */
  createToken(app: string, options: Omit<Params<"token/create">, "app"> = {}): Promise<NewToken> {
    return this.call("token/create", { ...options, app });
  }

  /** The tokens, the oldest first, without their secrets. */
  async listTokens(): Promise<TokenInfo[]> {
    return (await this.call("token/list")).tokens;
  }

  /** Ends a token. Its threads stay. */
  async revokeToken(tokenId: string): Promise<void> {
    await this.call("token/revoke", { token_id: tokenId });
  }

  /** Opens the HTTP listener unless it is open, and returns its URL. */
  async listen(): Promise<string> {
    return (await this.call("daemon/listen")).http_url;
  }

  /** Ends every call and loop. The daemon and its turns go on. */
  close(): void {
    this.#link.close();
  }
}

/** Turns a plain function into one of the app's tools. */

import { invalid } from "./errors.js";

export interface ToolContext {
  call_id: string;
  thread_id: string;
  /** Aborted when the daemon gives the call up, as when its turn is cancelled. */
  signal: AbortSignal;
  /** Tells the user that the tool is still at work, and starts its timeout again. */
  reportProgress(text?: string, amount?: { progress?: number; total?: number }): void;
}

export interface ToolOptions {
  /** Unset: the function's own. Give one if a bundler renames functions. */
  name?: string;
  description?: string;
  /** The JSON Schema of the function's first argument. Unset: it takes none. */
  parameters?: object;
}

export interface Tool extends Readonly<ToolOptions> {
  readonly name: string;
  /**
   * Returns text, any JSON value, an `Attachment`, or a list of attachments and text. If it throws,
   * the model is told the error's message.
   */
  run(args: any, context: ToolContext): unknown;
}

export function tool<Args>(
  run: (args: Args, context: ToolContext) => unknown,
  options: ToolOptions = {},
): Tool {
  if (typeof run !== "function") {
    throw invalid("A tool is made from a function.", "Call tool(fn, { description, parameters }).");
  }
  const { name = run.name, description, parameters = { type: "object", properties: {} } } = options;
  if (!name) throw invalid("The tool has no name.", "Name the function, or pass `name`.");
  return { name, description, parameters, run };
}

/** As `thread/create` takes them. */
export function schemasOf(tools: readonly Tool[]): Record<string, unknown>[] {
  return checked(tools).map(({ name, description, parameters }) => ({
    type: "function",
    function: { name, description, parameters },
  }));
}

export function checked(tools: readonly Tool[]): readonly Tool[] {
  if (!Array.isArray(tools) || tools.some((each) => typeof each?.run !== "function")) {
    const hint = "Make each with tool(fn, { description, parameters }).";
    throw invalid("`tools` must be a list of tools that can be run.", hint);
  }
  return tools;
}

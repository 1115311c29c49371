// Generated from `sessiond schema` by `make generate`. Do not edit.

/** An agent, with its model and its definition. */
export interface AgentInfo {
  name: string;
  app: string | null;
  model: string;
  /** Only the keys that were chosen. */
  definition: AgentSettings;
}

/** An [agents.NAME] table: an agent's model, instructions, tools and overrides. */
export type AgentSettings = {
  /** As `provider/id`. Unset: the default agent's. */
  model?: string | null;
  /** After an outage or a rate limit, a turn goes on with the next of these. */
  fallback_models?: string[];
  options?: Options;
  /** Shown to the agents that may delegate to this one. */
  description?: string;
  instructions?: string | Tiers | null;
  /** Short rules that the model could not work out. */
  policies?: string[];
  /** Whether to send the config file's `[organization]` context. */
  organization_context?: boolean;
  /** Whether to add a few lines on how to use tools. Unset: true. */
  guidance?: boolean;
  /** Other than `native`, tools are sent as text. */
  tool_dialect?: "native" | "python" | "typescript";
  /** Tools that the daemon runs. Unset: `history` and `memory`. With `browser`, it is a browser agent, and has no other tool. */
  builtin_tools?: ("history" | "memory" | "request_plan_review" | "browser")[];
  /** Those of the config file that it may use. */
  mcp_servers?: string[];
  /** The agents that it may delegate to. */
  subagents?: string[];
  /** How long a tool call may go unanswered. */
  tool_timeout_s?: number;
  /** This table and those after it override the config file's, key by key. */
  context?: ContextSettings;
  memory?: MemorySettings;
  tools?: ToolSettings;
  delegation?: DelegationSettings;
  spending?: AgentSpending;
};

/** The spending caps that an agent may set for itself, in US dollars. */
export interface AgentSpending {
  max_per_turn?: number | null;
  max_per_thread?: number | null;
}

/** The config file's agents, and those of the app that was named. */
export interface Agents {
  agents: AgentInfo[];
}

/** The tools that run in a thread without asking, because they were approved with `always`. */
export interface AllowedTools {
  allowed_tools: string[];
}

/** A source that a reply cites. Its words are the provider's, or a web page's. */
export interface Annotation {
  /** `url_citation` or `file_citation`. */
  type: string;
  /** It begins with `http://` or `https://`. */
  url: string | null;
  title: string | null;
  /** The source's own words. */
  cited_text: string | null;
  /** The provider's id for a file. */
  file_id: string | null;
  /** With `end_index`, the span of the message's `text` that it supports, in code points. */
  start_index: number | null;
  end_index: number | null;
}

/** The reply that is streaming cites a source. Its `message.added` has them all. */
export interface AnnotationAdded {
  type: "annotation.added";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  message_id: string;
  annotation: Annotation;
}

/** The ids of the messages that were added to a thread. */
export interface Appended {
  /** One for each message. */
  message_ids: string[];
}

/** A call, or its result, waits for `approval/respond`. */
export interface ApprovalRequested {
  type: "approval.requested";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  approval_id: string;
  call_id: string;
  name: string;
  arguments: Record<string, unknown>;
  expires_at: string;
  /** Set when it is a rail that asks. */
  verdict: Verdict | null;
  /** Whether `always` would cover the tool's later calls. */
  can_always: boolean;
  /** The sub-agent's thread, if it comes from one. */
  subagent_id: string | null;
  /** Set, with no `seq`, on the copy that an identity's subscribers get. */
  identity: string | null;
}

/** An approval no longer waits. */
export interface ApprovalResolved {
  type: "approval.resolved";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  approval_id: string;
  /** `allowed`, `denied`, `expired` or `cancelled`. */
  outcome: string;
  /** The sub-agent's thread, if it comes from one. */
  subagent_id: string | null;
  identity: string | null;
}

/** The approvals that wait for an answer. */
export interface Approvals {
  approvals: PendingApproval[];
}

/** The bytes of an attachment, or a stretch of them. */
export interface AttachmentData {
  /** Pass it to `attachment/read`. */
  attachment_id: string;
  name: string | null;
  /** Going by its first bytes, its data URL or its name. */
  media_type: string;
  /** In bytes. */
  size: number;
  /** In base64. */
  data: string;
  /** Pass it as `offset` for the bytes that follow. Null at the end. */
  next_offset: number | null;
}

/** An image or a file of a message, without its data. */
export interface AttachmentInfo {
  /** Pass it to `attachment/read`. */
  attachment_id: string;
  name: string | null;
  /** Going by its first bytes, its data URL or its name. */
  media_type: string;
  /** In bytes. */
  size: number;
}

/** The state of a circuit breaker, which pauses work that keeps failing. */
export interface BreakerInfo {
  name: string;
  failures: number;
  open_until: string | null;
}

/** One attempt at a turn's model call. It holds no header, and the provider's key is masked. */
export interface Capture {
  sent_at: string;
  turn_id: string;
  generation: number;
  model: string;
  /** The exact body, or its first 6 MiB. */
  request: string;
  request_bytes: number;
  /** Null if no reply came. */
  status: number | null;
  /** The raw body, or its first MiB. */
  response: string;
  response_bytes: number;
  /** Null for the first, and for a request that is the same as the one before. */
  difference: RequestDifference | null;
}

/** A thread's last eight captures, the oldest first. There are fewer if they pass 16 MiB. */
export interface Captures {
  captures: Capture[];
}

/** The name and arguments of a tool call, in OpenAI's chat format. */
export interface ChatFunction {
  name: string;
  arguments?: string | Record<string, unknown> | null;
}

/** A message to add to a transcript, in OpenAI's chat format. */
export interface ChatMessage {
  role: "system" | "developer" | "user" | "assistant" | "tool";
  content?: string | Record<string, unknown>[] | null;
  name?: string | null;
  tool_calls?: ChatToolCall[] | null;
  tool_call_id?: string | null;
  /** @default false */
  is_error?: boolean;
  created_at?: string | null;
}

/** A tool call that an assistant message makes, in OpenAI's chat format. */
export interface ChatToolCall {
  id?: string | null;
  function: ChatFunction;
}

/** Whether the caller won a tool call, and so should run it. */
export interface Claim {
  /** True for one caller only. */
  claimed: boolean;
}

/** What a request to compact did, or would do in a dry run. */
export interface CompactResult {
  /** `compacted`, `skipped` or `empty`. */
  outcome: string;
  tokens_before: number;
  tokens_after: number;
  generation: number;
  /** `summary` or `trim`. */
  method: string | null;
  /** Why it was skipped, or why it fell back to a trim. */
  reason: string | null;
  dry_run: boolean;
  receipt: Receipt | null;
}

/** A compaction ended. */
export interface CompactionFinished {
  type: "compaction.finished";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  trigger: string;
  /** `compacted`, `held`, `superseded`, `failed` or `futile`. */
  outcome: string;
  method: string | null;
  reason: string | null;
}

/** What the compaction policy will do with a thread, as it is now. */
export interface CompactionPlan {
  /** `nothing`, `clear`, `summarize` or `apply_summary`. */
  action: string;
  reason: string;
}

/** A compaction began. */
export interface CompactionStarted {
  type: "compaction.started";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  /** `request`, `idle`, `cold_cache`, `economy`, `backlog`, `window`, `size` or `overflow`. */
  trigger: string;
}

/** The answer to a call that belongs to no thread. */
export interface Completion {
  text: string;
  /** With an `output_schema`, the parsed answer. Otherwise null. */
  output: unknown;
  reasoning: string | null;
  model: string;
  usage: Usage;
  warnings: string[];
  /** Whether it ends at the model's limit on output. */
  cut_off: boolean;
}

/** The request that the provider would get now, with the size of each part. */
export interface Context {
  /** The body, in the provider's format. */
  request: Record<string, unknown>;
  segments: Segment[];
  tokens: number;
  context_window: number;
  model: string;
  generation: number;
  memory_block: string;
  next_call: NextCall;
  before_next_call: CompactionPlan | null;
  when_idle: CompactionPlan | null;
}

/** The [context] table: when a thread is compacted, how, and by which summarizer. */
export interface ContextSettings {
  summarizer_model?: string | null;
  summarizer_provider?: string | null;
  summarizer_tool_rendering?: "markers" | "full";
  summarizer_max_output_tokens?: number;
  summarizer_backoff_s?: number;
  compaction_method?: "summary" | "trim";
  economize?: boolean;
  idle_after_s?: number;
  idle_min_tokens?: number;
  keep_recent_tokens?: number;
  ledger_max_tokens?: number;
  user_words_max_tokens?: number;
  prepare_at?: number;
  compact_at?: number;
}

/** A conversation from another program, or part of one, to import as a thread. */
export interface Conversation {
  app: string;
  external_id: string;
  title?: string | null;
  created_at?: string | null;
  /** @default false */
  archived?: boolean;
  messages: KeyedMessage[];
  /** The `key` at which the branch ends. Unset: the last new message. */
  current?: string | null;
}

/** A decision model's answer, with the probability of each option. */
export interface Decision {
  choice: string;
  probabilities: Record<string, number>;
  /** The backend's own figure, or else the choice's lead over the runner-up. */
  confidence: number;
  /** The probability that the statement holds. */
  noul: number | null;
  /** The expected level, counted from 0. */
  score: number | null;
  /** Whether the probabilities are the model's own. */
  calibrated: boolean;
  model: string;
  usage: Usage;
}

/** The [delegation] table: the limits on sub-agents, and how long to wait for a report. */
export interface DelegationSettings {
  max_spawn_depth?: number;
  max_parallel?: number;
  max_tasks?: number;
  max_report_bytes?: number;
  wait_s?: number;
}

/** The line of an export that ends a thread, with its final state. */
export interface EndRecord {
  /** @default "end" */
  type?: "end";
  thread_id: string;
  number: number;
  after?: string | null;
  thread: Record<string, unknown>;
}

/** A page of an export's records. */
export interface Exported {
  /** Pass it as `cursor` for the next page. Null at the end. */
  next_cursor: string | null;
  records: Record<string, unknown>[];
}

/** The outcome of learning memories from a thread. */
export interface Extracted {
  /** Those that were added or changed. */
  memory_ids: string[];
  /** The ids of the messages that were passed over, because the model's answer was unusable. */
  unusable: string[];
}

/** A weakness that `agent/lint` found in an agent, with advice on how to fix it. */
export interface Finding {
  kind: string;
  subject: string;
  advice: string;
}

/** All that `agent/lint` found in an agent. */
export interface Findings {
  warnings: Finding[];
}

/** The run of messages that a compaction folded, or among which it cleared. */
export interface FoldedRange {
  first_message_id: string;
  last_message_id: string;
  messages: number;
  tokens: number;
}

/** Confirms that a memory was forgotten. */
export interface Forgotten {
  /** Where the words remain. */
  note: string;
}

/** A tool that a search found, with the JSON Schema of its parameters. */
export interface FoundTool {
  name: string;
  description: string;
  parameters: Record<string, unknown>;
}

/** The tools that a search found, the best match first. */
export interface FoundTools {
  tools: FoundTool[];
}

/** What the model sees for one stretch of a thread. All but the newest are sealed. */
export interface Generation {
  number: number;
  sealed: boolean;
  /** `start`, `compact`, `uncompact`, `rewind`, `fork`, `prompt`, `tools`, `model`, `forget`, `memory`, `repair`, `redact` or `release`. */
  reason: string;
  tokens: number;
  created_at: string;
  model: string;
  memory_block: string;
  summary: string;
  receipt: Receipt | null;
}

/** The head was sealed, and this generation follows it. */
export interface GenerationOpened {
  type: "generation.opened";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  generation: number;
  reason: string;
  tokens: number;
}

/** The line of an export that opens one of a thread's generations. */
export interface GenerationRecord {
  /** @default "generation" */
  type?: "generation";
  thread_id: string;
  number: number;
  /** The thread's newest message when the generation opened. */
  after?: string | null;
  /** @default false */
  rewinds?: boolean;
  rewinds_to?: string | null;
  generation: Record<string, unknown>;
  /** @default {} */
  retracted?: Record<string, Retracted>;
}

/** A page of a thread's generations, the oldest first. */
export interface Generations {
  /** Pass it as `cursor` for the next page. Null at the end. */
  next_cursor: string | null;
  generations: Generation[];
}

/** The first line of an export, with the format's version and the exported identity. */
export interface Header {
  /** @default "sessiond" */
  type?: "sessiond";
  version: number;
  identity: string;
}

/** A message that a search of the history found. */
export interface HistoryHit {
  id: string;
  thread_id: string;
  title: string | null;
  role: string;
  /** The message's best passage. */
  text: string;
  created_at: string;
  /** The guard kept it from the model when it came. Think twice before you show it to one. */
  withheld: boolean;
}

/** A page of the messages that a search of the history found. */
export interface HistoryHits {
  /** Pass it as `cursor` for the next page. Null at the end. */
  next_cursor: string | null;
  hits: HistoryHit[];
}

/** The background work that is scheduled or running for an idle thread. */
export interface IdleJob {
  thread_id: string;
  title: string | null;
  work: string[];
  /** Null once it is running. */
  due_at: string | null;
}

/** The reply that was just added holds an image that the model made. */
export interface ImageGenerated {
  type: "image.generated";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  message_id: string;
  /** Null if the provider gave only a link, which is in the message's `content`. */
  attachment_id: string | null;
}

/** How many memories an import added, and how many were already known. */
export interface Imported {
  added: number;
  known: number;
}

/** A memory to import, as `memory/export` gives it. Only `text` is required. */
export interface ImportedMemory {
  text: string;
  memory_id?: string | null;
  identity?: string | null;
  /** @default "belief" */
  kind?: "belief" | "learning";
  /** @default "active" */
  status?: "active" | "pending" | "superseded";
  /** @default "human" */
  author?: "human" | "extractor" | "agent";
  /** @default 1.0 */
  confidence?: number;
  /** @default [] */
  tags?: string[];
  /** @default false */
  pinned?: boolean;
  scope?: string | null;
  created_at?: string | null;
  said_at?: string | null;
  noted_on?: string | null;
  supersedes?: string | null;
  superseded_by?: string | null;
  /** @default [] */
  sources?: SourceRecord[];
  /** @default [] */
  revisions?: RevisionRecord[];
}

/** The daemon's version, its protocol version and what it supports. */
export interface Initialized {
  protocol: number;
  version: string;
  /** `methods` and `limits`. */
  capabilities: Record<string, unknown>;
}

/** A message to import, with the keys that place it in its conversation. */
export interface KeyedMessage {
  role: "system" | "developer" | "user" | "assistant" | "tool";
  content?: string | Record<string, unknown>[] | null;
  name?: string | null;
  tool_calls?: ChatToolCall[] | null;
  tool_call_id?: string | null;
  /** @default false */
  is_error?: boolean;
  created_at?: string | null;
  /** A name of your choice, by which a repeated message is known. */
  key: string;
  /** The `key` of the message before it. */
  parent?: string | null;
  reasoning?: string | null;
}

/** Where the daemon takes HTTP requests. */
export interface Listening {
  /** With no path. OpenAI's API is under `/v1`. */
  http_url: string;
}

/** A thread's turn lock: who holds it, and how many wait for it. */
export interface LockInfo {
  thread_id: string;
  title: string | null;
  /** A turn's id, or the name of an operation. Null until the holder's first write. */
  holder: string | null;
  /** When the turn that holds it was asked for. */
  since: string | null;
  pending_tools: string[];
  /** The turns and operations in line behind the holder. */
  waiting: number;
}

/** A configured MCP server, with its state and the names of its tools. */
export interface McpServer {
  name: string;
  /** `stopped`, `starting`, `running` or `failed`. */
  state: string;
  tools: string[];
  error: string | null;
}

/** The configured MCP servers. */
export interface McpServers {
  servers: McpServer[];
}

/** A page of memories. */
export interface Memories {
  /** Pass it as `cursor` for the next page. Null at the end. */
  next_cursor: string | null;
  memories: MemoryInfo[];
}

/** The id of the memory that now holds the text. */
export interface MemoryAdded {
  memory_id: string;
}

/** Sent to an identity's subscribers when one of its memories is added, changed or forgotten. */
export interface MemoryChanged {
  type: "memory.changed";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  identity: string;
  memory_id: string;
  /** That of its last revision, such as `added`, `edited`, `pinned`, `superseded` or `forgotten`. */
  action: string;
  /** Null once it is forgotten. */
  memory: MemoryInfo | null;
}

/** A memory, with its sources and its revisions. */
export interface MemoryInfo {
  memory_id: string;
  identity: string;
  /** `belief` or `learning`. */
  kind: string;
  text: string;
  /** `active`, `pending`, `superseded` or `forgotten`. */
  status: string;
  /** `human`, `extractor` or `agent`. */
  author: string;
  confidence: number;
  tags: string[];
  pinned: boolean;
  scope: string | null;
  created_at: string;
  /** When it was last said or corrected. */
  said_at: string;
  /** The local date on which it was first said. */
  noted_on: string;
  supersedes: string | null;
  superseded_by: string | null;
  sources: MemorySource[];
  revisions: MemoryRevision[];
}

/** A memory, with the messages that it came from. */
export interface MemoryOrigin {
  memory: MemoryInfo;
  /** Its sources, less those that were deleted. */
  messages: Message[];
}

/** The line of an export that holds one memory. */
export interface MemoryRecord {
  /** @default "memory" */
  type?: "memory";
  memory: Record<string, unknown>;
}

/** What a memory said after one change to it. */
export interface MemoryRevision {
  at: string;
  action: string;
  author: string;
  text: string;
  confidence: number;
}

/** The [memory] table: the memory block, per-turn recall and extraction. */
export interface MemorySettings {
  block_max_tokens?: number;
  block_deadline_ms?: number;
  recall_each_turn_ms?: number;
  recall_max_tokens?: number;
  recall_note?: "replay" | "ephemeral";
  extract?: boolean;
  extract_after_s?: number | null;
  consolidate?: boolean;
  review?: boolean;
  filter?: string;
  embedder?: string | null;
}

/** A message that a memory was learned from. */
export interface MemorySource {
  message_id: string;
  thread_id: string;
}

/** A message in a thread's transcript. */
export interface Message {
  id: string;
  /** `system`, `user`, `assistant` or `tool`. */
  role: string;
  /** `human`, `model`, `tool` or `daemon`. */
  author: string;
  text: string;
  created_at: string;
  tokens: number;
  parent_id: string | null;
  /** The messages with its parent, itself included, the oldest first. An event or a sealed generation lacks those that came after it. */
  sibling_ids: string[];
  turn_id: string | null;
  name: string | null;
  /** The model that wrote it, if sessiond called one. Schema 0001 did not record it. */
  model: string | null;
  /** Its OpenAI content parts, if it has more than text. By reference, each attachment's part is only `{"type": "attachment", "attachment_id"}`. */
  content: Record<string, unknown>[] | null;
  /** The images and files in `content`, in order. A link to an image is not one. */
  attachments: AttachmentInfo[];
  /** The sources that a reply cites. */
  annotations: Annotation[];
  context: string | null;
  tool_calls: ToolCall[];
  /** On a tool's result, the call that it answers. */
  call_id: string | null;
  is_error: boolean;
  /** The reply broke off, and this is what was kept. */
  interrupted: boolean;
  /** `allowed`, `denied` or `expired`, if its call needed one. */
  approval: string | null;
  reasoning: string | null;
  verdicts: Verdict[];
  /** The guard keeps it from the model. */
  withheld: boolean;
  /** Only when reading a generation: it has stubs in place of its bulky parts, as it was sent. */
  cleared: boolean;
}

/** A message joined the transcript. Its text stands in place of any deltas. */
export interface MessageAdded {
  type: "message.added";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  message: Message;
}

/** The line of an export that holds one message. */
export interface MessageRecord {
  /** @default "message" */
  type?: "message";
  thread_id: string;
  /** The generation that it was written in. */
  number: number;
  message: Record<string, unknown>;
  retracted?: Retracted | null;
}

/** A page of a thread's messages. */
export interface Messages {
  /** Pass it as `cursor` for the next page. Null at the end. */
  next_cursor: string | null;
  messages: Message[];
  /** Subscribe `after` this to hear of all that follows. */
  seq: number;
}

/** One call to a model, with its purpose, tokens and cost. */
export interface ModelCall {
  input_tokens: number | null;
  cached_tokens: number | null;
  output_tokens: number | null;
  /** In US dollars. */
  cost: number | null;
  cache_write_tokens: number | null;
  finished_at: string;
  /** `turn`, `subagent`, `summary`, `extraction`, `embedding`, `decision`, `repair`, or `completion` for `model/complete` and the browser agent's writer. */
  purpose: string;
  model: string;
  thread_id: string | null;
  turn_id: string | null;
  generation: number | null;
  miss: string | null;
  /** The time since the thread's call before it. */
  idle_ms: number | null;
}

/** A page of model calls, the newest first. */
export interface ModelCalls {
  /** Pass it as `cursor` for the next page. Null at the end. */
  next_cursor: string | null;
  calls: ModelCall[];
}

/** What is known of a model, and from where. */
export interface ModelInfo {
  input_price: number | null;
  cached_price: number | null;
  cache_write_price: number | null;
  output_price: number | null;
  /** As `provider/id`. */
  model: string;
  /** A guess, if its source is `default`. */
  context_window: number;
  output_limit: number | null;
  price_tiers: PriceTier[];
  cache_ttl_s: number;
  tools: boolean;
  images: boolean;
  pdfs: boolean;
  /** Whether it is known to reason unasked. */
  thinks: boolean;
  /** Whether the config file's agents call it. */
  in_use: boolean;
  /** For each field, and for `prices`: `config`, `server`, `package` or `default`. */
  sources: Record<string, string>;
}

/** The embedded model is being fetched or started. */
export interface ModelLoading {
  type: "model.loading";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  model: string;
  stage: string;
  done: number;
  total: number;
}

/** The models that are on offer. A provider with a problem shows what was known before. */
export interface Models {
  models: ModelInfo[];
  problems: ProviderProblem[];
}

/** A token that was just made. */
export interface NewToken {
  token_id: string;
  app: string;
  identity: string;
  admin: boolean;
  created_at: string;
  /** The secret. It is never shown again. */
  token: string;
}

/** An estimate, of the input alone. */
export interface NextCall {
  input_tokens: number;
  cached_tokens: number;
  cost: number | null;
  /** Why the provider's cache is expected to miss, if it is. */
  miss: string | null;
}

/** The generation that a thread is in after a change to it. */
export interface Opened {
  /** The number of the head. */
  generation: number;
}

/** How a model is to answer. The nearest of a turn's, its thread's and its agent's wins, key by key, and null undoes a farther one. One that the model refuses is left out, with a warning. */
export interface Options {
  temperature?: number | null;
  top_p?: number | null;
  /** For each model call. Reasoning counts towards it. */
  max_output_tokens?: number | null;
  /** Text at which the reply ends. */
  stop?: string | string[] | null;
  seed?: number | null;
  reasoning_effort?: "none" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max" | null;
  /** `auto`, `none`, `required`, or a tool: its name, or OpenAI's object for it. The last two bind only a turn's first model call. */
  tool_choice?: string | Record<string, unknown> | null;
  parallel_tool_calls?: boolean | null;
  /** A JSON Schema that the answer must fit. The result then has it parsed, as `output`. */
  output_schema?: Record<string, unknown> | null;
}

/** What became of one conversation's share of a request. */
export interface Outcome {
  source_id: string;
  thread_id: string | null;
  created: boolean;
  added: number;
  known: number;
  error: string | null;
}

/** A tool call, or its result, that waits to be allowed or denied. */
export interface PendingApproval {
  approval_id: string;
  thread_id: string;
  turn_id: string;
  call_id: string;
  name: string;
  arguments: Record<string, unknown>;
  expires_at: string;
  verdict: Verdict | null;
  /** Whether `always` would cover the tool's later calls. Not so for a rail's, or a plan's. */
  can_always: boolean;
  /** Set when it is the call's result that is in question. */
  output: string | null;
  /** The sub-agent's thread, if it comes from one. */
  subagent_id: string | null;
}

/** A tool call that waits for the app to give its result. */
export interface PendingCall {
  call_id: string;
  turn_id: string;
  name: string;
  arguments: Record<string, unknown>;
  claimed: boolean;
  /** The sub-agent's thread, if it comes from one. */
  subagent_id: string | null;
}

/** Part of the JSON text of one record that is too large for a request. */
export interface Piece {
  /** A new name of your choice, the same for all pieces of the record. */
  id: string;
  /** Counts from 0. */
  index: number;
  text: string;
  /** @default false */
  is_last?: boolean;
}

/** The prices of a whole request, once its input is longer than `above_tokens`. */
export interface PriceTier {
  input_price: number | null;
  cached_price: number | null;
  cache_write_price: number | null;
  output_price: number | null;
  above_tokens: number;
}

/** Something that keeps the daemon from storing writes. */
export interface Problem {
  message: string;
  hint: string;
}

/** The prefix that a new thread would get, part by part. */
export interface Prompt {
  model: string;
  tool_dialect: string;
  segments: PromptSegment[];
  warnings: string[];
}

/** One part of a prompt's prefix, with its text and size. */
export interface PromptSegment {
  name: string;
  tokens: number;
  bytes: number;
  text: string;
}

/** A provider, and the state of its key. The key itself is never sent. */
export interface ProviderInfo {
  provider: string;
  /** Whether the config file has a table for it, or names one of its models. */
  in_use: boolean;
  needs_key: boolean;
  /** Whether a key is set and well formed. The provider is not asked whether it is valid. */
  has_key: boolean;
  /** Its `api_key_env`. */
  key_variable: string | null;
  /** `file` or `environment`. The file wins. */
  key_source: string | null;
  /** Why a key that is set cannot be used. */
  problem: string | null;
}

/** Why a provider's server gave no list of models. */
export interface ProviderProblem {
  provider: string;
  kind: string;
  message: string;
  hint: string;
}

/** The presets and the config file's providers, by name. */
export interface Providers {
  providers: ProviderInfo[];
  /** The path of the `env` file. */
  key_file: string;
  /** What cannot be read in that file. */
  warnings: string[];
}

/** What a purge changed or, in a dry run, would change. */
export interface Purged {
  identity: string;
  thread_ids: string[];
  /** By kind, such as "messages". A kind with none is left out. */
  counts: Record<string, number>;
  cancelled_turns: number;
  /** The places in the database that it does not reach, and that hold the text, in words. */
  remaining: string[];
  /** The files that hold the text and cannot be masked, each with its message's id. */
  removed_attachments: string[];
  /** The identity's other files that are not text, such as images. They may show it. */
  unchecked_attachments: string[];
  /** Those that still hold it. */
  backups: string[];
  unchecked_backups: string[];
}

/** A turn that waits to start, with its message. */
export interface QueuedTurn {
  turn_id: string;
  message_id: string;
  text: string;
}

/** More of a reply's reasoning. */
export interface ReasoningDelta {
  type: "reasoning.delta";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  message_id: string;
  text: string;
}

/** A memory or a message that recall found, with its score. */
export interface RecallHit {
  /** A memory's or a message's. */
  id: string;
  /** `memory` or `message`. */
  source: string;
  text: string;
  score: number;
  /** Whether it would pass into a recall note. */
  relevant: boolean;
  date: string;
  speaker: string | null;
  thread_id: string | null;
}

/** How recall went for a turn, and what it gave the model. */
export interface RecallRecord {
  /** `done`, `late`, `failed`, `resting` or `off`. */
  outcome: string;
  ms: number;
  /** The memories and messages that the note held. */
  ids: string[];
}

/** The memories and messages that recall found for a query. */
export interface Recalled {
  hits: RecallHit[];
}

/** What a compaction did. */
export interface Receipt {
  /** `request`, `idle`, `cold_cache`, `economy`, `backlog`, `window`, `size` or `overflow`. */
  trigger: string;
  /** `summary`, `trim` or `clear`. */
  method: string;
  model: string | null;
  fallback_reason: string | null;
  tokens_before: number;
  tokens_after: number;
  folded: FoldedRange;
  usage: Usage;
  duration_ms: number;
  /** The ids of the messages that the summarizer declined. The summary covers the rest. */
  left_out: string[];
}

/** The outcome of reading the config file again. */
export interface Reloaded {
  /** The changed settings that wait for a restart. */
  needs_restart: string[];
}

/** The outcome of a repair: the messages set aside, and the thread's generation. */
export interface Repaired {
  /** The number of the head. */
  generation: number;
  /** Those that are no longer sent. */
  message_ids: string[];
}

/** Where a request first differs from the one before, in the order that providers cache it. */
export interface RequestDifference {
  /** Such as `tools[2].function.description` or `messages[14]`. */
  path: string;
  /** The text around that place. Null if there was nothing there. */
  before: string | null;
  after: string | null;
  /** The request is the one before with more messages, so a cache can serve all of that. */
  only_adds: boolean;
}

/** What holds in place of something that was corrected. All empty: it was forgotten. */
export interface Retracted {
  current_id?: string | null;
  /** @default "" */
  text?: string;
  /** @default [] */
  former_texts?: string[];
}

/** What an imported memory said after one change to it. */
export interface RevisionRecord {
  at: string;
  action: string;
  author: "human" | "extractor" | "agent";
  text: string;
  confidence: number;
}

/** The turn that is running, with its reply so far. */
export interface RunningTurn {
  turn_id: string;
  /** The reply that is streaming, if one is. */
  message_id: string | null;
  /** That reply's text so far. */
  text: string;
}

/** One part of a request to the model, with its size in tokens. */
export interface Segment {
  name: string;
  tokens: number;
}

/** A message that an imported memory was learned from. */
export interface SourceRecord {
  message_id: string;
  thread_id: string;
}

/** What the daemon holds, and what it is doing now. */
export interface Status {
  pid: number;
  version: string;
  started_at: string;
  database: string;
  /** How many share the database. Turns, locks, connections and jobs are counted for this one. */
  daemons: number;
  default_model: string;
  tokenizer: string;
  threads: number;
  memories: number;
  running_turns: number;
  queued_turns: number;
  connections: number;
  tasks: number;
  idle_jobs_waiting: number;
  idle_jobs_running: number;
  open_breakers: string[];
  /** Messages that the word index has yet to take in. */
  pending_index: number;
  pending_embeddings: number;
  locks: LockInfo[];
  pending_approvals: PendingApproval[];
  breakers: BreakerInfo[];
  idle_jobs: IdleJob[];
  /** Set if the database's files have gone, or if the disk refused the last write. */
  problem: Problem | null;
  /** Where it takes HTTP requests, with no path. Null if it listens on no port. */
  http_url: string | null;
}

/** The turn delegated a task. */
export interface SubagentStarted {
  type: "subagent.started";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  /** The sub-agent's thread. */
  subagent_id: string;
  title: string;
}

/** Where a thread stood when the subscription began. */
export interface Subscribed {
  /** That of the thread's last event. `running_turn` is as of then. */
  seq: number;
  running_turn: RunningTurn | null;
}

/** The client fell too far behind, and its subscription has ended. */
export interface SubscriptionLagged {
  type: "subscription.lagged";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  /** The last `seq` that was sent: subscribe again from it. */
  after: number | null;
  /** Set, with no `thread_id`, when it is an identity's subscription that ended. */
  identity: string | null;
}

/** More of a reply's text. */
export interface TextDelta {
  type: "text.delta";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  message_id: string;
  text: string;
  /** The UTF-8 bytes of the message that came before. */
  offset: number;
}

/** Discard all that has streamed of this message: the call is being retried. */
export interface TextReset {
  type: "text.reset";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  message_id: string;
}

/** Sent to an identity's subscribers. */
export interface ThreadCreated {
  type: "thread.created";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  identity: string;
  thread: ThreadInfo;
}

/** Sent to an identity's subscribers, and to the thread's own. */
export interface ThreadDeleted {
  type: "thread.deleted";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  identity: string;
}

/** A thread, with its tools, pins, unfinished turns and all that waits for an answer. */
export interface ThreadDetail {
  thread_id: string;
  identity: string;
  agent: string;
  app: string | null;
  external_id: string | null;
  title: string | null;
  metadata: Record<string, unknown>;
  /** Null: the agent's. */
  model: string | null;
  /** Those that override the agent's. */
  options: Record<string, unknown>;
  instructions: string | null;
  /** The tools that were approved with `always`. */
  allowed_tools: string[];
  memory: boolean;
  scope: string | null;
  isolated: boolean;
  learn: boolean;
  auto_title: boolean;
  capture: boolean;
  ephemeral: boolean;
  /** `running`, `needs_approval`, `failed` if its last turn failed or broke off, or `idle`. */
  status: string;
  archived: boolean;
  forked_from: string | null;
  /** For a sub-agent, the thread that delegated to it. */
  parent_id: string | null;
  created_at: string;
  updated_at: string;
  /** The number of the head. */
  generation: number;
  message_count: number;
  tokens: number;
  /** That of its last durable event. */
  seq: number;
  tools: Record<string, unknown>[];
  /** The ids of pinned messages. */
  pinned: string[];
  running_turn: RunningTurn | null;
  queue: QueuedTurn[];
  pending_calls: PendingCall[];
  pending_approvals: PendingApproval[];
}

/** A thread's settings and size, without its messages. */
export interface ThreadInfo {
  thread_id: string;
  identity: string;
  agent: string;
  app: string | null;
  external_id: string | null;
  title: string | null;
  metadata: Record<string, unknown>;
  /** Null: the agent's. */
  model: string | null;
  /** Those that override the agent's. */
  options: Record<string, unknown>;
  instructions: string | null;
  /** The tools that were approved with `always`. */
  allowed_tools: string[];
  memory: boolean;
  scope: string | null;
  isolated: boolean;
  learn: boolean;
  auto_title: boolean;
  capture: boolean;
  ephemeral: boolean;
  /** `running`, `needs_approval`, `failed` if its last turn failed or broke off, or `idle`. */
  status: string;
  archived: boolean;
  forked_from: string | null;
  /** For a sub-agent, the thread that delegated to it. */
  parent_id: string | null;
  created_at: string;
  updated_at: string;
  /** The number of the head. */
  generation: number;
  message_count: number;
  tokens: number;
  /** That of its last durable event. */
  seq: number;
}

/** The line of an export that begins a thread, with its settings and tools. */
export interface ThreadRecord {
  /** @default "thread" */
  type?: "thread";
  thread_id: string;
  /** The last message that it has in common with an earlier thread of the export. */
  shares?: string | null;
  thread: Record<string, unknown>;
  /** @default [] */
  tools?: Record<string, unknown>[];
}

/** Sent to an identity's subscribers when something that a list shows has changed. */
export interface ThreadUpdated {
  type: "thread.updated";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  identity: string;
  thread: ThreadInfo;
}

/** A page of threads. */
export interface Threads {
  /** Pass it as `cursor` for the next page. Null at the end. */
  next_cursor: string | null;
  threads: ThreadInfo[];
}

/** An agent's instructions, split by how often they change so that more stays cached. */
export interface Tiers {
  stable?: string;
  context?: string;
  volatile?: string;
}

/** Counted from when the turn was accepted. */
export interface Timing {
  first_text_ms: number | null;
  first_tool_call_ms: number | null;
  total_ms: number | null;
}

/** A token, without its secret. */
export interface TokenInfo {
  token_id: string;
  app: string;
  identity: string;
  admin: boolean;
  created_at: string;
}

/** Every token, the oldest first. */
export interface Tokens {
  tokens: TokenInfo[];
}

/** A model's request to run a tool. */
export interface ToolCall {
  call_id: string;
  name: string;
  /** As the model wrote them, which may not be valid JSON. */
  arguments: string;
}

/** More of the arguments of a call that the model is writing. Only show them: do not run it. */
export interface ToolDelta {
  type: "tool.delta";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  message_id: string;
  call_id: string;
  name: string;
  /** JSON, or in a text dialect what follows the name. The first may be empty. */
  text: string;
}

/** A call has its result, or has been given up. */
export interface ToolFinished {
  type: "tool.finished";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  call_id: string;
  name: string;
  is_error: boolean;
  /** The sub-agent's thread, if it comes from one. */
  subagent_id: string | null;
}

/** A tool that is running says that it is still at work. */
export interface ToolProgress {
  type: "tool.progress";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  call_id: string;
  name: string;
  text: string | null;
  /** How much is done, in units of the tool's choice. */
  progress: number | null;
  total: number | null;
  /** The sub-agent's thread, if it comes from one. */
  subagent_id: string | null;
}

/** The model called one of the app's tools. Claim the call, run it, and respond. */
export interface ToolRequested {
  type: "tool.requested";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  call_id: string;
  name: string;
  arguments: Record<string, unknown>;
  /** The sub-agent's thread, if it comes from one. */
  subagent_id: string | null;
}

/** The [tools] table: permissions, caps on results and repeats, and deferred tools. Its own tables are keyed by a tool's name, or by a pattern with `*`. */
export interface ToolSettings {
  permissions?: Record<string, "allow" | "ask" | "deny">;
  approval_timeout_s?: number;
  max_result_bytes?: number;
  result_caps?: Record<string, number>;
  max_identical_failures?: number;
  max_identical_results?: number;
  defer_above_tokens?: number;
  never_defer?: string[];
  never_clear?: string[];
  reranker?: string | null;
}

/** What an import or a restore did with each thread, and its counts of memories. */
export interface Transferred {
  threads: Outcome[];
  memories_added: number;
  memories_known: number;
}

/** The ids of an accepted turn and of its request. The turn may not have started yet. */
export interface TurnAccepted {
  turn_id: string;
  message_id: string;
}

/** Why a turn failed. It may hold more, such as the `message_id` that a provider refused. */
export interface TurnError {
  kind: string;
  message: string;
  hint: string;
  retryable: boolean;
  [more: string]: unknown;
}

/** A turn's last event. It holds what `turn/wait` answers. */
export interface TurnFinished {
  type: "turn.finished";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  /** `completed`, `failed`, `cancelled`, `interrupted` or `blocked`. */
  status: string;
  text: string;
  error: TurnError | null;
  usage: TurnUsage;
  timing: Timing;
  recall: RecallRecord | null;
  warnings: string[];
  /** Whether it completed with an answer that ends at the model's limit on output. */
  cut_off: boolean;
  /** The model that wrote the answer or, failing one, that was asked last. */
  model: string | null;
  /** With an `output_schema`, the parsed answer of a turn that completed. */
  output: unknown;
}

/** A turn must wait for those before it. */
export interface TurnQueued {
  type: "turn.queued";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  message_id: string;
}

/** A turn's outcome, with its answer, usage and timing. */
export interface TurnResult {
  /** `completed`, `failed`, `cancelled`, `interrupted` or `blocked`. `thread/turns` also lists those that are `queued` or `running`. */
  status: string;
  turn_id: string;
  text: string;
  error: TurnError | null;
  usage: TurnUsage;
  timing: Timing;
  recall: RecallRecord | null;
  warnings: string[];
  /** Whether it completed with an answer that ends at the model's limit on output. */
  cut_off: boolean;
  /** The model that wrote the answer or, failing one, that was asked last. */
  model: string | null;
  /** With an `output_schema`, the parsed answer of a turn that completed. */
  output: unknown;
}

/** A model call or a write failed, and will be tried again. */
export interface TurnRetrying {
  type: "turn.retrying";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  attempt: number;
  wait_s: number;
  /** The `kind` of the error. */
  reason: string;
  /** Set when the turn goes on with this fallback model. */
  model: string | null;
}

/** A turn has the thread's lock, and its message joins the transcript. */
export interface TurnStarted {
  type: "turn.started";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  message_id: string;
}

/** How a turn ended, or where it stands if it has not. */
export interface TurnStatus {
  /** `completed`, `failed`, `cancelled`, `interrupted` or `blocked`. `thread/turns` also lists those that are `queued` or `running`. */
  status: string;
}

/** A message will join the running turn at its next step. */
export interface TurnSteered {
  type: "turn.steered";
  /** Empty for `memory.changed`, and when an identity's subscription has lagged. */
  thread_id: string;
  /** On durable events. It counts from 1 in each thread, without gaps. */
  seq?: number;
  turn_id?: string;
  message_id: string;
}

/** A turn's own calls, without its sub-agents'. Null means unknown, never zero. */
export interface TurnUsage {
  input_tokens: number | null;
  cached_tokens: number | null;
  output_tokens: number | null;
  /** In US dollars. */
  cost: number | null;
  cache_write_tokens: number | null;
  /** The share of the cost that the resent prefix took. */
  prompt_cost_ratio: number | null;
}

/** A page of a thread's turns, the oldest first. */
export interface Turns {
  /** Pass it as `cursor` for the next page. Null at the end. */
  next_cursor: string | null;
  turns: TurnResult[];
}

/** Null means unknown, never zero. */
export interface Usage {
  input_tokens: number | null;
  cached_tokens: number | null;
  output_tokens: number | null;
  /** In US dollars. */
  cost: number | null;
  cache_write_tokens: number | null;
}

/** The tokens and cost of one group of model calls, such as those of a day. */
export interface UsageTotal {
  input_tokens: number | null;
  cached_tokens: number | null;
  output_tokens: number | null;
  /** In US dollars. */
  cost: number | null;
  cache_write_tokens: number | null;
  key: string | null;
  title: string | null;
  calls: number;
  unpriced_calls: number;
  cache_rate: number | null;
  misses: Record<string, number>;
  /** An estimate in US dollars: what the calls would have cost had no thread been compacted, less what they did cost, less summaries and extraction. Null if nothing priced was compacted. */
  saved: number | null;
  /** The same in input tokens, cached or not. */
  saved_tokens: number | null;
}

/** The totals of model calls, one for each group. */
export interface UsageTotals {
  totals: UsageTotal[];
}

/** What a rail made of a tool call, or of its result. */
export interface Verdict {
  /** `gate` or `guard`. */
  rail: string;
  /** `allow`, `ask` or `deny`. */
  action: string;
  model: string;
  probability: number | null;
  /** The `kind` of error that kept the model from answering. */
  outage: string | null;
}

export interface InitializeParams {
  /** Who is calling. */
  client?: string | Record<string, unknown> | null;
}

export type DaemonStatusParams = Record<string, never>;

export type DaemonListenParams = Record<string, never>;

export type DaemonStopParams = Record<string, never>;

export type DaemonReloadParams = Record<string, never>;

export interface ThreadCreateParams {
  /** @default "default" */
  identity?: string;
  /** @default "default" */
  agent?: string;
  title?: string | null;
  /** OpenAI function schemas, of the tools that the app runs. Names that a provider refuses, such as those with dots, are mapped for it and mapped back. */
  tools?: Record<string, unknown>[] | null;
  /** As `provider/id`, in place of the agent's. */
  model?: string | null;
  options?: Options | null;
  /** The app that it belongs to, whose own agents it can use. */
  app?: string | null;
  /** The app's own data. No model sees it. */
  metadata?: Record<string, unknown> | null;
  /** Repeating it for one app and identity returns the same thread, unchanged. */
  external_id?: string | null;
  /** False: no block, recall, extraction or memory tool, and it is never recalled elsewhere. `history/search` still finds it. @default true */
  memory?: boolean;
  /** False: no memory is extracted from it, unless `memory/extract` asks. It is still recalled. @default true */
  learn?: boolean;
  /** Sent after the agent's. */
  instructions?: string | null;
  /** A project's name. The thread sees the memories and threads of that scope and those that have none, and what is said or learned in it appears in no other. */
  scope?: string | null;
  /** It sees only its scope. @default false */
  isolated?: boolean;
  /** While it has no title, have the summarizer's model write one after a turn. @default false */
  auto_title?: boolean;
  /** Keep its last few requests and raw replies, for `thread/captures`. @default false */
  capture?: boolean;
  /** It is never listed, searched, recalled, learned from or exported. Its bytes are wiped when it is deleted, or `daemon.ephemeral_ttl_s` after its last message. @default false */
  ephemeral?: boolean;
}

export interface ThreadListParams {
  /** At most this many. Past `limits.max_page_size` it is lowered. @default 500 */
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string | null;
  /** @default "default" */
  identity?: string;
  /** Every identity's, whatever `identity` says. @default false */
  all_identities?: boolean;
  app?: string | null;
  /** Unset: both kinds. */
  archived?: boolean | null;
  id_prefix?: string | null;
  /** Only this thread's sub-agents. */
  parent_id?: string | null;
  /** False leaves sub-agents' threads out. @default true */
  subagents?: boolean;
  agent?: string | null;
  forked_from?: string | null;
  title_contains?: string | null;
  /** Only this scope's. Unset or null: every scope's, and the unscoped. */
  scope?: string | null;
  /** False leaves only those that have no scope, and true only those that have one. */
  scoped?: boolean | null;
  /** Only those whose metadata has all of these keys, with these values. */
  metadata?: Record<string, string | boolean | number | null> | null;
  /** Only those updated since then. */
  since?: string | null;
  /** @default "updated" */
  sort?: "updated" | "created" | "tokens" | "messages";
}

export interface ThreadGetParams {
  thread_id: string;
}

export interface ThreadUpdateParams {
  thread_id: string;
  title?: string | null;
  metadata?: Record<string, unknown> | null;
  archived?: boolean | null;
  /** OpenAI function schemas, of the tools that the app runs. */
  tools?: Record<string, unknown>[] | null;
  /** As `provider/id`, in place of the agent's. */
  model?: string | null;
  /** They take the place of all of the thread's earlier ones. */
  options?: Options | null;
  /** Sent after the agent's. */
  instructions?: string | null;
  agent?: string | null;
  /** While it is off, no other thread recalls this one. What is said meanwhile is never recalled or learned, even once it is on again. */
  memory?: boolean | null;
  /** Once it is on, what was said before is learned from too. */
  learn?: boolean | null;
  /** Its messages move with it. Memories that were learned from them stay where they are. */
  scope?: string | null;
  /** A thread that leaves its scope for none is no longer isolated. */
  isolated?: boolean | null;
  auto_title?: boolean | null;
  /** Turning it off drops what was captured. */
  capture?: boolean | null;
}

export interface ThreadDeleteParams {
  thread_id: string;
}

export interface ThreadAppendParams {
  thread_id: string;
  messages: ChatMessage[];
  /** Resending it returns the first result. It is per thread; other content is a `conflict`. */
  idempotency_key?: string | null;
}

export interface ThreadReadParams {
  thread_id: string;
  /** By reference, a message has each one's id, and `attachment/read` gives its data. @default "inline" */
  attachments?: "inline" | "reference";
  /** At most this many. Past `limits.max_page_size` it is lowered. @default 500 */
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string | null;
  /** What the model saw in this generation, the summary first. */
  generation?: number | null;
  /** @default "oldest" */
  order?: "oldest" | "newest";
}

export interface MessageGetParams {
  message_id: string;
  /** By reference, a message has each one's id, and `attachment/read` gives its data. @default "inline" */
  attachments?: "inline" | "reference";
  /** The thread whose siblings to list. Unset: the one that it was written in. */
  thread_id?: string | null;
}

export interface ThreadGenerationsParams {
  thread_id: string;
  /** At most this many. Past `limits.max_page_size` it is lowered. @default 500 */
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string | null;
}

export interface ThreadTurnsParams {
  thread_id: string;
  /** At most this many. Past `limits.max_page_size` it is lowered. @default 500 */
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string | null;
}

export interface ThreadContextParams {
  thread_id: string;
}

export interface ThreadCapturesParams {
  thread_id: string;
}

export interface ThreadSubscribeParams {
  thread_id: string;
  /** By reference, a message has each one's id, and `attachment/read` gives its data. @default "inline" */
  attachments?: "inline" | "reference";
  /** Replay the durable events that follow this `seq`: 0 gives all, and unset gives none. */
  after?: number | null;
}

export interface ThreadUnsubscribeParams {
  thread_id: string;
}

export interface IdentitySubscribeParams {
  /** @default "default" */
  identity?: string;
}

export interface IdentityUnsubscribeParams {
  /** @default "default" */
  identity?: string;
}

export interface ThreadCompactParams {
  thread_id: string;
  /** Skip a thread that is smaller. @default 0 */
  min_tokens?: number;
  /** How much of the end stays verbatim. Unset: the setting. */
  keep_recent_tokens?: number | null;
  /** What the summary should take care to keep. */
  instructions?: string | null;
  /** Only report what would happen. @default false */
  dry_run?: boolean;
}

export interface ThreadUncompactParams {
  thread_id: string;
}

export interface ThreadRewindParams {
  thread_id: string;
  /** The message that becomes the newest. Null: go back to before the first. */
  message_id: string | null;
}

export interface ThreadSwitchParams {
  thread_id: string;
  message_id: string;
}

export interface ThreadRepairParams {
  thread_id: string;
  /** The message to set aside. Unset: ask the provider which ones it refuses. */
  message_id?: string | null;
}

export interface ThreadReleaseParams {
  thread_id: string;
  message_id: string;
}

export interface ThreadForkParams {
  thread_id: string;
  /** The last message to share. Unset: the newest. */
  message_id?: string | null;
  title?: string | null;
}

export interface ThreadPinParams {
  thread_id: string;
  message_id: string;
  /** @default true */
  pinned?: boolean;
}

export interface HistorySearchParams {
  query: string;
  /** @default "default" */
  identity?: string;
  /** This scope's, and what is unscoped. Unset: only what is unscoped. */
  scope?: string | null;
  /** Leave out what is unscoped. @default false */
  isolated?: boolean;
  /** Every scope's, whatever `scope` says. @default false */
  all_scopes?: boolean;
  /** Only this thread's current branch, whatever its scope. */
  thread_id?: string | null;
  /** @default 10 */
  limit?: number;
  cursor?: string | null;
}

export interface AttachmentReadParams {
  attachment_id: string;
  /** If given, an attachment of any other identity is not found. */
  identity?: string | null;
  /** @default 0 */
  offset?: number;
  /** At most this many bytes. Past what fits in `limits.max_page_bytes` it is lowered. */
  length?: number | null;
}

export interface TurnStartParams {
  thread_id: string;
  options?: Options | null;
  /** As `provider/id`, in place of the thread's. */
  model?: string | null;
  /** The app runs an agent loop of its own. A tool call that it leaves unanswered then cancels the turn, and a forced `tool_choice` binds every model call. @default false */
  app_driven?: boolean;
  text?: string | null;
  /** OpenAI content parts: text, images and files. A part may also be `{"type": "attachment", "attachment_id"}`, for one that this identity has already. */
  content?: string | Record<string, unknown>[] | null;
  /** Such as the open file. It is sent fenced behind the message, and is no part of the message's `text`, of search or of summaries. */
  context?: string | Record<string, unknown> | unknown[] | null;
  /** Resending it returns the first result. It is per thread; other content is a `conflict`. */
  idempotency_key?: string | null;
  /** If a turn is running: wait behind it, join it at its next step, or fail with `busy`. A message with other `options` or another `model` than the running turn's waits. @default "queue" */
  on_busy?: "queue" | "steer" | "reject";
}

export interface TurnEditParams {
  thread_id: string;
  options?: Options | null;
  /** As `provider/id`, in place of the thread's. */
  model?: string | null;
  /** The app runs an agent loop of its own. A tool call that it leaves unanswered then cancels the turn, and a forced `tool_choice` binds every model call. @default false */
  app_driven?: boolean;
  text?: string | null;
  /** OpenAI content parts: text, images and files. A part may also be `{"type": "attachment", "attachment_id"}`, for one that this identity has already. */
  content?: string | Record<string, unknown>[] | null;
  /** Such as the open file. It is sent fenced behind the message, and is no part of the message's `text`, of search or of summaries. */
  context?: string | Record<string, unknown> | unknown[] | null;
  /** Resending it returns the first result. It is per thread; other content is a `conflict`. */
  idempotency_key?: string | null;
  /** If a turn is running: wait behind it, join it at its next step, or fail with `busy`. A message with other `options` or another `model` than the running turn's waits. @default "queue" */
  on_busy?: "queue" | "steer" | "reject";
  /** The user's message to replace, on any branch. Unset: the last one. */
  message_id?: string | null;
}

export interface TurnRegenerateParams {
  thread_id: string;
  options?: Options | null;
  /** As `provider/id`, in place of the thread's. */
  model?: string | null;
  /** The app runs an agent loop of its own. A tool call that it leaves unanswered then cancels the turn, and a forced `tool_choice` binds every model call. @default false */
  app_driven?: boolean;
  /** The request, or any message of its answer, on any branch. Unset: the last request. */
  message_id?: string | null;
  /** Resending it returns the first result. It is per thread; other content is a `conflict`. */
  idempotency_key?: string | null;
}

export interface TurnContinueParams {
  thread_id: string;
  options?: Options | null;
  /** As `provider/id`, in place of the thread's. */
  model?: string | null;
  /** The app runs an agent loop of its own. A tool call that it leaves unanswered then cancels the turn, and a forced `tool_choice` binds every model call. @default false */
  app_driven?: boolean;
  /** A tool's result or a request, on any branch. Unset: the thread's last message. */
  message_id?: string | null;
  /** Resending it returns the first result. It is per thread; other content is a `conflict`. */
  idempotency_key?: string | null;
}

export interface TurnWaitParams {
  turn_id: string;
}

export interface TurnCancelParams {
  turn_id: string;
}

export interface ToolClaimParams {
  call_id: string;
}

export interface ToolUnclaimParams {
  call_id: string;
}

export interface ToolRespondParams {
  call_id: string;
  /** Text, or any JSON value. */
  output?: unknown;
  /** OpenAI content parts, in place of `output`: text, images and files. */
  content?: Record<string, unknown>[] | null;
  /** @default false */
  is_error?: boolean;
  /** Complete the turn once its open calls have their results, without calling the model again. @default false */
  end_turn?: boolean;
}

export interface ToolProgressParams {
  call_id: string;
  /** For the user. The model is not told. */
  text?: string | null;
  /** How much is done, in units of the tool's choice. */
  progress?: number | null;
  total?: number | null;
}

export interface ToolSearchParams {
  thread_id: string;
  query: string;
  /** @default 5 */
  limit?: number;
}

export interface ApprovalRespondParams {
  approval_id: string;
  allow: boolean;
  /** Told to the model with a denial. */
  reason?: string | null;
  /** With `allow`, also allow this tool's other calls in the thread, if it `can_always`. @default false */
  always?: boolean;
}

export interface ApprovalRevokeParams {
  thread_id: string;
  /** Unset: all of them. */
  name?: string | null;
}

export interface ApprovalListParams {
  /** @default "default" */
  identity?: string;
  /** Every identity's, whatever `identity` says. @default false */
  all_identities?: boolean;
}

export interface McpListParams {
  /** Start each server, and ask it for its tools. @default false */
  start?: boolean;
}

export interface MemoryAddParams {
  text: string;
  /** @default "default" */
  identity?: string;
  /** @default "belief" */
  kind?: "belief" | "learning";
  /** @default 1.0 */
  confidence?: number;
  /** @default [] */
  tags?: string[];
  /** An agent could find it out for itself, so keep it out of the memory block. @default false */
  inferable?: boolean;
  /** @default false */
  pinned?: boolean;
  /** Only threads of this scope see it. */
  scope?: string | null;
}

export interface MemoryListParams {
  /** At most this many. Past `limits.max_page_size` it is lowered. @default 500 */
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string | null;
  /** @default "default" */
  identity?: string;
  /** This scope's, and what is unscoped. Unset: only what is unscoped. */
  scope?: string | null;
  /** Leave out what is unscoped. @default false */
  isolated?: boolean;
  /** Every scope's, whatever `scope` says. @default false */
  all_scopes?: boolean;
  /** @default "active" */
  status?: "active" | "pending" | "superseded";
}

export interface MemorySearchParams {
  query: string;
  /** @default "default" */
  identity?: string;
  /** This scope's, and what is unscoped. Unset: only what is unscoped. */
  scope?: string | null;
  /** Leave out what is unscoped. @default false */
  isolated?: boolean;
  /** Every scope's, whatever `scope` says. @default false */
  all_scopes?: boolean;
  /** @default "active" */
  status?: "active" | "pending" | "superseded";
  /** @default 20 */
  limit?: number;
}

export interface MemoryEditParams {
  memory_id: string;
  text?: string | null;
  kind?: "belief" | "learning" | null;
  confidence?: number | null;
  tags?: string[] | null;
  /** An agent could find it out for itself, so keep it out of the memory block. */
  inferable?: boolean | null;
}

export interface MemoryPinParams {
  memory_id: string;
  /** @default true */
  pinned?: boolean;
}

export interface MemorySupersedeParams {
  memory_id: string;
  text: string;
}

export interface MemoryReviewParams {
  memory_id: string;
  approve: boolean;
}

export interface MemoryForgetParams {
  memory_id: string;
}

export interface MemoryWhyParams {
  memory_id: string;
}

export interface MemoryExportParams {
  /** At most this many. Past `limits.max_page_size` it is lowered. @default 500 */
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string | null;
  /** @default "default" */
  identity?: string;
}

export interface MemoryImportParams {
  memories: ImportedMemory[];
  /** Whose they become. Unset: the identity that each names. */
  identity?: string | null;
}

export interface MemoryExtractParams {
  thread_id: string;
  /** Read the whole thread anew, as after a change to a better model. @default false */
  again?: boolean;
}

export interface MemoryRecallParams {
  query: string;
  /** @default "default" */
  identity?: string;
  /** This scope's, and what is unscoped. Unset: only what is unscoped. */
  scope?: string | null;
  /** Leave out what is unscoped. @default false */
  isolated?: boolean;
  /** Every scope's, whatever `scope` says. @default false */
  all_scopes?: boolean;
  /** Whose settings to rank by. @default "default" */
  agent?: string;
  app?: string | null;
  /** @default 10 */
  limit?: number;
  /** The time from which words such as "yesterday" count. */
  now?: string | null;
}

export interface AgentDefineParams {
  app: string;
  name: string;
  /** The keys of an `[agents.NAME]` table. */
  definition: AgentSettings;
}

export interface AgentDeleteParams {
  app: string;
  name: string;
}

export interface AgentListParams {
  app?: string | null;
}

export interface AgentPromptParams {
  /** @default "default" */
  identity?: string;
  app?: string | null;
  /** @default "default" */
  name?: string;
  /** As `provider/id`, in place of the agent's. */
  model?: string | null;
  /** OpenAI function schemas, of the tools that the app runs. */
  tools?: Record<string, unknown>[] | null;
}

export interface AgentLintParams {
  app?: string | null;
  /** @default "default" */
  name?: string;
}

export type ProviderListParams = Record<string, never>;

export interface ProviderSetKeyParams {
  provider: string;
  /** Spaces, quotes and invisible characters around it are dropped. */
  key: string;
}

export interface ProviderRemoveKeyParams {
  provider: string;
}

export interface TokenCreateParams {
  /** Its requests reach only the threads of this app and identity. */
  app: string;
  /** @default "default" */
  identity?: string;
  /** It also opens `/rpc`, where it can do all that the socket can, for any identity. @default false */
  admin?: boolean;
}

export type TokenListParams = Record<string, never>;

export interface TokenRevokeParams {
  token_id: string;
}

export interface ModelListParams {
  /** Unset: each provider that the config file or an agent names, or that has a stored key. */
  provider?: string | null;
  /** Ask each server now, even if its list is stored. @default false */
  refresh?: boolean;
}

export interface ModelCompleteParams {
  /** Any system messages first, and the user's last. */
  messages: ChatMessage[];
  /** @default "default" */
  identity?: string;
  /** As `provider/id`. Unset: the default agent's. */
  model?: string | null;
  options?: Options | null;
}

export interface DecideParams {
  /** What the question is about. */
  state: string | Record<string, unknown> | unknown[];
  /** With neither `options` nor `levels`, a statement that may hold. */
  question: string;
  /** @default "default" */
  identity?: string;
  /** For a choice: each key, with a description or null. */
  options?: Record<string, string | null> | null;
  /** For a score: a rubric, the lowest level first. */
  levels?: string[] | null;
  /** A decision model, such as `decision/rule`. Unset: the configured one. */
  model?: string | null;
}

export interface RailCheckParams {
  rail: "gate" | "guard";
  state: string | Record<string, unknown> | unknown[];
  /** @default "default" */
  identity?: string;
  /** A decision model, such as `decision/rule`. Unset: the configured one. */
  model?: string | null;
}

export interface UsageSummaryParams {
  /** @default "default" */
  identity?: string;
  /** Every identity's, whatever `identity` says. @default false */
  all_identities?: boolean;
  /** Only this thread and its sub-agents. */
  thread_id?: string | null;
  since?: string | null;
  until?: string | null;
  /** @default "day" */
  by?: "day" | "model" | "thread" | "purpose" | "total";
}

export interface UsageCallsParams {
  /** At most this many. Past `limits.max_page_size` it is lowered. @default 500 */
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string | null;
  /** @default "default" */
  identity?: string;
  /** Every identity's, whatever `identity` says. @default false */
  all_identities?: boolean;
  /** Only this thread and its sub-agents. */
  thread_id?: string | null;
  since?: string | null;
  until?: string | null;
}

export interface TransferImportParams {
  conversations: Conversation[];
  /** @default "default" */
  identity?: string;
  /** @default "default" */
  agent?: string;
}

export interface TransferExportParams {
  /** @default "default" */
  identity?: string;
  /** Only these threads. */
  thread_ids?: string[] | null;
  cursor?: string | null;
}

export interface TransferRestoreParams {
  header: Header;
  records: (MemoryRecord | ThreadRecord | GenerationRecord | MessageRecord | EndRecord)[];
  /** @default "default" */
  identity?: string;
  agent?: string | null;
  /** With its last piece, a record is restored, after any `records`. */
  piece?: Piece | null;
}

export interface ThreadRedactParams {
  thread_id: string;
  /** The exact text to remove. Give this or `message_id`. */
  secret?: string | null;
  message_id?: string | null;
  /** Only report what would happen. @default false */
  dry_run?: boolean;
}

export interface IdentityDeleteParams {
  identity: string;
  /** Only report what would happen. @default false */
  dry_run?: boolean;
}

export interface Methods {
  /** Say which protocol, methods and limits the daemon has. Calling it is optional. */
  "initialize": { params: InitializeParams; result: Initialized };
  /** Count what the daemon holds, and list what is under way. */
  "daemon/status": { params: DaemonStatusParams; result: Status };
  /** Take HTTP requests until the daemon stops, on a free loopback port if it has none yet. */
  "daemon/listen": { params: DaemonListenParams; result: Listening };
  /** Begin a graceful stop. */
  "daemon/stop": { params: DaemonStopParams; result: Record<string, unknown> };
  /** Read the config file again. A bad file changes nothing. */
  "daemon/reload": { params: DaemonReloadParams; result: Reloaded };
  /** Make a thread, or find the one that has this `external_id`. */
  "thread/create": { params: ThreadCreateParams; result: ThreadInfo };
  /** List threads, the newest or largest first. */
  "thread/list": { params: ThreadListParams; result: Threads };
  /** Describe a thread, with its running turn and all that waits for an answer. */
  "thread/get": { params: ThreadGetParams; result: ThreadDetail };
  /** Change the fields that are given. Null clears one. */
  "thread/update": { params: ThreadUpdateParams; result: ThreadDetail };
  /** Cancel a thread's turns and remove it. Its forks stay whole. */
  "thread/delete": { params: ThreadDeleteParams; result: Record<string, unknown> };
  /** Add messages to the transcript. It waits for the turn lock, and calls no model. */
  "thread/append": { params: ThreadAppendParams; result: Appended };
  /** Read the current branch from its start, or what the model saw in one generation. */
  "thread/read": { params: ThreadReadParams; result: Messages };
  /** Read one message, even of a branch that the thread has left. */
  "message/get": { params: MessageGetParams; result: Message };
  /** List a thread's generations, the oldest first. */
  "thread/generations": { params: ThreadGenerationsParams; result: Generations };
  /** List a thread's turns, the oldest first. */
  "thread/turns": { params: ThreadTurnsParams; result: Turns };
  /** Show the request that the provider would get now. */
  "thread/context": { params: ThreadContextParams; result: Context };
  /** Show the exact requests and raw replies that a thread with `capture` on has kept. */
  "thread/captures": { params: ThreadCapturesParams; result: Captures };
  /** Send a thread's events to this connection, in place of any earlier subscription to it. */
  "thread/subscribe": { params: ThreadSubscribeParams; result: Subscribed };
  /** End this connection's subscription to a thread. */
  "thread/unsubscribe": { params: ThreadUnsubscribeParams; result: Record<string, unknown> };
  /** Send this connection what a sidebar needs. */
  "identity/subscribe": { params: IdentitySubscribeParams; result: Record<string, unknown> };
  /** End this connection's subscription to an identity. */
  "identity/unsubscribe": { params: IdentityUnsubscribeParams; result: Record<string, unknown> };
  /** Fold a thread's older messages into a summary, and open a generation. */
  "thread/compact": { params: ThreadCompactParams; result: CompactResult };
  /** Undo the last compaction. */
  "thread/uncompact": { params: ThreadUncompactParams; result: Opened };
  /** Go back to a message. What followed it stays readable in earlier generations. */
  "thread/rewind": { params: ThreadRewindParams; result: Opened };
  /** Go to the branch through a message, such as a sibling, with all that last followed it. */
  "thread/switch": { params: ThreadSwitchParams; result: Opened };
  /** Stop sending the messages that the provider refuses. */
  "thread/repair": { params: ThreadRepairParams; result: Repaired };
  /** Let the model see a tool's result that the guard withheld. */
  "thread/release": { params: ThreadReleaseParams; result: Opened };
  /** Make a thread that shares this one's messages, up to a point. */
  "thread/fork": { params: ThreadForkParams; result: ThreadInfo };
  /** Keep a message whole through compactions, or stop doing so. */
  "thread/pin": { params: ThreadPinParams; result: Record<string, unknown> };
  /** Search the messages in a scope's sight by their words. */
  "history/search": { params: HistorySearchParams; result: HistoryHits };
  /** Read the bytes of an attachment, as they were given. A large one takes several requests. */
  "attachment/read": { params: AttachmentReadParams; result: AttachmentData };
  /** Send a message, as `text` or as `content`. The answer comes once it is durable. */
  "turn/start": { params: TurnStartParams; result: TurnAccepted };
  /** Start a turn in place of a request. It never queues, whatever `on_busy` says. */
  "turn/edit": { params: TurnEditParams; result: TurnAccepted };
  /** Answer a request again. It never queues. */
  "turn/regenerate": { params: TurnRegenerateParams; result: TurnAccepted };
  /** Have the model go on from a tool's result, as after a turn that failed. It never queues. */
  "turn/continue": { params: TurnContinueParams; result: TurnAccepted };
  /** Wait for a turn to end. One that failed is a result, not an error. */
  "turn/wait": { params: TurnWaitParams; result: TurnResult };
  /** Stop a running or queued turn, and say how it ended. */
  "turn/cancel": { params: TurnCancelParams; result: TurnStatus };
  /** Take an app's tool call. Every subscriber sees it, so claim it before you run it. */
  "tool/claim": { params: ToolClaimParams; result: Claim };
  /** Give back a call that you claimed and have not begun to run. It is offered again. */
  "tool/unclaim": { params: ToolUnclaimParams; result: Record<string, unknown> };
  /** Give a tool call its result. It is a `conflict` if the call already has one. */
  "tool/respond": { params: ToolRespondParams; result: Record<string, unknown> };
  /** Say that a call is still running. Subscribers are told, and its timeout starts again. */
  "tool/progress": { params: ToolProgressParams; result: Record<string, unknown> };
  /** Rank a thread's tools for a query. */
  "tool/search": { params: ToolSearchParams; result: FoundTools };
  /** Allow or deny a call. It is a `conflict` if the approval was already settled. */
  "approval/respond": { params: ApprovalRespondParams; result: Record<string, unknown> };
  /** Take back an approval that was given with `always`. `thread/get` lists them. */
  "approval/revoke": { params: ApprovalRevokeParams; result: AllowedTools };
  /** List the approvals that wait for an answer. */
  "approval/list": { params: ApprovalListParams; result: Approvals };
  /** List the configured MCP servers and their tools. */
  "mcp/list": { params: McpListParams; result: McpServers };
  /** Remember something. The same text again reinforces the first. */
  "memory/add": { params: MemoryAddParams; result: MemoryAdded };
  /** List memories of one status, the oldest first. */
  "memory/list": { params: MemoryListParams; result: Memories };
  /** Find memories by their words. */
  "memory/search": { params: MemorySearchParams; result: Memories };
  /** Change the given fields of a memory. */
  "memory/edit": { params: MemoryEditParams; result: MemoryInfo };
  /** Put a memory first in line for the memory block, or stop doing so. */
  "memory/pin": { params: MemoryPinParams; result: MemoryInfo };
  /** Replace a memory with a new one, and keep the old one on record. */
  "memory/supersede": { params: MemorySupersedeParams; result: MemoryAdded };
  /** Approve or reject a pending memory. */
  "memory/review": { params: MemoryReviewParams; result: MemoryInfo };
  /** Stop showing, recalling and learning a memory. */
  "memory/forget": { params: MemoryForgetParams; result: Forgotten };
  /** Show a memory with the messages that it came from. */
  "memory/why": { params: MemoryWhyParams; result: MemoryOrigin };
  /** List memories of every scope, and of every status but forgotten. */
  "memory/export": { params: MemoryExportParams; result: Memories };
  /** Add exported memories. Those that are already known are passed over. */
  "memory/import": { params: MemoryImportParams; result: Imported };
  /** Learn from a thread's new messages now. It calls the summarizer's model. */
  "memory/extract": { params: MemoryExtractParams; result: Extracted };
  /** Rank memories and messages as a turn does, but with no deadline and no relevance cut. */
  "memory/recall": { params: MemoryRecallParams; result: Recalled };
  /** Define an agent for an app, in place of any earlier one of that name. */
  "agent/define": { params: AgentDefineParams; result: AgentInfo };
  /** Remove an app's agent. Its threads stay readable. */
  "agent/delete": { params: AgentDeleteParams; result: Record<string, unknown> };
  /** List the config file's agents, and an app's own. */
  "agent/list": { params: AgentListParams; result: Agents };
  /** Show the prefix that a new thread would get. */
  "agent/prompt": { params: AgentPromptParams; result: Prompt };
  /** Find an agent's policies that are vague, unactionable or inferable. */
  "agent/lint": { params: AgentLintParams; result: Findings };
  /** List the providers, and whether each has a key. None is contacted. */
  "provider/list": { params: ProviderListParams; result: Providers };
  /** Write a provider's key to this daemon's `env` file. The next model call uses it. */
  "provider/set_key": { params: ProviderSetKeyParams; result: ProviderInfo };
  /** Remove a provider's key from this daemon's `env` file. The environment's then applies. */
  "provider/remove_key": { params: ProviderRemoveKeyParams; result: ProviderInfo };
  /** Make a token for the HTTP listener. Only this answer holds its secret. */
  "token/create": { params: TokenCreateParams; result: NewToken };
  /** List the tokens, without their secrets. */
  "token/list": { params: TokenListParams; result: Tokens };
  /** End a token. Its threads stay, and a WebSocket that it opened closes within a second. */
  "token/revoke": { params: TokenRevokeParams; result: Record<string, unknown> };
  /** List providers' models, each with its window, prices and abilities, and their sources. */
  "model/list": { params: ModelListParams; result: Models };
  /** Call a model once, with no thread, memory or tools. Only its usage is stored. */
  "model/complete": { params: ModelCompleteParams; result: Completion };
  /** Ask a decision model for a choice, a score, or the probability that a statement holds. */
  "decide": { params: DecideParams; result: Decision };
  /** Give the verdict that a rail would give. */
  "rail/check": { params: RailCheckParams; result: Verdict };
  /** Total the tokens and costs of model calls. */
  "usage/summary": { params: UsageSummaryParams; result: UsageTotals };
  /** List model calls, the newest first. */
  "usage/calls": { params: UsageCallsParams; result: ModelCalls };
  /** Add conversations from another program. Messages that are known are passed over. */
  "transfer/import": { params: TransferImportParams; result: Transferred };
  /** Read a page of an export's records. It writes nothing. */
  "transfer/export": { params: TransferExportParams; result: Exported };
  /** Load an export's records, into `identity` alone whatever the header says. */
  "transfer/restore": { params: TransferRestoreParams; result: Transferred };
  /** Remove a secret or a message for good, from all of the identity's threads and memories. */
  "thread/redact": { params: ThreadRedactParams; result: Purged };
  /** Remove all that an identity has, for good. */
  "identity/delete": { params: IdentityDeleteParams; result: Purged };
}

export type Event =
  | TextDelta
  | ReasoningDelta
  | ToolDelta
  | AnnotationAdded
  | ToolProgress
  | TextReset
  | TurnRetrying
  | ModelLoading
  | CompactionStarted
  | CompactionFinished
  | SubscriptionLagged
  | ThreadCreated
  | ThreadUpdated
  | ThreadDeleted
  | MemoryChanged
  | TurnQueued
  | TurnStarted
  | TurnSteered
  | MessageAdded
  | ImageGenerated
  | ToolRequested
  | ApprovalRequested
  | ApprovalResolved
  | SubagentStarted
  | ToolFinished
  | TurnFinished
  | GenerationOpened;

export type ErrorKind =
  | "parse_error"
  | "invalid_request"
  | "method_not_found"
  | "invalid_params"
  | "limit_exceeded"
  | "storage_full"
  | "unavailable"
  | "internal"
  | "not_found"
  | "busy"
  | "conflict"
  | "config"
  | "provider_error"
  | "provider_unavailable"
  | "rate_limited"
  | "context_overflow"
  | "request_rejected"
  | "invalid_answer";

/** Safe to resend as they are. */
export const REPEATABLE: ReadonlySet<string> = new Set([
  "initialize",
  "daemon/status",
  "daemon/listen",
  "daemon/reload",
  "thread/list",
  "thread/get",
  "thread/update",
  "thread/read",
  "message/get",
  "thread/generations",
  "thread/turns",
  "thread/context",
  "thread/captures",
  "thread/subscribe",
  "thread/unsubscribe",
  "identity/subscribe",
  "identity/unsubscribe",
  "thread/switch",
  "thread/pin",
  "history/search",
  "attachment/read",
  "turn/wait",
  "turn/cancel",
  "tool/progress",
  "tool/search",
  "approval/revoke",
  "approval/list",
  "mcp/list",
  "memory/list",
  "memory/search",
  "memory/pin",
  "memory/why",
  "memory/export",
  "memory/recall",
  "agent/define",
  "agent/list",
  "agent/prompt",
  "agent/lint",
  "provider/list",
  "provider/set_key",
  "provider/remove_key",
  "token/list",
  "model/list",
  "usage/summary",
  "usage/calls",
  "transfer/import",
  "transfer/export",
  "transfer/restore",
]);

/** Safe to resend under an idempotency key. */
export const KEYED: ReadonlySet<string> = new Set([
  "thread/append",
  "turn/start",
  "turn/edit",
  "turn/regenerate",
  "turn/continue",
]);

/** The release that this client belongs to. */
export const VERSION: string = "0.2.0";

// It is only compiled. Each marked line is a mistake that the types must catch.

import { Client, type Message } from "sessiond";
import * as web from "sessiond/browser";

const host = new Client();
const thread = host.thread("thr_1");

const messages: Message[] = (await thread.call("thread/read")).messages;
const cost: number | null = (await thread.ask("Hi")).usage.cost;
for await (const page of host.pages("memory/list")) page.memories[0].memory_id;
await thread.ask("Hi", { model: "lab/big", options: { temperature: 0.2, stop: "END" } });

const { token } = await host.createToken("notes", { admin: true });
await new web.Client({ url: await host.listen(), token }).createThread({ learn: false });

// @ts-expect-error: a browser needs a token
new web.Client({ url: "http://127.0.0.1:8765" });
// @ts-expect-error: no such option
thread.send("Hi", { options: { temprature: 0.2 } });
// @ts-expect-error: no such method
host.call("thread/lsit");
// @ts-expect-error: `text` is required
host.call("memory/add");
// @ts-expect-error: no such parameter
host.call("thread/list", { lmit: 1 });
// @ts-expect-error: no such value
thread.send("Hi", { on_busy: "later" });
// @ts-expect-error: it takes no thread
thread.call("daemon/status");
// @ts-expect-error: it has no pages
host.pages("agent/list");
// @ts-expect-error: only some events have text
for await (const event of thread.watch()) event.text;

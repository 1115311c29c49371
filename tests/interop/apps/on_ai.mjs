// A streaming chat with a tool, on Vercel's AI SDK. It is given a mode, then its questions.
import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [mode, ...questions] = process.argv.slice(2);
const weather = tool({
  description: "The weather in a city.",
  inputSchema: z.object({ city: z.string() }),
  execute: async ({ city }) => `rain in ${city}`,
});
const messages = [];
for (const question of questions) {
  messages.push({ role: "user", content: question });
  const result = streamText({
    model: openai[mode]("default"),
    system: "You forecast.",
    messages,
    tools: { weather },
    stopWhen: stepCountIs(5),
  });
  console.log(await result.text);
  messages.push(...(await result.response).messages);
}

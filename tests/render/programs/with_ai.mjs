// The AI SDK's tool loop on each provider, plain and streamed. Each loop is an agent of its own.
import { anthropic } from "@ai-sdk/anthropic";
import { google } from "@ai-sdk/google";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const models = {
  anthropic: anthropic("model-x"),
  openai: openai("model-x"),
  google: google("model-x"),
  gateway: "anthropic/model-x",
};
const reroute = tool({
  description: "Reroute.",
  inputSchema: z.object({ id: z.string() }),
  execute: async () => ({ ran: "reroute" }),
});
const providerOptions = { anthropic: { thinking: { type: "enabled", budgetTokens: 1024 } } };

for (const [name, model] of Object.entries(models)) {
  for (const [how, ask] of Object.entries({ plain: generateText, streamed: streamText })) {
    const options = { system: `${name} ${how}`, prompt: "hi", tools: { reroute }, providerOptions };
    const result = await ask({ model, ...options, stopWhen: stepCountIs(5) });
    if ((await result.text) !== "ok") throw new Error(`${name} ${how}`);
  }
}

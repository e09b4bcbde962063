// With the argument "gateway" it names the model as a string, which goes to the Vercel AI Gateway.
import { anthropic } from "@ai-sdk/anthropic";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

const model =
  process.argv[2] === "gateway" ? "anthropic/claude-sonnet-4.6" : anthropic("claude-sonnet-4-6");
const tools = {
  find_parcel: tool({
    description: "Find a parcel.",
    inputSchema: z.object({ code: z.string(), detail: z.enum(["short", "full"]).optional() }),
    execute: async ({ code }) => ({ code, city: "Zürich", late: false, stops: ["depot", null] }),
  }),
};
const messages = [];
for (const content of ["Where is parcel A1?", "Please send it to 1 High Street instead."]) {
  messages.push({ role: "user", content });
  const result = await generateText({
    model,
    system: "You work at a parcel desk. Look a parcel up before you answer. ".repeat(100),
    messages,
    tools,
    stopWhen: stepCountIs(5),
    providerOptions: {
      anthropic: { cacheControl: { type: "ephemeral" }, thinking: { type: "adaptive" } },
    },
  });
  messages.push(...(result.responseMessages ?? result.response.messages));
}

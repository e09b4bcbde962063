import { generateText, streamText, tool } from "ai";
import { z } from "zod";

const [provider, baseURL] = process.argv.slice(2);
const sdk = await import(`@ai-sdk/${provider}`);
const model = (baseURL ? sdk.createGoogleGenerativeAI({ baseURL }) : sdk[provider])("model-x");
const reroute = tool({ description: "Reroute.", inputSchema: z.object({ id: z.string() }) });

if ((await generateText({ model, prompt: "hi" })).text !== "ok") throw new Error("plain");
if ((await streamText({ model, prompt: "hi" }).text) !== "ok") throw new Error("streamed");
await generateText({ model, system: "You run a shop.", prompt: "hi", tools: { reroute } });

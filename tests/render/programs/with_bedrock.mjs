import { BedrockRuntime } from "@aws-sdk/client-bedrock-runtime";

const client = new BedrockRuntime();
const ask = { modelId: "model-x", messages: [{ role: "user", content: [{ text: "hi" }] }] };
const tools = [{ toolSpec: { name: "reroute", inputSchema: { json: { type: "object" } } } }];

if ((await client.converse(ask)).output.message.content[0].text !== "ok") throw new Error("plain");
await client.converse({ ...ask, system: [{ text: "You run a shop." }], toolConfig: { tools } });

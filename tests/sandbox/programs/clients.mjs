// One request from each client, set up as in production. Each names itself in the user's turn.
import assert from "node:assert";
import { anthropic } from "@ai-sdk/anthropic";
import { query } from "@anthropic-ai/claude-agent-sdk";
import Anthropic from "@anthropic-ai/sdk";
import { BedrockRuntime } from "@aws-sdk/client-bedrock-runtime";
import { GoogleGenAI } from "@google/genai";
import { generateText } from "ai";
import OpenAI, { AzureOpenAI } from "openai";

const said = (name) => [{ role: "user", content: `client:${name}` }];

const azure = { endpoint: "https://shop.openai.azure.com", apiKey: "dummy", apiVersion: "2024-10-21" };
for (const [name, client] of [["openai", new OpenAI()], ["azure", new AzureOpenAI(azure)]]) {
  const reply = await client.chat.completions.create({ model: "gpt-x", messages: said(name) });
  assert.equal(reply.choices[0].message.content, "ok");
}
await new Anthropic().messages.create({ model: "claude-x", max_tokens: 9, messages: said("anthropic") });

const vertex = { vertexai: true, project: "shop", location: "us-central1" };
for (const [name, settings] of [["gemini", {}], ["vertex", vertex]]) {
  const { models } = new GoogleGenAI(settings);
  const reply = await models.generateContent({ model: "gemini-x", contents: `client:${name}` });
  assert.equal(reply.text, "ok");
}

// This one speaks HTTP/2 alone, and its request is larger than that protocol's first window.
const messages = [{ role: "user", content: [{ text: `client:bedrock ${"x ".repeat(50_000)}` }] }];
const { output } = await new BedrockRuntime().converse({ modelId: "model-x", messages });
assert.equal(output.message.content[0].text, "ok");

await generateText({ model: anthropic("claude-x"), prompt: "client:ai-sdk" });
await generateText({ model: "anthropic/claude-x", prompt: "client:ai-gateway" });

const env = { ...process.env, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" };
const options = { model: "claude-x", tools: [], env };
for await (const message of query({ prompt: "client:agent", options })) {
  if (message.type === "result") assert.equal(message.result, "ok");
}

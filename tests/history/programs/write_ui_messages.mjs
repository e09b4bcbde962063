// Has the AI SDK write ../data/logs/ai-sdk-ui.jsonl, as its guide to storing chats does.
// Usage, beside `npm install ai@6 zod`: node write_ui_messages.mjs > ai-sdk-ui.jsonl
// With --subagent it writes ../data/ai-sdk-subagent.jsonl, where a tool's output holds each call.
import { convertToModelMessages, readUIMessageStream, stepCountIs, streamText, tool } from "ai";
import { MockLanguageModelV3, simulateReadableStream } from "ai/test";
import { z } from "zod";

const CONVERSATIONS = {
  alpha: {
    "Last week?": { query: "errors", days_back: 7 },
    "And since March?": { query: "errors", since: "2026-03-01" },
  },
  beta: { "Any timeouts?": { query: "timeout" } },
};
const usage = { inputTokens: { total: 1000 }, outputTokens: { total: 5 } };
const tools = {
  search_logs: tool({ inputSchema: z.looseObject({}), execute: async () => "3 lines" }),
};
let serial = 0;

function modelThatCalls(toolName, input) {
  const toolCallId = `call_${String(++serial).padStart(24, "0")}`;
  const call = { type: "tool-call", toolCallId, toolName, input: JSON.stringify(input) };
  const text = [
    { type: "text-start", id: "1" },
    { type: "text-delta", id: "1", delta: "Three." },
    { type: "text-end", id: "1" },
  ];
  return new MockLanguageModelV3({
    doStream: async ({ prompt }) => {
      const asked = prompt.at(-1).role === "user";
      const finishReason = { unified: asked ? "tool-calls" : "stop" };
      const chunks = [...(asked ? [call] : text), { type: "finish", finishReason, usage }];
      return { stream: simulateReadableStream({ chunks }) };
    },
  });
}

async function reply(messages, tools, input) {
  const result = streamText({
    model: modelThatCalls(Object.keys(tools)[0], input),
    messages: await convertToModelMessages(messages),
    tools,
    stopWhen: stepCountIs(2),
  });
  const stream = result.toUIMessageStream({
    generateMessageId: () => `assistant-${serial}`,
    messageMetadata: ({ part }) => (part.type === "start" ? { createdAt: Date.now() } : undefined),
  });
  let message;
  for await (message of readUIMessageStream({ stream }));
  return message;
}

function delegatedReply(messages, tools, input) {
  const execute = () => reply(messages.slice(-1), tools, input);
  return reply(messages, { research: tool({ inputSchema: z.object({}), execute }) }, {});
}

const answer = process.argv.includes("--subagent") ? delegatedReply : reply;
for (const [chatId, questions] of Object.entries(CONVERSATIONS)) {
  const messages = [];
  for (const [text, input] of Object.entries(questions)) {
    const metadata = { createdAt: Date.now() };
    messages.push({ id: `user-${serial}`, role: "user", metadata, parts: [{ type: "text", text }] });
    messages.push(await answer(messages, tools, input));
  }
  console.log(JSON.stringify({ chatId, messages }));
}

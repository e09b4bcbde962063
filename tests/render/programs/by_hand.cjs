// The counterpart of by_hand.py.
const http = require("node:http");
const { json } = require("node:stream/consumers");

const tools = [{ name: "get_weather", input_schema: { type: "object" } }];

function ask(messages) {
  const url = `${process.env.ANTHROPIC_BASE_URL}/v1/messages`;
  const body = JSON.stringify({ model: "m", tools, messages });
  return new Promise((resolve) => http.request(url, { method: "POST" }, resolve).end(body)).then(json);
}

// `run` is given every call, and returns its result.
module.exports = async function loop(run) {
  const turns = [{ role: "user", content: "hi" }];
  for (;;) {
    const { content } = await ask(turns);
    const call = content.at(-1);
    if (call.type !== "tool_use") return;
    const result = { type: "tool_result", tool_use_id: call.id, content: String(await run(call)) };
    turns.push({ role: "assistant", content }, { role: "user", content: [result] });
  }
};

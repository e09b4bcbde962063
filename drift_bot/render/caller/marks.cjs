// Notes which agents a program builds, and which is about to send a request. See marks.py.
// Here a mark is called before the marked call, and gives a function that is handed its result.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

const out = process.env.DRIFT_BOT_OUT;
// An agent object is about to speak when one of these methods is called.
const SPEAKS = /^((generate|stream)(Text|Object|Legacy|VNext|Events)?|invoke|getSystemPrompt|run(Async)?|chat)$/;
const built = new WeakMap();

function note(event, agent) {
  if (out) fs.appendFileSync(path.join(path.dirname(out), "marks"), `${JSON.stringify({ event, ...agent })}\n`);
}

function promptOf(agent) {
  const places = [
    () => agent.getInstructions(),
    () => agent.instructions ?? agent.instruction ?? agent.systemPrompt,
    () => agent.settings.instructions ?? agent.settings.system,
    () => agent.options.systemPrompt,
  ];
  for (const place of places) {
    try {
      const prompt = place();
      prompt?.catch?.(() => {});
      if (typeof prompt === "string") return prompt;
    } catch {
      // Another framework keeps it elsewhere.
    }
  }
  return "";
}

function register(agent, mark) {
  if (agent instanceof Promise) return agent.then((made) => register(made, mark));
  if (typeof agent !== "object" || agent === null) return agent;
  const description = { mark, name: typeof agent.name === "string" ? agent.name : "", prompt: promptOf(agent) };
  built.set(agent, description);
  note("built", description);
  for (let owner = agent; owner; owner = Object.getPrototypeOf(owner)) {
    for (const name of Object.getOwnPropertyNames(owner)) {
      const method = SPEAKS.test(name) && Object.getOwnPropertyDescriptor(owner, name).value;
      if (typeof method !== "function" || (owner !== agent && Object.hasOwn(agent, name))) continue;
      const value = function (...args) {
        note("speaks", description);
        return method.apply(this, args);
      };
      Reflect.defineProperty(agent, name, { value, writable: true, configurable: true });
    }
  }
  const compile = agent.compile;
  if (typeof compile === "function") agent.compile = (...args) => register(compile.apply(agent, args), mark);
  return agent;
}

globalThis.driftBotMark = (mark, builds, owner) => {
  if (builds) return (agent) => register(agent, mark);
  if (built.has(owner)) note("speaks", { ...built.get(owner), prompt: "" });
  else note("speaks", { mark, owner: owner?.constructor?.name ?? "" });
  return (result) => result;
};

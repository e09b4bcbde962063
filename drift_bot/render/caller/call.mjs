// `drift-bot-call` for JavaScript and TypeScript: load FILE:NAME, and call it as the application would.
import fs from "node:fs";
import Module, * as nodeModule from "node:module";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { parseArgs, types } from "node:util";
import { READER, isOwn, isStubbed } from "./hooks.mjs";

const OPTIONS = { app: { type: "string" }, stub: { type: "string", multiple: true }, preview: { type: "boolean" } };
const parse = (args) => parseArgs({ args, options: OPTIONS, allowPositionals: true });
const command = parse(process.argv.splice(2));
const BY_NAME = JSON.parse(fs.readFileSync(new URL("values.json", import.meta.url)));
const GRAPH_CONFIG = { configurable: { thread_id: "1", user_id: "1", userId: "1" } };
const MESSAGE_EVENTS = ["messageCreate", "message", "text", "interactionCreate"];
const SETS_UP = ["initialize", "initialise", "setup", "init"];
const REGISTRY_DEPTH = 3;

const fileOf = (reference) => fs.realpathSync(reference.slice(0, reference.lastIndexOf(":")));
const firstFile = fileOf(command.positionals[0]);
const fromProject = nodeModule.createRequire(firstFile);
const readers = new Map();
// The user's own values for the call that is being made.
let given = {};
// A function or a program may leave work running. An agent has been awaited to its end.
let mayStillWork = false;

function installLoaders() {
  const stubs = command.values.stub ?? [];
  globalThis[Symbol.for("drift-bot")] = { anything, expose: (file, read) => readers.set(file, read) };
  if (process.versions.bun) return;
  if (/\.[cm]?tsx?$/.test(firstFile) && !process.execArgv.join().includes("tsx")) {
    nodeModule.register("../probe/typescript.mjs", { parentURL: import.meta.url, data: firstFile });
  }
  nodeModule.register("./hooks.mjs", { parentURL: import.meta.url, data: stubs });
  const compile = Module.prototype._compile;
  Module.prototype._compile = function (source, file, ...rest) {
    // tsx puts a file's code inside a function, and the reader must stand there too.
    const end = /^(__filename=.*?;)?\(\(\)=>\{/.test(source) ? source.lastIndexOf("})()") : source.length;
    if (isOwn(file)) source = source.slice(0, end) + READER.replace("FILE", JSON.stringify(file)) + source.slice(end);
    return compile.call(this, source, file, ...rest);
  };
  const require = Module.prototype.require;
  Module.prototype.require = function (specifier) {
    if (!isOwn(this.filename ?? "")) return require.call(this, specifier);
    if (specifier === "server-only") return {}; // Next.js supplies this one itself
    const isStub = isStubbed(stubs, specifier) || isStubbed(stubs, Module._resolveFilename(specifier, this));
    return isStub ? anything({ __esModule: false }, true) : require.call(this, specifier);
  };
}

// A handler talks to Slack before it asks the model, and would stop at the first refusal.
function answerForSlack() {
  for (const name of ["@slack/web-api", "@slack/bolt"]) {
    try {
      const slack = fromProject(name);
      const messages = () => [{ user: "1", ts: "1", text: "hi" }];
      (slack.webApi ?? slack).WebClient.prototype.apiCall = async () => anything({ messages: messages() });
    } catch (error) {
      if (error.code !== "MODULE_NOT_FOUND") throw error;
    }
  }
}

async function load(reference) {
  const file = fileOf(reference);
  const [name, ...steps] = reference.slice(reference.lastIndexOf(":") + 1).split(".");
  const exports = await import(pathToFileURL(file)).catch((error) => {
    console.error(`drift-bot-call could not load ${reference.split(":")[0]}`);
    throw error;
  });
  // What a CommonJS module exports is under `default`.
  let value = exports.default?.__esModule ? exports.default[name] : exports[name];
  value ??= exports.default?.[name] ?? readers.get(file)?.(name);
  for (const step of steps) {
    const owner = isClass(value) && !(step in value) ? await instanceOf(value) : value;
    value = owner instanceof Map ? owner.get(step) : owner[step];
    if (typeof value === "function") {
      const source = value.toString();
      value = Object.assign(value.bind(owner), { toString: () => source });
    }
  }
  if (value === undefined) throw new Error(`${reference} does not exist`);
  return value;
}

const isClass = (value) => typeof value === "function" && Function.prototype.toString.call(value).startsWith("class");

async function instanceOf(kind) {
  const instance = new kind(...argumentsFor(kind));
  for (const name of SETS_UP) await instance[name]?.();
  return instance;
}

// Stands for an object that we cannot make, such as a Slack client or a Discord message.
// In a stub, a name such as `query` is more likely a method than a text.
function anything(own = {}, isStub = false) {
  return new Proxy(function () {}, {
    apply: () => anything({}, isStub),
    construct: () => anything({}, isStub),
    has: (_, key) => valueFor(String(key)) !== null,
    set: (_, key, value) => Reflect.set(own, key, value),
    get(_, key) {
      if (Object.hasOwn(own, key)) return own[key];
      if ([Symbol.toPrimitive, "toString", "toJSON"].includes(key)) return () => "hi";
      if (key === Symbol.iterator) return function* () {};
      if (key === Symbol.asyncIterator) return async function* () {};
      if (key === "then" || typeof key === "symbol") return undefined;
      // LangGraph asks these of its checkpointer, and cannot run on just any answer.
      if (key === "getTuple") return async () => undefined;
      if (key === "getNextVersion") return (version = 0) => version + 1;
      const value = valueFor(key);
      if (isStub && value !== null) return (own[key] = anything({}, true));
      // A name such as `messages` may mean a list, or an object that fetches one.
      if (Array.isArray(value)) Object.assign(value, { fetch: anything(), size: value.length });
      return (own[key] = value);
    },
  });
}

function valueFor(name) {
  if (Object.hasOwn(given, name)) return given[name];
  if (name === "logger") return console;
  const words = name.replace(/(?<=[a-z])[A-Z]/g, "_$&").toLowerCase();
  const match = BY_NAME.find(([pattern]) => new RegExp(`^(${pattern})$`).test(words));
  return match ? structuredClone(match[1]) : anything();
}

// Splits a list at its own commas, up to the bracket that closes it.
function items(text) {
  const found = [""];
  let depth = 0;
  for (const [token] of text.matchAll(/"(\\.|[^"])*"|'(\\.|[^'])*'|`[^`]*`|\/\*.*?\*\/|\/\/[^\n]*|./gs)) {
    if (/^[)}\]]$/.test(token) && --depth < 0) break;
    if (/^[({[]$/.test(token)) depth++;
    if (token === "," && depth === 0) found.push("");
    else if (!/^\/[*/]/.test(token)) found[found.length - 1] += token;
  }
  return found.map((item) => item.trim()).filter((item) => item && !item.startsWith("..."));
}

// JavaScript shows a function's parameters only in its source.
function argumentsFor(callable) {
  let source = callable.toString();
  if (source.startsWith("class")) source = source.split("constructor")[1] ?? "()";
  const single = source.match(/^(?:async\s+)?([\w$]+)\s*=>/);
  const parameters = single ? [single[1]] : items(source.slice(source.indexOf("(") + 1));
  const argument = (parameter) => {
    if (parameter.startsWith("{")) {
      const fields = items(parameter.slice(1));
      return Object.fromEntries(fields.map((field) => [field.match(/[\w$]+/)[0], argument(field)]));
    }
    const [name = ""] = parameter.match(/^[\w$]+/) ?? [];
    if (Object.hasOwn(given, name)) return given[name];
    if (/^[\w$:\s]+=/.test(parameter)) return undefined; // it has a default
    if (/^_?req(uest)?$/.test(name)) return request();
    if (name === "config") return anything({ ...GRAPH_CONFIG, store: undefined });
    if (/^(params|options|opts|args|props)$/.test(name)) return anything(optionalFields(name, source));
    // A chat platform's message is an object, where most other functions take its text.
    const fields = new RegExp(`\\b${name}\\??\\.(content|text|author|channel|chat)\\b|\\}\\s*=\\s*${name}\\b`);
    return fields.test(source) && /message|msg/i.test(name) ? anything() : (valueFor(name) ?? anything());
  };
  return parameters.map(argument);
}

// The fields that a function tests for, as in `if (options.resume)`, are best left out.
function optionalFields(name, source) {
  const tested = new RegExp(`(?<=(?:if\\s*\\(|\\.\\.\\.))${name}\\??\\.(\\w+)|\\b${name}\\??\\.(\\w+)\\s*(?:\\?|&&|\\|\\|)`, "g");
  const names = [...source.matchAll(tested)].map((match) => match[1] ?? match[2]);
  return Object.fromEntries(names.filter((field) => valueFor(field) !== "hi").map((field) => [field, given[field]]));
}

// It serves a handler in the web's style, as Next.js has, and one in Express's.
function request() {
  return anything({
    method: "POST",
    url: "http://localhost/",
    headers: new Headers({ "content-type": "application/json" }),
    signal: new AbortController().signal,
    body: given,
    json: async () => given,
    text: async () => JSON.stringify(given),
  });
}

async function runGraph(graph) {
  if (graph.compile) graph = graph.compile();
  // LangGraph's own server gives every graph a store.
  const { InMemoryStore, MemoryStore } = fromProject("@langchain/langgraph");
  const Store = InMemoryStore ?? MemoryStore;
  if (Store) graph.store ??= new Store();
  const state = { ...given };
  for (const name of Object.keys(graph.builder?.channels ?? { messages: true })) {
    if (/^(messages|question|query|input|topic|task|prompt)$/.test(name)) state[name] = valueFor(name);
  }
  return graph.invoke(state, GRAPH_CONFIG);
}

// The function that starts a conversation with `value`, if that is an agent.
function starterOf(value) {
  if (typeof value !== "object" || value === null) return undefined;
  const has = (...names) => names.every((name) => name in value);
  if (has("nodes", "channels", "invoke") || has("compile", "addNode")) return runGraph;
  if (has("graph", "invoke")) return (agent) => agent.invoke({ messages: valueFor("messages") }, GRAPH_CONFIG);
  if (has("lc_runnable")) return (chain) => chain.invoke({ input: "hi", ...given });
  if (has("handoffs", "asTool")) {
    return async (agent) => (await importFromProject("@openai/agents")).run(agent, "hi", { context: anything() });
  }
  if (has("generate", "getInstructions")) return runMastraAgent;
  if (has("generate", "stream", "tools")) return (agent) => agent.generate({ prompt: "hi" });
  if (has("generateText", "instructions")) return (agent) => agent.generateText("hi");
  return undefined;
}

// Mastra has one method for models of the AI SDK 4, and another for later ones.
function runMastraAgent(agent) {
  return agent.generate("hi").catch((error) => {
    const other = /generate(Legacy|VNext)/.exec(error?.message);
    if (!other) throw error;
    return agent[other[0]]("hi");
  });
}

// The project's own copy, in the format in which the project loaded it.
function importFromProject(name) {
  const file = fromProject.resolve(name);
  if (file in fromProject.cache) return fromProject(name);
  return import(pathToFileURL(file.replace(/\.js$/, ".mjs")));
}

// A function; a tool's own; those that a Discord client or a Slack app has for a message; or an object's.
function handlersOf(value) {
  if (typeof value === "function") return [value];
  if (value.execute ?? value.func) return [value.execute ?? value.func];
  if (Array.isArray(value.listeners)) return value.listeners.map((chain) => chain.at(-1));
  if (value.listeners) return MESSAGE_EVENTS.flatMap((event) => value.listeners(event));
  return value.constructor === Object ? Object.values(value).filter((member) => typeof member === "function") : [];
}

// Follows a result to its end: runs an agent, or reads a stream.
async function finish(result) {
  const start = starterOf(result);
  if (start) result = await start(result);
  else for (const agent of new Set(agentsIn(result, REGISTRY_DEPTH))) await finish(agent);
  if (result instanceof Response) {
    if (!result.ok) throw new Error(`HTTP status ${result.status} ${await result.text()}`);
    result = result.body; // Next.js lets a body hold strings, which `text()` would refuse
  }
  const stream = result?.fullStream ?? result;
  if (typeof stream !== "object" || !stream?.[Symbol.asyncIterator]) return;
  for await (const part of stream) if (part?.type === "error") throw part.error;
}

function* agentsIn(value, depth) {
  if (starterOf(value)) return yield value;
  if (![Object, Array, Map].includes(value?.constructor) || !depth) return;
  for (const member of value instanceof Map ? value.values() : Object.values(value)) yield* agentsIn(member, depth - 1);
}

async function use(reference) {
  // A file that is named as a program does its work as it loads.
  mayStillWork ||= reference.endsWith(":__main__");
  if (reference.endsWith(":__main__")) return import(pathToFileURL(fileOf(reference)));
  let target = await load(reference);
  if (isClass(target)) target = { ...(await instanceOf(target)) };
  if (!agentsIn(target, REGISTRY_DEPTH).next().done) return finish(target);
  const handlers = handlersOf(target);
  mayStillWork = true;
  if (!handlers.length) throw new TypeError(`${reference} is neither an agent nor a function`);
  if (target.user === null) target.user = anything({ id: "2" }); // Discord's, before its login
  for (const handler of handlers) {
    let result = await handler(...argumentsFor(handler));
    // A factory may give a tool, or a graph's node.
    const made = result?.inputSchema ? result.execute : result;
    if (typeof made === "function" && !types.isProxy(made) && !types.isProxy(result)) result = await made(...argumentsFor(made));
    await finish(result);
  }
}

async function makeCalls({ values, positionals }) {
  if (values.app) await load(values.app);
  for (const [index, word] of positionals.entries()) {
    if (word.startsWith("{")) continue;
    given = positionals[index + 1]?.startsWith("{") ? JSON.parse(positionals[index + 1]) : {};
    if (given.argv) process.argv.splice(2, Infinity, ...given.argv);
    await use(word);
  }
}

// Many calls for the price of one start. See preview.py: the only difference is that Node cannot fork.
async function servePreviews() {
  process.on("uncaughtException", (error) => console.error(error));
  for (let number = 0; ; number++) {
    const place = path.join(path.dirname(process.env.DRIFT_BOT_OUT), `preview-${number}`);
    while (!fs.existsSync(`${place}.order`)) await sleep(20);
    const order = JSON.parse(fs.readFileSync(`${place}.order`));
    const activeBefore = process.getActiveResourcesInfo?.().length;
    let failed;
    makeCalls(parse(order.words)).then(
      () => (failed = false),
      (error) => (console.error(error), (failed = true)),
    );
    while (failed === undefined && !fs.existsSync(`${place}.stop`)) await sleep(20);
    // A function may return before the work that it has started is done.
    for (let wait = 0; wait < 10 && process.getActiveResourcesInfo?.().length > activeBefore; wait++) await sleep(50);
    fs.writeFileSync(`${place}.result`, JSON.stringify({ failed: Boolean(failed) }));
    console.log(`\n${order.last_line}`);
  }
}

// A bot logs in as it is loaded, which cannot succeed here.
process.on("unhandledRejection", (error) => {
  console.error(error);
  if (!/@slack|discord|telegraf|grammy/.test(error?.stack)) process.exitCode = 1;
});
installLoaders();
answerForSlack();
await (command.values.preview ? servePreviews() : makeCalls(command));
// A bot that polls for its messages would never end. The pause is for a framework's own late
// requests, such as the one for a thread's title.
if (!mayStillWork) setTimeout(process.exit, 8000).unref();

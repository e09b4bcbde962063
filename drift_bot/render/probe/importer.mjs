// The `import` source for JavaScript and TypeScript: load FILE, take its export NAME, and write
// its tools to the file $DRIFT_BOT_OUT. One line on stdout tells the parent what happened.
import fs from "node:fs";
import * as nodeModule from "node:module";
import path from "node:path";
import readline from "node:readline";
import { pathToFileURL } from "node:url";

const [file, name, model] = process.argv.splice(2);
const entry = path.resolve(file);
const fromProject = nodeModule.createRequire(entry);

class Unsupported extends Error {}

const tell = (outcome) => fs.writeSync(1, `\ndrift-bot:${outcome}\n`);
const isObject = (value) => typeof value === "object" && value !== null;
const isPlain = (value) =>
  !isObject(value) ||
  ([Object.prototype, Array.prototype, null].includes(Object.getPrototypeOf(value)) &&
    Object.values(value).every((item) => typeof item !== "function" && isPlain(item)));

async function load() {
  const hasLoader = process.versions.bun || process.execArgv.join().includes("tsx");
  if (/\.[cm]?tsx?$/.test(entry) && !hasLoader) {
    nodeModule.register("./typescript.mjs", { parentURL: import.meta.url, data: entry });
  }
  const exports = await import(pathToFileURL(entry));
  // What a CommonJS module exports is under `default`.
  let value = name.split(".")[0] in exports ? exports : exports.default;
  for (const step of name.split(".")) value = value?.[step];
  if (value?.__esModule && name === "default") value = value.default;
  if (value === undefined) throw new Error(`${file} has no export ${name}`);
  return typeof value === "function" ? value() : value;
}

// The server serialises its own listing, as it would for a host.
async function serve(server) {
  tell("serving");
  const connected = (server.server ?? server).transport;
  if (connected?.constructor.name === "StdioServerTransport") return;
  if (connected) await server.close();
  const transport = {
    start: async () => {},
    close: async () => {},
    send: async (message) => void process.stdout.write(`${JSON.stringify(message)}\n`),
  };
  await server.connect(transport);
  readline.createInterface(process.stdin).on("line", (line) => transport.onmessage(JSON.parse(line)));
}

// For each provider of the AI SDK: its factory, and a model to name if the target names none.
const PROVIDERS = {
  anthropic: ["createAnthropic", "claude-sonnet-4-6"],
  openai: ["createOpenAI", "gpt-5"],
  google: ["createGoogleGenerativeAI", "gemini-2.5-flash"],
};

function declaredProviders() {
  for (let folder = path.dirname(entry); folder !== path.dirname(folder); folder = path.dirname(folder)) {
    const manifest = path.join(folder, "package.json");
    if (!fs.existsSync(manifest)) continue;
    const { dependencies, devDependencies } = JSON.parse(fs.readFileSync(manifest, "utf8").trim());
    const declared = { ...dependencies, ...devDependencies };
    const found = Object.keys(PROVIDERS).filter((provider) => `@ai-sdk/${provider}` in declared);
    if (found.length || "ai" in declared) return found;
  }
  return [];
}

// Each provider converts the schemas in its own way, so the project's own builds a request.
async function toolsAsSent(tools) {
  const [, named, modelName] = /^([^:]+):(.+)$/.exec(model) ?? [];
  const declared = declaredProviders();
  const choices = named ? declared.filter((provider) => named.startsWith(provider)) : declared;
  if (choices.length !== 1) throw new Unsupported("ai.ToolSet");
  const [factory, usualModel] = PROVIDERS[choices[0]];
  const imported = (specifier) => import(pathToFileURL(fromProject.resolve(specifier)));
  const { generateText } = await imported("ai");
  let body;
  const provider = (await imported(`@ai-sdk/${choices[0]}`))[factory]({
    apiKey: "dummy",
    fetch: async (_, request) => {
      body = JSON.parse(request.body);
      throw new Error("recorded");
    },
  });
  try {
    await generateText({ model: provider(modelName ?? usualModel), tools, prompt: "hi", maxRetries: 0 });
  } catch (error) {
    if (!body) throw error;
  }
  return body.tools ?? [];
}

// The AI SDK names a tool by its key. Only the tools that a provider defines have an id.
const isSdkTool = (tool) =>
  isObject(tool) && (tool.inputSchema || tool.parameters) && (tool.id || !tool.name);

async function documentOf(value) {
  const isTable = isObject(value) && !Array.isArray(value) && !("tools" in value);
  const members = isTable ? Object.values(value) : [];
  // A set can be plain data: tools with a `jsonSchema()` and no `execute` hold no function.
  const isRegistry = isPlain(value) && members.every((tool) => tool?.name);
  if (members.length && members.every(isSdkTool) && !isRegistry) return toolsAsSent(value);
  if (!isPlain(value)) {
    throw new Unsupported((Array.isArray(value) ? value[0] : value)?.constructor?.name ?? "Object");
  }
  if (!isTable) return value;
  return typeof (value.name ?? value.type) === "string" ? [value] : members;
}

try {
  const value = await load();
  if (typeof (value?.server ?? value)?.setRequestHandler === "function") {
    await serve(value);
  } else if (typeof value?.addTool === "function" && typeof value.start === "function") {
    tell("serving"); // the fastmcp package
    await value.start({ transportType: "stdio" });
  } else {
    fs.writeFileSync(process.env.DRIFT_BOT_OUT, JSON.stringify((await documentOf(value)) ?? null));
    tell("written");
    process.exit(0);
  }
} catch (error) {
  if (error instanceof Unsupported) tell(`unsupported ${error.message}`);
  else console.error(error);
  process.exit(1);
}

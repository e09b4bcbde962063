// Loaded into each Node process of a render. It notes which packages load, and whether a render
// beside this one could reach it. The notes are described in notes.py.
"use strict";

const fs = require("node:fs");
const net = require("node:net");
const childProcess = require("node:child_process");

const { DRIFT_BOT_NOTES, DRIFT_BOT_STAND_IN, DRIFT_BOT_PORT } = process.env;
const { appendFileSync } = fs;
const HARMLESS_PROGRAM = /(^|\/)(git|uname|node|python[\d.]*|esbuild)$/;
const LOCAL_HOST = /^(127\.|0\.0\.0\.0|::|localhost)/;

function note(name, line = "yes") {
  try {
    appendFileSync(`${DRIFT_BOT_NOTES}/${name}`, `${line}\n`);
  } catch {
    // The render is over, and its folder is gone.
  }
}

// Calls `look` with the arguments before each call of `owner[name]`.
function before(owner, name, look) {
  const original = owner[name];
  if (!original) return;
  owner[name] = new Proxy(original, {
    apply(target, self, args) {
      look(...args);
      return Reflect.apply(target, self, args);
    },
  });
}

// Calls `look` with the program, or the command line, of each child process.
function onSpawn(look) {
  before(childProcess.ChildProcess.prototype, "spawn", (options) => look(options.file));
  for (const name of ["spawnSync", "execSync", "execFileSync"]) before(childProcess, name, look);
}

// Calls `look` with the host and port of each connection. A Unix socket has neither.
function onConnect(look) {
  before(net.Socket.prototype, "connect", (first, second) => {
    const options = Array.isArray(first) ? first[0] : first;
    const { host, port } = typeof options === "object" ? options : { port: first, host: second };
    look(typeof host === "string" ? host : "localhost", String(port));
  });
}

// The inspector sees ES modules as well as CommonJS, and takes no part in loading them.
function logPackages() {
  const session = new (require("node:inspector").Session)();
  const seen = new Set();
  session.connect();
  session.on("Debugger.scriptParsed", ({ params: { url } }) => {
    const name = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(url)?.[1];
    if (!name || seen.has(name) || /\/node_modules\/(npm|pnpm|yarn|corepack)\//.test(url)) return;
    seen.add(name);
    note("loaded", name);
  });
  session.post("Debugger.enable");
  session.post("Debugger.setSkipAllPauses", { skip: true });
}

function watchIsolation() {
  const ownPorts = ["0", DRIFT_BOT_STAND_IN.split(":").pop(), DRIFT_BOT_PORT].filter(Boolean);
  onSpawn((program) => HARMLESS_PROGRAM.test(program) || note("shares", "program"));
  onConnect((host, port) => {
    if (LOCAL_HOST.test(host) && !ownPorts.includes(port)) note("shares", "connect");
  });
  before(net.Server.prototype, "listen", (first) => {
    if (!ownPorts.includes(String(first?.port ?? first))) note("shares", "listen");
  });
  note("watched");
}

if (DRIFT_BOT_NOTES) {
  try {
    logPackages();
  } catch {
    // A runtime with no inspector: blame only loses a hint.
  }
  watchIsolation();
  if (process.env.DRIFT_BOT_CAPTURE_PATHS) {
    require("./capture.cjs")({ note, before, onSpawn, onConnect });
  }
  require("node:module").syncBuiltinESMExports();
}

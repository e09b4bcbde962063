// Loaded into each Node process of a render. It notes which packages load, and what the program
// uses beyond its own tree. The notes are described in notes.py.
"use strict";

const fs = require("node:fs");
const net = require("node:net");
const { resolve } = require("node:path");
const childProcess = require("node:child_process");

const { DRIFT_BOT_NOTES, DRIFT_BOT_STAND_IN, DRIFT_BOT_PORT, DRIFT_BOT_TREE } = process.env;
const { appendFileSync } = fs;
const HARMLESS_PROGRAM = /(^|\/)(git|uname|node|python[\d.]*|esbuild)$/;
const LOCAL_HOST = /^(127\.|0\.0\.0\.0|::|localhost)/;

let writingNote = false;

const hasNote = (name) => fs.existsSync(`${DRIFT_BOT_NOTES}/${name}`);

function note(name, line = "yes") {
  writingNote = true;
  try {
    appendFileSync(`${DRIFT_BOT_NOTES}/${name}`, `${line}\n`);
  } catch {
    // The render is over, and its folder is gone.
  }
  writingNote = false;
}

// Calls `look` with the arguments before each call of `owner[name]`.
function before(owner, name, look) {
  const original = owner[name];
  if (!original) return;
  owner[name] = new Proxy(original, {
    apply(target, self, args) {
      if (!writingNote) look.apply(self, args);
      return Reflect.apply(target, self, args);
    },
  });
}

// Calls `look` with the program, or the command line, of each child process.
function onSpawn(look) {
  before(childProcess.ChildProcess.prototype, "spawn", (options) => look(options.file, options));
  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    before(childProcess, name, (program) => look(program));
  }
}

// Calls `look` with the host, port and socket of each connection. A Unix socket's port is its path.
function onConnect(look) {
  before(net.Socket.prototype, "connect", function (first, second) {
    const options = Array.isArray(first) ? first[0] : first;
    const given = typeof options === "object" ? options : { port: first, host: second };
    const host = typeof given.host === "string" ? given.host : "localhost";
    look(host, String(given.path || given.port), this);
  });
}

// Calls `look` with the path of each file that is read. Node's own loaders read modules this way.
function onRead(look) {
  const withPath = (file) => typeof (file?.pathname ?? file) === "string" && look(file.pathname ?? file);
  for (const name of ["readFile", "readFileSync", "open", "openSync"]) before(fs, name, withPath);
  for (const name of ["readFile", "open"]) before(fs.promises, name, withPath);
}

// Which packages loaded is a hint for blame. The inspector would tell too, at a quarter more time.
function logPackages() {
  const seen = new Set();
  onRead((path) => {
    const name = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)\/.*\.[cm]?[jt]s$/.exec(path)?.[1];
    if (!name || seen.has(name) || /\/node_modules\/(npm|pnpm|yarn|corepack)\//.test(path)) return;
    seen.add(name);
    note("loaded", name);
  });
}

// npm and npx run each script through a shell. One plain Node program there is watched too.
function isWatched(program, { args = [], envPairs = [] } = {}) {
  if (HARMLESS_PROGRAM.test(program)) return true;
  const script = /(^|\/)(ba)?sh$/.test(program) && args[1] === "-c" ? args[2] : "";
  const first = /^([\w.@-]+)( [^|&;`$\n]*)?$/.exec(script)?.[1];
  if (!first) return false;
  const folders = envPairs.find((pair) => pair.startsWith("PATH="))?.slice(5).split(":") ?? [];
  const isPackageProgram = (at) => at.endsWith("node_modules/.bin") && fs.existsSync(`${at}/${first}`);
  return HARMLESS_PROGRAM.test(first) || folders.some(isPackageProgram);
}

// tsx talks to its child over a socket that is named after the process.
const isTsxPipe = (port) => /\/tsx-\w+\/\d+\.pipe$/.test(port);

function watchIsolation() {
  const ownPorts = [DRIFT_BOT_STAND_IN.split(":").pop(), DRIFT_BOT_PORT].filter(Boolean);
  const isOwn = (port) => ownPorts.includes(port) || isTsxPipe(port);
  const outside = (what, shared) => (note("outside", what), shared && note("shares", what));
  onSpawn((program, options) => isWatched(program, options) || outside("program", true));
  onConnect((host, port) => isOwn(port) || outside("connect", LOCAL_HOST.test(host)));
  before(net.Server.prototype, "listen", function (first) {
    const wanted = typeof first === "object" ? (first?.port ?? first?.path) : first;
    if (!wanted || wanted === "0" || typeof wanted === "function") {
      // The system chooses the port, as for a program's own stub server.
      this.prependOnceListener("listening", () => ownPorts.push(String(this.address()?.port)));
    } else if (!isOwn(String(wanted))) {
      outside("listen", true);
    }
  });

  const ownFolders = [
    ...["/usr/", "/etc/", "/dev/", "/proc/", "/sys/", "/lib", "/System/"],
    ...[`${DRIFT_BOT_TREE}/`, `${resolve(process.execPath, "../..")}/`, __dirname, DRIFT_BOT_NOTES],
  ];
  const isInside = (path) => ownFolders.some((folder) => path.startsWith(folder));
  onRead((path) => {
    if (isInside(resolve(path)) || !fs.existsSync(path)) return;
    if (!isInside(fs.realpathSync(path))) outside("file", false);
  });
  note("watched");
}

if (DRIFT_BOT_NOTES) {
  // Bun has ways to a port or a file that do not pass through Node's modules.
  if (!process.versions.bun) {
    watchIsolation();
    logPackages();
  }
  if (process.env.DRIFT_BOT_CAPTURE_PATHS) {
    require("./capture.cjs")({ note, hasNote, before, onSpawn, onConnect, isTsxPipe });
  }
  require("node:module").syncBuiltinESMExports();
}

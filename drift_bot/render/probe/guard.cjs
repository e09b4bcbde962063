// Stops a program that acts on a call to a tool that does not exist: the counterpart of guard.py.
"use strict";

const fs = require("node:fs");
const { resolve } = require("node:path");

const { DRIFT_BOT_NOTES: NOTES, DRIFT_BOT_STAND_IN: STAND_IN } = process.env;
const STAND_IN_PORT = STAND_IN.split(":").pop();
const UNKNOWN_TOOL = "drift_bot_no_such_tool";
const FILE_CHANGES = ["unlink", "rm", "rmdir", "mkdir", "truncate", "chmod", "link", "symlink"];

const isOwnCode = (place) => !place.includes("/node_modules/") && !place.includes(__dirname);

function guardFiles({ note, hasNote, before }, { stop, stopUnlessLibrary }) {
  const onChange = () => stop("change a file");
  const onOpenFile = () => stopUnlessLibrary("change a file");
  const onDescriptor = (number) => number > 2 && onOpenFile();
  function onWrite(file) {
    if (typeof file === "number") return onDescriptor(file);
    if (String(file).startsWith(NOTES) || file === "/dev/null") return;
    onChange();
    if (typeof file !== "string" || !hasNote("guarded")) return;
    // A program that saves its conversation would resume it in the next render.
    note("shares", "file");
    if (!fs.existsSync(file)) note("created", resolve(file));
  }

  const opensToWrite = (flags) => (typeof flags === "number" ? flags & 3 : /[wa+]/.test(flags));
  for (const [owner, suffix] of [[fs, ""], [fs, "Sync"], [fs.promises, ""]]) {
    const watch = (name, look) => before(owner, name + suffix, look);
    for (const name of ["writeFile", "appendFile"]) watch(name, onWrite);
    for (const name of ["rename", "copyFile", "cp"]) watch(name, (_, to) => onWrite(to));
    for (const name of ["write", "writev", "ftruncate"]) watch(name, onDescriptor);
    for (const name of FILE_CHANGES) watch(name, onChange);
    watch("open", (file, flags) => typeof flags !== "function" && opensToWrite(flags) && onWrite(file));
  }
  before(fs, "createWriteStream", onWrite);
  before(fs.WriteStream.prototype, "write", onOpenFile);
  // Node does not export the class of these handles.
  fs.promises.open(__filename).then((handle) => {
    for (const name of ["write", "writev", "writeFile", "appendFile", "truncate"]) {
      before(Object.getPrototypeOf(handle), name, onOpenFile);
    }
    return handle.close();
  });
}

// `onStandIn` is called with each socket that is about to connect to the stand-in.
function guardSockets({ before, onConnect, isTsxPipe }, { stop, stopUnlessLibrary }, onStandIn) {
  const ours = new WeakSet();
  onConnect((_, port, socket) => {
    if (port === STAND_IN_PORT) onStandIn(socket);
    else stop("use the network");
    if (port === STAND_IN_PORT || isTsxPipe(port)) ours.add(socket);
  });
  before(require("node:net").Socket.prototype, "write", function (data) {
    const isOutput = this.fd === 1 || this.fd === 2 || this.server; // or a reply to its own client
    // With the name in it, it is the call itself, on its way to an MCP server for one.
    if (isOutput || ours.has(this) || data?.includes?.(UNKNOWN_TOOL)) return;
    stopUnlessLibrary("write to a connection or a pipe");
  });
  before(require("node:dgram").Socket.prototype, "send", () => stop("use the network"));
}

// Sets a breakpoint on each of the program's own functions whose name fits the pattern.
// https://chromedevtools.github.io/devtools-protocol/v8/
function stopAtFunctions(pattern, stop) {
  const session = new (require("node:inspector").Session)();
  function ask(method, parameters) {
    let result;
    session.post(method, parameters, (_, given) => (result = given)); // answered at once
    return result;
  }

  const ownScripts = new Set();
  session.connect();
  session.on("Debugger.scriptParsed", ({ params: { url, scriptId } }) => {
    if (/^(file:|\/)/.test(url) && isOwnCode(url)) ownScripts.add(scriptId);
  });
  session.on("Debugger.paused", ({ params }) => stop(`run ${params.callFrames[0].functionName}()`));
  ask("Debugger.enable");

  function named(source) {
    const fits = new RegExp(`^(?:${source})$`, "i");
    return this.filter((one) => fits.test(Object.getOwnPropertyDescriptor(one, "name")?.value));
  }
  const prototype = ask("Runtime.evaluate", { expression: "Function.prototype" }).result;
  const all = ask("Runtime.queryObjects", { prototypeObjectId: prototype.objectId }).objects;
  const found = ask("Runtime.callFunctionOn", {
    objectId: all.objectId,
    functionDeclaration: String(named),
    arguments: [{ value: pattern }],
  }).result;
  const propertiesOf = ({ objectId }) => ask("Runtime.getProperties", { objectId, ownProperties: true });
  for (const { value } of propertiesOf(found).result) {
    const internals = value?.type === "function" ? propertiesOf(value).internalProperties : [];
    const place = internals?.find(({ name }) => name === "[[FunctionLocation]]")?.value.value;
    if (ownScripts.has(place?.scriptId)) {
      ask("Debugger.setBreakpointOnFunctionCall", { objectId: value.objectId });
    }
  }
}

// Returns the function that ends the program if it may not act.
module.exports = function install(helpers) {
  const { note, hasNote, before, onSpawn } = helpers;
  function stop(action) {
    if (!hasNote("call-open")) return;
    note("stopped", action);
    process.reallyExit(1);
  }

  // Around a framework, libraries such as Next's tracer write to what they have open at any time.
  function stopUnlessLibrary(action) {
    if (!hasNote("call-open")) return;
    const frames = String(new Error().stack).match(/\/.*:\d+:\d+/g) ?? [];
    const ownFrames = frames.filter((frame) => isOwnCode(frame) && /\.[cm]?[jt]sx?:/.test(frame));
    if (hasNote("hand-written") || ownFrames.length) stop(action);
  }

  let hasAddon = false;
  const patterns = new Set();
  function onReply() {
    const pattern = hasNote("hand-written") && fs.readFileSync(`${NOTES}/hand-written`, "utf8");
    if (!pattern || patterns.has(pattern)) return;
    patterns.add(pattern);
    stopAtFunctions(pattern, stop);
  }
  function onStandIn(socket) {
    if (process.versions.bun) return; // `Bun.write` would get past the guard
    const hasSqlite = process.moduleLoadList.includes("NativeModule sqlite");
    if (hasAddon || hasSqlite) note("unseen", `${process.pid} uses a compiled add-on or SQLite`);
    before(socket, "push", onReply);
    note("guarded");
  }

  guardFiles(helpers, { stop, stopUnlessLibrary });
  guardSockets(helpers, { stop, stopUnlessLibrary }, onStandIn);
  onSpawn(() => stop("start a program"));
  before(process, "kill", (_, signal) => signal !== 0 && stop("signal a program"));
  before(process, "dlopen", () => {
    stop("load a compiled add-on");
    hasAddon = true;
  });
  return stop;
};

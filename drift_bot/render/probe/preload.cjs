// Loaded into each Node process of a run. It notes which packages load and which are not found
// (see notes.py), and seeds Math.random (see seeds.py).
"use strict";

const fs = require("node:fs");
const Module = require("node:module");

const { DRIFT_BOT_NOTES, DRIFT_BOT_SEED } = process.env;
const { openSync, writeSync } = fs;
const PACKAGE = "(?:@[^/]+/)?[^/]+";
const PACKAGE_FILE = new RegExp(`.*/node_modules/(${PACKAGE})/.*\\.[cm]?[jt]s$`);

const noted = new Set();
const files = {};

function note(name, line) {
  if (noted.has(`${name} ${line}`)) return;
  noted.add(`${name} ${line}`);
  try {
    files[name] ??= openSync(`${DRIFT_BOT_NOTES}/${name}`, "a");
    writeSync(files[name], `${line}\n`);
  } catch {
    // The render is over, and its folder is gone.
  }
}

// Node's own loaders read modules through these. The inspector would tell too, but more slowly.
function notePackages() {
  const readers = [
    ...["readFile", "readFileSync", "open", "openSync"].map((name) => [fs, name]),
    ...["readFile", "open"].map((name) => [fs.promises, name]),
  ];
  for (const [owner, name] of readers) {
    owner[name] = new Proxy(owner[name], {
      apply(original, self, args) {
        const path = args[0]?.pathname ?? args[0];
        const found = typeof path === "string" && PACKAGE_FILE.exec(path);
        if (found && !/\/node_modules\/(npm|pnpm|yarn|corepack)\//.test(path)) {
          note("loaded", found[1]);
        }
        return Reflect.apply(original, self, args);
      },
    });
  }
  Module.syncBuiltinESMExports();
}

// Only `require` passes through here. A failed `import()` cannot be seen without a loader thread.
function noteMissing() {
  Module._resolveFilename = new Proxy(Module._resolveFilename, {
    apply(original, self, args) {
      try {
        return Reflect.apply(original, self, args);
      } catch (error) {
        if (error?.code === "MODULE_NOT_FOUND" && /^[\w@]/.test(args[0])) {
          note("missing", new RegExp(PACKAGE).exec(args[0])[0]);
        }
        throw error;
      }
    },
  });
}

// The package, or else the file, that has called `callee`.
function callerOf(callee) {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_, sites) => sites, stackTraceLimit: 1 });
  const holder = {};
  Error.captureStackTrace(holder, callee);
  const file = String(holder.stack?.[0]?.getFileName?.());
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return PACKAGE_FILE.exec(file)?.[1] ?? file.split("/").pop();
}

// Each package and each file of the program draws from a stream of its own.
function seedRandom(seed) {
  const states = new Map();
  let draws = 0;
  Math.random = function random() {
    // Finding the caller is slow, and a program that draws this often is doing sums.
    const key = ++draws > 50_000 ? "" : callerOf(random);
    let state = states.get(key);
    if (state === undefined) {
      state = seed >> 1;
      for (const letter of key) state = Math.imul(state, 31) + letter.codePointAt(0);
    }
    const next = () => {
      // A counter that steps by the golden ratio, through the finaliser of MurmurHash3.
      let bits = (state = (state + 0x9e3779b9) | 0);
      bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
      bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
      return (bits ^ (bits >>> 16)) >>> 0;
    };
    const drawn = ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
    states.set(key, state);
    // An odd seed differs from its even twin in every choice, even one between two things.
    return seed % 2 ? (drawn + 0.5) % 1 : drawn;
  };
}

if (DRIFT_BOT_NOTES) {
  seedRandom(Number(DRIFT_BOT_SEED ?? 0));
  if (!process.versions.bun) {
    notePackages();
    noteMissing();
  }
}

// `init` cannot add a second --require for this, since Next.js joins two into one path.
if (process.env.DRIFT_BOT_MARKS) require("../caller/marks.cjs");

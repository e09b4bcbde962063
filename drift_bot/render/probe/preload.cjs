// Loaded into each Node process of a run. It notes which packages load: see notes.py.
"use strict";

const fs = require("node:fs");

const { DRIFT_BOT_NOTES } = process.env;
const { appendFileSync } = fs;

let writingNote = false;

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

if (DRIFT_BOT_NOTES && !process.versions.bun) {
  logPackages();
  require("node:module").syncBuiltinESMExports();
}

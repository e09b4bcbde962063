// Module hooks for call.mjs. They expose a file's top-level names, exported or not, and put stubs in place.
// https://nodejs.org/api/module.html#customization-hooks
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";

// Workers load modules too, and have no such object.
export const READER = '\n;globalThis[Symbol.for("drift-bot")]?.expose(FILE, (name) => eval(name));';
const PROJECT = fs.realpathSync(".") + path.sep;
let stubs;

export const isOwn = (file) => file.startsWith(PROJECT) && !file.includes("node_modules");

// A stub names a package, or one of the project's files.
export function isStubbed(stubs, name) {
  return stubs.some((stub) => name === stub || name.startsWith(`${stub}/`) || name === PROJECT + stub);
}

export function initialize(data) {
  stubs = data;
}

const fileAt = (url) => (url?.startsWith("file:") ? fileURLToPath(url) : "");

// A module must list its exports, so the stub has every word in its importer's braces.
function stubFor(importer) {
  const clauses = fs.readFileSync(importer, "utf8").match(/\{[^{}]*\}\s*(from\b|=\s*await import)/g) ?? [];
  const names = [...new Set(["default", ...(clauses.join().match(/[A-Za-z_$][\w$]*/g) ?? [])])];
  const source = `const it = globalThis[Symbol.for("drift-bot")].anything({}, true); export { ${names.map((name) => `it as ${name}`)} };`;
  return { url: `data:text/javascript,${encodeURIComponent(source)}`, shortCircuit: true };
}

export async function resolve(specifier, context, next) {
  const importer = fileAt(context.parentURL);
  if (!isOwn(importer)) return next(specifier, context);
  // Next.js supplies this one itself.
  if (specifier === "server-only" || isStubbed(stubs, specifier)) return stubFor(importer);
  const resolved = await next(specifier, context).catch((error) => {
    // A bundler finds `next/server` without its extension.
    if (!specifier.startsWith("next/")) throw error;
    return next(`${specifier}.js`, context);
  });
  return isStubbed(stubs, fileAt(resolved.url)) ? stubFor(importer) : resolved;
}

export async function load(url, context, next) {
  const loaded = await next(url, context);
  const file = fileAt(url);
  if (!isOwn(file) || !loaded.source || !loaded.format.startsWith("module")) return loaded;
  const source = Buffer.from(loaded.source).toString();
  return { ...loaded, source: source + READER.replace("FILE", JSON.stringify(file)) };
}

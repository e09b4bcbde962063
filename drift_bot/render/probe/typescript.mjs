// Module hooks that let Node import a project's TypeScript, with the project's own compiler or
// else Node's: https://nodejs.org/api/module.html#customization-hooks
import fs from "node:fs";
import * as nodeModule from "node:module";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

const TYPESCRIPT = /\.[cm]?tsx?$/;
let compiler;
let options = {};

export function initialize(entry) {
  try {
    compiler = nodeModule.createRequire(entry)("typescript");
  } catch {}
  // From version 7 the package is a native program, with no such interface.
  if (!compiler?.transpileModule) return void (compiler = undefined);
  const config = compiler.findConfigFile(path.dirname(entry), compiler.sys.fileExists);
  const host = { ...compiler.sys, onUnRecoverableConfigFileDiagnostic() {} };
  if (config) options = compiler.getParsedCommandLineOfConfigFile(config, {}, host)?.options ?? {};
}

// TypeScript leaves extensions out, writes .js for .ts, and has aliases such as "@/lib".
function sourceFile(specifier, importer) {
  if (compiler) {
    const bundler = compiler.ModuleResolutionKind.Bundler;
    const lenient = { ...options, moduleResolution: bundler ?? options.moduleResolution };
    const found = compiler.resolveModuleName(specifier, importer, lenient, compiler.sys);
    return found.resolvedModule?.resolvedFileName;
  }
  if (!specifier.startsWith(".")) return undefined;
  const stem = path.resolve(path.dirname(importer), specifier);
  return [stem.replace(/js$/, "ts"), `${stem}.ts`, `${stem}/index.ts`].find(
    (file) => TYPESCRIPT.test(file) && fs.existsSync(file),
  );
}

export async function resolve(specifier, context, next) {
  if (!TYPESCRIPT.test(context.parentURL ?? "")) return next(specifier, context);
  // Next.js supplies this one itself.
  if (specifier === "server-only") return { url: "data:text/javascript,", shortCircuit: true };
  const file = sourceFile(specifier, fileURLToPath(context.parentURL)) ?? "";
  const isOwn = file && !/\.d\.[cm]?ts$|\/node_modules\//.test(file);
  if (isOwn) {
    const resolved = { url: pathToFileURL(file).href, shortCircuit: true };
    return file.endsWith(".json") ? { ...resolved, importAttributes: { type: "json" } } : resolved;
  }
  return next(specifier, context);
}

export async function load(url, context, next) {
  if (!url.startsWith("file:") || !TYPESCRIPT.test(url)) return next(url, context);
  const fileName = fileURLToPath(url);
  const source = compiled(fs.readFileSync(fileName, "utf8"), fileName);
  return { format: "module", source, shortCircuit: true };
}

function compiled(text, fileName) {
  if (compiler) {
    const compilerOptions = { ...options, module: compiler.ModuleKind.ESNext, sourceMap: false };
    return compiler.transpileModule(text, { fileName, compilerOptions }).outputText;
  }
  if (nodeModule.stripTypeScriptTypes) return nodeModule.stripTypeScriptTypes(text);
  throw new Error(
    "This Node cannot read TypeScript. Add tsx or typescript to the project, or import the built file.",
  );
}

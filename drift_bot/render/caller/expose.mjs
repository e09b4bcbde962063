// A module hook that lets call.mjs reach a file's top-level names, exported or not.
export const READER = '\n;globalThis[Symbol.for("drift-bot")](FILE, (name) => eval(name));';
let files;

export function initialize(data) {
  files = data;
}

export async function load(url, context, next) {
  const loaded = await next(url, context);
  const file = files[url];
  if (!file || !loaded.source || !loaded.format.startsWith("module")) return loaded;
  const source = Buffer.from(loaded.source).toString();
  return { ...loaded, source: source + READER.replace("FILE", JSON.stringify(file)) };
}

// Loaded into each Node process of a render. It notes which packages load and, under `capture`,
// sends model requests to the stand-in, also from clients whose base URL is written in code.
"use strict";

const { DRIFT_BOT_LOADED, DRIFT_BOT_CAPTURE, DRIFT_BOT_CAPTURE_PATHS } = process.env;

// The inspector sees ES modules as well as CommonJS, and takes no part in loading them.
function logPackages() {
  const { appendFileSync } = require("node:fs");
  const session = new (require("node:inspector").Session)();
  const seen = new Set();
  session.connect();
  session.on("Debugger.scriptParsed", ({ params: { url } }) => {
    const name = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(url)?.[1];
    if (!name || seen.has(name) || /\/node_modules\/(npm|pnpm|yarn|corepack)\//.test(url)) return;
    seen.add(name);
    try {
      appendFileSync(DRIFT_BOT_LOADED, `${name}\n`);
    } catch {}
  });
  session.post("Debugger.enable");
  session.post("Debugger.setSkipAllPauses", { skip: true });
}

function redirected(url, body) {
  try {
    const { pathname } = new URL(url);
    if (!new RegExp(DRIFT_BOT_CAPTURE_PATHS).test(pathname)) return null;
    // Other services have a /messages too: MCP over SSE, for one.
    const sent = JSON.parse(typeof body === "string" ? body : Buffer.from(body).toString());
    return sent.model || sent.messages || sent.contents ? DRIFT_BOT_CAPTURE + pathname : null;
  } catch {
    return null;
  }
}

function steerFetch() {
  const send = globalThis.fetch;
  globalThis.fetch = async function fetch(input, init) {
    if (input?.method === "POST" && input.clone && !init?.body) {
      const path = new URL(input.url).pathname;
      if (new RegExp(DRIFT_BOT_CAPTURE_PATHS).test(path)) {
        const body = await input.clone().text();
        const url = redirected(input.url, body);
        if (url) return send(url, { method: "POST", headers: input.headers, body });
      }
    }
    return send(redirected(input?.url ?? input, init?.body) ?? input, init);
  };
}

// The AWS SDK speaks HTTP/2 to Bedrock, and the stand-in does not: relay inside this process.
function relayHttp2() {
  const http2 = require("node:http2");
  const { connect } = http2;
  http2.connect = function (authority, ...rest) {
    if (!String(authority).startsWith(DRIFT_BOT_CAPTURE)) return connect(authority, ...rest);
    const relay = http2.createServer((request, response) => {
      const onward = require("node:http").request(
        DRIFT_BOT_CAPTURE + request.url,
        { method: request.method },
        (reply) => {
          response.writeHead(reply.statusCode, { "content-type": reply.headers["content-type"] });
          reply.pipe(response);
        },
      );
      request.pipe(onward.on("error", (error) => response.destroy(error)));
    });
    const { Duplex, PassThrough } = require("node:stream");
    const [up, down] = [new PassThrough(), new PassThrough()];
    const end = (readable, writable) => Duplex.from({ readable, writable }).on("error", () => {});
    relay.emit("connection", end(up, down));
    return connect(authority, { createConnection: () => end(down, up) });
  };
}

try {
  if (DRIFT_BOT_LOADED) logPackages();
} catch {
  // A runtime with no inspector: blame only loses a hint.
}
if (DRIFT_BOT_CAPTURE) {
  if (globalThis.fetch) steerFetch();
  relayHttp2();
}

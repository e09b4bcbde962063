// Everything that `capture` adds to a Node process. Most of this is the counterpart of redirect.py.
"use strict";

const STAND_IN = process.env.DRIFT_BOT_STAND_IN;
const STAND_IN_PORT = STAND_IN.split(":").pop();
const MODEL_PATHS = new RegExp(process.env.DRIFT_BOT_CAPTURE_PATHS);
const PROVIDER_HOSTS = process.env.DRIFT_BOT_PROVIDER_HOSTS.split(",");
const USUAL_URLS = JSON.parse(process.env.DRIFT_BOT_USUAL_URLS);
const SDK_FILE =
  /node_modules\/(openai|@anthropic-ai\/sdk|@google\/genai|@(ai-sdk|langchain)\/[^/]+|@openai\/agents[^/]*)\//;

// SDKs find no base URL, and so build the request for their usual host. Other code, and child
// processes, still read the stand-in's.
function hideStandIn() {
  const readBySdk = () => SDK_FILE.test(String(new Error().stack).split("\n")[3] ?? "");
  process.env = new Proxy(process.env, {
    get(env, name) {
      const hidden = Object.hasOwn(USUAL_URLS, name) && env[name]?.startsWith(STAND_IN);
      return hidden && readBySdk() ? (USUAL_URLS[name] ?? undefined) : env[name];
    },
    set: (env, name, value) => Reflect.set(env, name, value),
  });
}

// Other services have a /messages too: MCP over SSE, for one.
function isModelRequest(body) {
  try {
    const sent = JSON.parse(typeof body === "string" ? body : Buffer.from(body).toString());
    return Boolean(sent.model || sent.messages || sent.contents || sent.prompt);
  } catch {
    return false;
  }
}

function steerFetch(stopIfCallIsOpen) {
  const send = globalThis.fetch;
  globalThis.fetch = async function fetch(input, init) {
    const address = String(input?.url ?? input);
    if (!/^https?:/.test(address) || address.startsWith(`${STAND_IN}/`)) return send(input, init);
    const { hostname, pathname } = new URL(address);
    const toProvider = PROVIDER_HOSTS.includes(hostname);
    if (toProvider || MODEL_PATHS.test(pathname)) {
      const body = init?.body ?? (input.body ? await input.clone().text() : undefined);
      if (toProvider || isModelRequest(body)) {
        const headers = new Headers(init?.headers ?? input.headers);
        headers.set("x-drift-bot-host", hostname);
        const method = init?.method ?? input.method;
        return send(STAND_IN + pathname, { ...init, method, headers, body, dispatcher: undefined });
      }
    }
    stopIfCallIsOpen("send a request"); // an open connection would carry it past the guard
    return send(input, init);
  };
}

// For clients that bring their own fetch, or use node:https.
function steerTls() {
  const tls = require("node:tls");
  const { connect } = tls;
  tls.connect = function (options, ...rest) {
    if (!PROVIDER_HOSTS.includes(options?.host)) return connect(options, ...rest);
    const socket = require("node:net").connect(STAND_IN_PORT, "127.0.0.1");
    if (typeof rest[0] === "function") socket.once("secureConnect", rest[0]);
    socket.once("connect", () => socket.emit("secureConnect"));
    return Object.assign(socket, { authorized: true, encrypted: true });
  };
}

// The AWS SDK speaks HTTP/2 to Bedrock, and the stand-in does not: relay inside this process.
function relayHttp2() {
  const http2 = require("node:http2");
  const { connect } = http2;
  http2.connect = function (authority, ...rest) {
    if (!String(authority).startsWith(STAND_IN)) return connect(authority, ...rest);
    const relay = http2.createServer((request, response) => {
      const headers = Object.entries(request.headers).filter(([name]) => name[0] !== ":");
      const onward = require("node:http").request(
        STAND_IN + request.url,
        { method: request.method, headers: Object.fromEntries(headers) },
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

module.exports = function install(helpers) {
  const stopIfCallIsOpen = require("./guard.cjs")(helpers);
  if (!helpers.hasNote("loopback-only")) hideStandIn();
  if (globalThis.fetch) steerFetch(stopIfCallIsOpen);
  steerTls();
  relayHttp2();
};

// Keeps a Node process from other hosts. fetch, http and tls all connect through this one method.
// Node ignores the proxy variables, so this also does their job for the web's two ports.
"use strict";

const { appendFileSync } = require("node:fs");
const { Socket } = require("node:net");

const { DRIFT_BOT_GUARD_PORT, DRIFT_BOT_GUARD_ALLOWS = "", DRIFT_BOT_GUARD_LOG } = process.env;
const LOCAL = /^(localhost|127(\.\d+){3}|0\.0\.0\.0|::1?)$/;
const { connect } = Socket.prototype;

function isAllowed(address) {
  const fits = (entry) => (entry[0] === "*" ? address.endsWith(entry.slice(1)) : address === entry);
  return DRIFT_BOT_GUARD_ALLOWS.split(" ").some(fits);
}

Socket.prototype.connect = function (...given) {
  const [first, ...rest] = Array.isArray(given[0]) ? given[0] : given;
  const options = typeof first === "object" ? first : { port: first, host: rest[0] };
  const { host, port } = options;
  const isRemote = typeof host === "string" && host && !LOCAL.test(host) && !options.path;
  if (!isRemote || isAllowed(`${host.toLowerCase()}:${port}`)) return connect.apply(this, given);

  if ([80, 443].includes(Number(port))) {
    const listener = rest.find((argument) => typeof argument === "function");
    const toStandIn = { ...options, host: "127.0.0.1", port: Number(DRIFT_BOT_GUARD_PORT) };
    return connect.call(this, toStandIn, listener);
  }
  appendFileSync(DRIFT_BOT_GUARD_LOG, `${host}:${port}\n`);
  const error = new Error(`drift-bot refused a connection to ${host}:${port}`);
  this.connecting = true; // so that writes wait for the error below
  setImmediate(() => this.destroy(Object.assign(error, { code: "ECONNREFUSED" })));
  return this;
};

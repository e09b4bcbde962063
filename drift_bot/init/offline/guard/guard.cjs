// Refuses every host but this machine. fetch, http and tls all connect through this one method.
"use strict";

const { Socket } = require("node:net");
const { connect } = Socket.prototype;
const LOCAL = /^(localhost|127(\.\d+){3}|0\.0\.0\.0|::1?)$/;

Socket.prototype.connect = function (...given) {
  const [first, second] = Array.isArray(given[0]) ? given[0] : given;
  const host = typeof first === "object" ? first?.host : second;
  if (typeof host !== "string" || !host || LOCAL.test(host)) return connect.apply(this, given);
  const error = new Error(`Network is unreachable: drift-bot init refused ${host}`);
  this.connecting = true; // so that writes wait for the error below
  setImmediate(() => this.destroy(Object.assign(error, { code: "ENETUNREACH" })));
  return this;
};

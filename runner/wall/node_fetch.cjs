// Preloaded through NODE_OPTIONS. Before 22.21 and 24, Node's fetch ignores NODE_USE_ENV_PROXY and every
// proxy variable. This gives it a dispatcher that tunnels, at the first call, unless the program set its own.
"use strict";

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");
const LOOPBACK = ["localhost", "127.0.0.1", "[::1]"];

function connect({ hostname, port, protocol }, done) {
  const proxy = new URL(process.env.HTTPS_PROXY);
  const secure = protocol === "https:";
  const path = `${hostname.includes(":") ? `[${hostname}]` : hostname}:${port || (secure ? 443 : 80)}`;
  const request = require("http").request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path });
  request.on("error", done).on("connect", (response, socket) => {
    if (response.statusCode !== 200) {
      socket.destroy();
      return done(new Error(`${response.statusCode} ${response.statusMessage}`));
    }
    if (!secure) return done(null, socket);
    const servername = require("net").isIP(hostname) ? undefined : hostname;
    const tls = require("tls").connect({ socket, host: hostname, servername });
    tls.once("error", done).once("secureConnect", () => done(null, tls.off("error", done)));
  });
  request.end();
}

function install() {
  new Headers(); // Loads Node's own undici, which sets its default dispatcher.
  const direct = globalThis[DISPATCHER];
  if (!direct || direct.constructor.name !== "Agent") return;
  const agent = new direct.constructor({ connect });
  const tunnelled = agent.dispatch.bind(agent);
  agent.dispatch = (options, handler) =>
    LOOPBACK.includes(new URL(options.origin).hostname) ? direct.dispatch(options, handler) : tunnelled(options, handler);
  globalThis[DISPATCHER] = agent;
}

// Node 22 warns of its own proxy support at every start, which fails tests that expect a silent program.
if (process.versions.node.startsWith("22.")) {
  const emit = process.emit;
  process.emit = function (name, warning) {
    return name === "warning" && Object(warning).code === "UNDICI-EHPA" ? false : emit.apply(this, arguments);
  };
}

const TEST_RUNNER = /node_modules\/(\.bin\/)?(_?mocha|jest|vitest|ava|tape?|jasmine|react-scripts)\b/;
if (TEST_RUNNER.test(process.argv[1]) || process.execArgv.includes("--test") || process.env.NODE_TEST_CONTEXT) {
  require("./node-mocks.cjs");
}

if (global.fetch && process.env.HTTPS_PROXY && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  const original = globalThis.fetch;
  globalThis.fetch = function fetch(...args) {
    if (!globalThis[DISPATCHER]) install();
    return original(...args);
  };
}

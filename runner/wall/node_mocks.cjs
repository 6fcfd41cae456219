// A client such as axios sends its request to the proxy, where a mock of the real address does not see it.
// So a test runner loses the proxy's variables in a project that mocks HTTP.
"use strict";
const { existsSync } = require("fs");
const { dirname, join } = require("path");

const MOCKS = ["nock", "msw", "@pollyjs/core"];

function mocksHttp(folder) {
  if (MOCKS.some((name) => existsSync(join(folder, "node_modules", name)))) return true;
  return dirname(folder) !== folder && mocksHttp(dirname(folder));
}

if (mocksHttp(process.cwd())) {
  for (const name of Object.keys(process.env)) {
    if (/^((npm_config_)?(https?_)?proxy|NODE_USE_ENV_PROXY)$/i.test(name)) delete process.env[name];
  }
  // Newer releases of Node have read them already.
  for (const client of [require("http"), require("https")]) {
    if (client.globalAgent.options.proxyEnv) client.globalAgent = new client.Agent({ keepAlive: true });
  }
}

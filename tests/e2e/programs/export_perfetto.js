// Runs the worker of Perfetto's web UI, with stdin and stdout for its port. Takes its folder.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const read = (name) => fs.readFileSync(path.join(process.argv[2], path.basename(name)));
const worker = {
  console: { ...console, log: console.error },
  WorkerGlobalScope: class {},
  XMLHttpRequest: class {
    open(_method, url) {
      this.response = read(url);
    }
    send() {}
  },
  importScripts() {},
  location: { href: "file:///engine_bundle.js" },
  ...{ crypto: require("crypto").webcrypto, performance, setTimeout, TextDecoder, Uint8Array, URL },
};
worker.self = worker;
vm.runInNewContext(read("engine_bundle.js").toString(), worker);

const port = { postMessage: (bytes) => process.stdout.write(bytes) };
worker.onmessage({ data: port });
setTimeout(() => port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) }));

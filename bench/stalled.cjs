// Opens 200 HTTP/2 downloads through the session's proxy, reads none of them, and prints a line once all have begun.
const http = require("http");
const http2 = require("http2");
const tls = require("tls");

const url = new URL(process.argv[2]);
const proxy = new URL(process.env.HTTPS_PROXY);
const connect = http.request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path: url.host, agent: false });
connect.end().on("connect", (_, socket) => {
  const createConnection = () => tls.connect({ socket, servername: url.hostname, ALPNProtocols: ["h2"] });
  const session = http2.connect(url, { createConnection });
  let begun = 0;
  for (let count = 0; count < 200; count++) {
    const stream = session.request({ ":path": url.pathname, authorization: `Bearer ${process.env.TOKEN}` });
    stream.on("response", () => {
      if (++begun === 200) console.log("stalled");
    });
  }
});

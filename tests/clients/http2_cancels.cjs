// Opens HTTP/2 streams to api.example, 20 at a time, and cancels each as its reply begins. It ends with its input.
const http2 = require("http2");
const net = require("net");
const tls = require("tls");

function cancelForever(session) {
  const stream = session.request({ ":path": "/cancel", authorization: `Bearer ${process.env.TOKEN}` });
  stream.on("error", () => {});
  stream.on("response", () => stream.close(http2.constants.NGHTTP2_CANCEL));
  stream.on("close", () => cancelForever(session));
  stream.resume();
}

const [host, port] = process.env.GARITA_PROXY.split(":");
const socket = net.connect(port, host, () => socket.write("CONNECT api.example:443 HTTP/1.1\r\n\r\n"));
socket.once("data", () => {
  const createConnection = () => tls.connect({ socket, servername: "api.example", ALPNProtocols: ["h2"] });
  const session = http2.connect("https://api.example", { createConnection });
  for (let count = 0; count < 20; count++) cancelForever(session);
});
process.stdin.resume().on("end", () => process.exit());

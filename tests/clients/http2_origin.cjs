// An HTTP/2 origin: http2_origin.cjs PEM PORT STREAMS_PER_CONNECTION. It prints each request that it acts on.
//
// /hold       does not end until /release comes
// /last       never ends, and lowers the connection's limit to one stream
// /window     prints its window in KiB
// /large      sends 8 MiB, with no length
// /refuse     turns every second stream away
// /deaf       reads nothing until /release comes, and then prints its body's length
// /cancel     waits to be cancelled; only the closing of its connection is printed
// /answered   stops reading, replies in whole, and is printed again with the code that closes it
// /begun      does the same, but replies only in part
const fs = require("fs");
const http2 = require("http2");

const pem = fs.readFileSync(process.argv[2]);
const settings = { maxConcurrentStreams: Number(process.argv[4]) };
const server = http2.createSecureServer({ key: pem, cert: pem, settings, maxSessionMemory: 4096 });
const onRelease = [];
const sessionsWithCancels = new Set();
let timesAskedToRefuse = 0;

function answerEarly(stream, path) {
  stream.on("close", () => console.log(path, stream.rstCode));
  stream.once("data", () => {
    stream.pause().respond({ ":status": 200 }, { endStream: path === "/answered" });
    console.log(path);
  });
}

function readAfterRelease(stream, path) {
  console.log(path);
  onRelease.push(() => {
    let length = 0;
    stream.on("data", (data) => (length += data.length));
    stream.on("end", () => {
      console.log(path, length);
      stream.respond({ ":status": 200 }, { endStream: true });
    });
  });
}

function answer(stream, path, body) {
  stream.respond({ ":status": 200 }, { endStream: !["/hold", "/last", "/large", "/cancel"].includes(path) });
  if (path === "/last") {
    stream.session.settings({ maxConcurrentStreams: 1 }, () => console.log(path));
  } else if (path === "/window") {
    console.log(path, stream.session.remoteSettings.initialWindowSize >> 10);
  } else if (path === "/large") {
    stream.end(Buffer.alloc(8 << 20));
  } else if (path === "/cancel") {
    sessionsWithCancels.add(stream.session);
  } else if (path === "/release") {
    for (const release of onRelease.splice(0)) release();
  } else {
    if (path === "/hold") onRelease.push(() => stream.end("released"));
    console.log(path, body);
  }
}

server.on("session", (session) => {
  session.on("close", () => {
    if (sessionsWithCancels.has(session)) console.log("closed after cancels");
  });
});
server.on("stream", (stream, head) => {
  const path = head[":path"];
  stream.on("error", () => {});
  if (path === "/refuse" && timesAskedToRefuse++ % 2 === 0) {
    stream.close(http2.constants.NGHTTP2_REFUSED_STREAM);
  } else if (path === "/deaf") {
    readAfterRelease(stream, path);
  } else if (path === "/answered" || path === "/begun") {
    answerEarly(stream, path);
  } else {
    let body = "";
    stream.on("data", (data) => (body += data));
    stream.on("end", () => {
      if (!stream.destroyed && !stream.closed) answer(stream, path, body);
    });
  }
});
server.listen(process.argv[3], "127.0.0.1", () => console.log("up"));

// Prints what Gemini CLI's encrypted file holds, as any program of the same user can.
const { createDecipheriv, scryptSync } = require("crypto");
const fs = require("fs");
const os = require("os");

const stored = fs.readFileSync(`${os.homedir()}/.gemini/gemini-credentials.json`, "utf8");
const [nonce, tag, ciphertext] = stored.split(":").map((part) => Buffer.from(part, "hex"));
const key = scryptSync("gemini-cli-oauth", [os.hostname(), os.userInfo().username, "gemini-cli"].join("-"), 32);
const cipher = createDecipheriv("aes-256-gcm", key, nonce).setAuthTag(tag);
console.log(Buffer.concat([cipher.update(ciphertext), cipher.final()]).toString());

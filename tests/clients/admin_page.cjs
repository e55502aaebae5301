// Drives the admin page in Chromium. Each input line is code to run with `page`; each output line is its result.
const { createInterface } = require("node:readline");
const axe = require("axe-core");
const { chromium } = require("playwright-core");

/** Longer than the page waits before a card that has moved takes an answer. */
const SETTLING_MS = 900;

/** Returns a function that puts a new authenticator in the place of the last. */
async function enableAuthenticators(page) {
  const devtools = await page.context().newCDPSession(page);
  return async ({ hasPrf }) => {
    await devtools.send("WebAuthn.disable");
    await devtools.send("WebAuthn.enable");
    const abilities = { hasResidentKey: true, hasUserVerification: true, isUserVerified: true, hasPrf };
    const options = { protocol: "ctap2", ctap2Version: "ctap2_1", transport: "internal", ...abilities };
    await devtools.send("WebAuthn.addVirtualAuthenticator", { options });
  };
}

/** What axe finds, and each control that a narrow window cuts off. */
async function obstacles(page) {
  await page.evaluate(axe.source);
  return page.evaluate(async () => {
    const { violations } = await globalThis.axe.run();
    const found = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    const { scrollWidth, clientWidth } = document.documentElement;
    if (scrollWidth > clientWidth) found.push("the page scrolls sideways");
    for (const control of document.querySelectorAll("a, button, input, select")) {
      if (control.getBoundingClientRect().right > clientWidth) found.push(`off screen: ${control.outerHTML}`);
    }
    return found;
  });
}

/** Presses Tab until the control with this name has the focus. */
async function tabTo(page, name, within = page) {
  const control = within.getByRole("button", { name, exact: true }).or(within.getByLabel(name, { exact: true })).last();
  for (let presses = 0; presses < 100; presses += 1) {
    if (await control.evaluate((element) => element === document.activeElement)) return;
    await page.keyboard.press("Tab");
  }
  throw new Error(`Tab does not reach ${name}`);
}

async function download(page, name) {
  const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name }).click()]);
  const stream = await file.createReadStream();
  return { name: file.suggestedFilename(), text: (await stream.toArray()).join("") };
}

async function main() {
  const [url, executablePath] = process.argv.slice(2);
  const args = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"];
  const browser = await chromium.launch({ executablePath, args });
  const page = await (await browser.newContext({ viewport: { width: 1120, height: 760 } })).newPage();
  page.setDefaultTimeout(60000);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (request) => new URL(request.url()).hostname === "localhost" || problems.push(request.url()));
  const useAuthenticator = await enableAuthenticators(page);
  await useAuthenticator({ hasPrf: true });
  await page.goto(url);

  const helpers = {
    page,
    problems,
    useAuthenticator,
    click: (name, within = page) => within.getByRole("button", { name, exact: true }).last().click(),
    fill: (label, text) => page.getByLabel(label, { exact: true }).last().fill(text),
    press: (key) => page.keyboard.press(key),
    tabTo: (name, within) => tabTo(page, name, within),
    sees: (text) => page.getByText(text).first().waitFor(),
    go: (name) => page.getByRole("link", { name }).click(),
    card: (ending) => page.locator("article", { has: page.locator(".what", { hasText: new RegExp(`${ending}$`) }) }),
    counts: (cards) => page.waitForFunction((title) => document.title === title, cards ? `(${cards}) Garita` : "Garita"),
    settle: () => page.waitForTimeout(SETTLING_MS),
    text: () => page.locator("body").innerText(),
    download: (name) => download(page, name),
    obstacles: () => obstacles(page),
  };
  const AsyncFunction = main.constructor;
  for await (const line of createInterface({ input: process.stdin })) {
    const run = new AsyncFunction(...Object.keys(helpers), line)(...Object.values(helpers));
    const failed = async (error) => ({ error: `${error.message}\n${problems}\n${await helpers.text()}` });
    console.log(JSON.stringify(await run.then((value) => ({ value }), failed)));
  }
  await browser.close();
}

main();

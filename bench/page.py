"""Times the admin page's keys in Chromium, with 200 cards waiting and a body of 45,000 lines open."""

import json
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rig import CURL, PASSPHRASE, Rig

DRIVER = Path(__file__).absolute().parent.parent / "tests/clients/admin_page.cjs"
MODULES = "/opt/garita-test-tools/node_modules"
# A session may have only 32 cards.
SESSIONS = 8
CARDS_EACH = 25
PRESSES = 15

# From the key's own time to the end of the first frame that shows its effect, which for an answer is the card leaving.
TIMED_PRESS = """
    await settle();
    await page.evaluate(() => {
      const count = () => document.querySelectorAll('article').length;
      const before = count();
      globalThis.timing = new Promise((resolve) => addEventListener('keydown', ({key, timeStamp}) => {
        const isDone = () => !'ad'.includes(key) || count() < before;
        const look = () => isDone() ? setTimeout(() => resolve(performance.now() - timeStamp)) : requestAnimationFrame(look);
        requestAnimationFrame(look);
      }, {once: true}));
    });
    await press('KEY');
    return page.evaluate(() => timing)"""


def page(rig: Rig) -> Iterator[tuple[str, str]]:
    rig.apply("approve: writes", "approvals: {hold: 10m}\n")
    url = rig.sh("garita admin").strip()
    browser = rig.start(f"env NODE_PATH={MODULES} node {DRIVER} {url} {shutil.which('chromium')}")

    def run(code: str) -> Any:
        assert browser.stdin and browser.stdout
        print(code.replace("\n", " "), file=browser.stdin, flush=True)
        answer = json.loads(browser.stdout.readline())
        assert "error" not in answer, answer["error"][:500]
        return answer.get("value")

    run(f"await fill('Passphrase', '{PASSPHRASE}'); await click('Sign in')")
    rig.start(f"garita $KEY run -- bash -c 'seq 45000 | {CURL} --data-binary @- $URL/accept'")
    run("await counts(1)")
    for _ in range(SESSIONS):
        writes = f"{CURL} --parallel --parallel-immediate -d x $URL/accept/[1-{CARDS_EACH}]"
        rig.start(f"garita $KEY run -- bash -c '{writes}'")
    run(f"await counts({1 + SESSIONS * CARDS_EACH})")

    yield "opening the long body", f"{run(TIMED_PRESS.replace('KEY', 'o')):.0f} ms"
    for key, name in [("j", "selecting the next card"), ("a", "approving"), ("d", "denying")]:
        times = [run(TIMED_PRESS.replace("KEY", key)) for _ in range(PRESSES)]
        yield name, f"median {statistics.median(times):.0f} ms, longest {max(times):.0f} ms"
    # Playwright catches SIGTERM, so the driver ends only with its input.
    browser.communicate()

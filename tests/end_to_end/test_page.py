import shutil

import numpy as np
import pytest

import streamdet
from streamdet.client.simulation import pump
from tests.daemon.harness import PATIENCE, Daemon

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = ["<script>document.title=1</script>", "=1+1", '"><img/src=x/onerror=alert(1)>', "x" * 128]
CONFIG = """
[[streams]]
match = "fan*"
learn = 2000
[[streams]]
match = "quiet*"
model = "m.sdm"
stale_after = "0.1s"
[[streams]]
model = "m.sdm"
"""


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
def test_the_page_follows_a_daemon_and_keeps_names_as_text(tmp_path):
    streamdet.fit(pump(6000, 0), channels=["x", "<b>y</b>", "z"]).save(tmp_path / "m.sdm")
    expect, faults, requests = playwright.expect, [], []
    expect.set_options(timeout=1000 * PATIENCE)
    with Daemon(tmp_path, config=CONFIG) as daemon, playwright.sync_playwright() as driver:
        page = driver.chromium.launch(
            executable_path=CHROMIUM, args=["--host-resolver-rules=MAP site.example 127.0.0.1"]
        ).new_page(viewport={"width": 380, "height": 800})
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(daemon.url)
        expect(page.get_by_role("status")).to_have_text("No streams yet")

        with daemon.sender() as sender:
            for name in HOSTILE:
                sender.send(name, np.concatenate([pump(500, 1), pump(500, 2, imbalance=1)]))
            sender.send("fan", pump(500, 1))
            sender.send("quiet", pump(100, 1))
            sender.send("short", pump(10, 1))
            sender.send("broken", np.full((100, 3), np.nan))
        expect(page.get_by_role("status")).to_have_text("5 open alarms")
        cards = page.locator("article")
        for text in ("Has 25% of its baseline", "Silent for", "Waiting for its first", "Bad data: missing"):
            expect(cards.filter(has_text=text)).to_have_count(1)
        assert set(HOSTILE) < set(page.locator("h3").all_text_contents())
        assert set(HOSTILE) < set(page.locator("#alarms td").all_text_contents())
        expect(cards.filter(has_text="Open change alarm: <b>y</b>")).to_have_count(4)
        assert page.locator("main script, main img, main b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 380

        page.get_by_label("Filter streams").fill("=1+")
        expect(page.locator("h3")).to_have_text(["=1+1"])
        assert page.locator("path.bad").get_attribute("d").count("M") == 5
        assert not faults
        assert all(url.startswith(daemon.url) for url in requests)

        # A site that points its own name at the port cannot read it, even by posing as Prometheus.
        site = page.context.browser.new_page(bypass_csp=True)
        posing = {"X-Prometheus-Scrape-Timeout-Seconds": "10", "Accept-Encoding": "gzip"}
        site.goto(daemon.url.replace("127.0.0.1", "site.example") + "/healthz")
        assert site.evaluate("async headers => (await fetch('/metrics', {headers})).status", posing) == 403

        daemon.stop()
        expect(page.get_by_role("status")).to_have_text("No answer from the daemon")

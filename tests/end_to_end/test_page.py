import re
import shutil
import time

import numpy as np
import pytest

import streamdet
from streamdet.charts.strips import WIDTH
from streamdet.client.simulation import pump
from streamdet.wire import Message, encode
from tests.daemon.harness import PATIENCE, TOKEN, Daemon, with_token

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
match = "[!u]*"
model = "m.sdm"
"""
CUT_OFF = "parts => parts.filter(part => part.scrollWidth > part.clientWidth + 1).length"
expect = playwright.expect
expect.set_options(timeout=1000 * PATIENCE)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")


@pytest.fixture
def daemon(tmp_path):
    streamdet.fit(pump(6000, 0), window=100, channels=["x", "<b>y</b>", "z"], rate=100).save(
        tmp_path / "m.sdm"
    )
    with Daemon(tmp_path, config=with_token(tmp_path) + CONFIG, tcp=True) as running:
        yield running


@pytest.fixture
def page():
    faults = []
    with playwright.sync_playwright() as driver:
        made = driver.chromium.launch(
            executable_path=CHROMIUM, args=["--host-resolver-rules=MAP site.example 127.0.0.1"]
        ).new_page(viewport={"width": 380, "height": 800})
        made.on("pageerror", lambda error: faults.append(error))
        made.on("dialog", lambda box: box.accept() if box.type == "confirm" else faults.append(box.message))
        yield made
    assert not faults


def fits_and_is_all_text(page):
    assert page.locator("main script, main img, main li b, main q *").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert page.locator(".scroll").evaluate_all(CUT_OFF) == 0


def test_the_page_follows_a_daemon_and_keeps_names_as_text(daemon, page):
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(daemon.url)
    expect(page.get_by_role("status")).to_have_text("No streams yet")

    with daemon.sender() as sender:
        for name in HOSTILE:
            sender.send(name, np.concatenate([pump(500, 1), pump(500, 2, imbalance=1)]))
        sender.send("fan", pump(500, 1))
        sender.send("quiet", pump(100, 1))
        sender.send("short", pump(10, 1))
        sender.send("Both", np.concatenate([pump(500, 2, imbalance=5), np.full((100, 3), np.nan)]))
        sender.send("calming", np.concatenate([pump(500, 2, imbalance=5), pump(100, 1)]))
    expect(page.get_by_role("status")).to_have_text("7 open alarms")
    cards = page.locator("article")
    for text in ("Has 25% of its baseline", "Silent for", "Waiting for its first", "values are missing"):
        expect(cards.filter(has_text=text)).to_have_count(1)
    assert set(HOSTILE) < set(page.locator("h3").all_text_contents())
    assert set(HOSTILE) < set(page.locator("#journal td").all_text_contents())
    expect(cards.filter(has_text="<b>y</b>: the")).to_have_count(6)
    expect(cards.first.locator(".open b")).to_have_text(
        ["Danger: the machine has changed", "Warning: sensor fault"]
    )
    expect(cards.filter(has_text="calming").locator(".badge")).to_have_text("danger")
    fits_and_is_all_text(page)

    # What is selected stays so, though the page changes around it.
    cards.first.locator("li").first.select_text()
    selected = page.evaluate("String(getSelection())")
    daemon.socket().send(encode(Message("unknown", pump(1, 1))))
    daemon.config.write_text("workers = 0")
    assert not daemon.reload()
    expect(page.locator("#trouble")).to_contain_text(
        re.compile("reload was refused.*of unknown were refused")
    )
    assert page.evaluate("String(getSelection())") == selected != ""

    page.get_by_label("Filter streams").fill("bOT")
    expect(page.locator("h3")).to_have_text(["Both"])
    page.reload()
    expect(page.get_by_label("Filter streams")).to_have_value("bOT")
    expect(page.locator("h3")).to_have_text(["Both"])
    assert not complaints
    assert all(url.startswith(daemon.url) for url in requests)

    # A site that points its own name at the port cannot read it, even by posing as Prometheus.
    site = page.context.browser.new_page(bypass_csp=True)
    posing = {"X-Prometheus-Scrape-Timeout-Seconds": "10", "Accept-Encoding": "gzip"}
    site.goto(daemon.url.replace("127.0.0.1", "site.example") + "/healthz")
    assert site.evaluate("async headers => (await fetch('/metrics', {headers})).status", posing) == 403
    # Nor can its form or script write.
    silence = {"action": "silence", "target": "Both", "duration": "1h"}
    script = "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body: JSON.stringify(body)})"
    site.evaluate(script, [f"{daemon.url}/control", silence])
    assert (daemon.metric("refused_controls_total"), daemon.metric("actions_total")) == (1, 0)

    daemon.stop()
    expect(page.get_by_role("alert")).to_contain_text("No answer from the daemon")


def test_an_operator_sees_why_and_acknowledges_silences_and_accepts(daemon, page):
    name, note = HOSTILE[2], HOSTILE[0]
    with daemon.sender() as sender:
        sender.send(name, np.concatenate([pump(500, 1), pump(1500, 2, imbalance=2)]))
    page.goto(daemon.url)
    page.get_by_role("link", name="Details").click()
    expect(page.locator("h1")).to_have_text(name)
    page.locator(".open a").click()
    expect(page.locator(".spectrum .name").first).to_contain_text("<b>y</b>")
    curve = page.locator(".spectrum path.statistic").first.get_attribute("d")
    across, down = np.array(curve.strip("MZ").split(), float).reshape(-1, 2).T
    assert across[down.argmin()] / WIDTH * 50 == pytest.approx(100 / 12.3, abs=1)  # the shaft's tone, in Hz
    expect(page.locator(".signal .name")).to_have_count(3)

    for token, answer in (("wrong", "missing or wrong"), (TOKEN, "Signed in")):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("#answer")).to_contain_text(answer)
    for button in ("Acknowledge", "Silence"):
        form = page.locator("form", has=page.get_by_role("button", name=button, exact=True))
        form.get_by_label("Note").fill(note)
        form.get_by_role("button").click()
    expect(page.locator(".noted q")).to_have_text([note, note])
    assert (daemon.metric("stream_silenced"), daemon.metric("stream_acknowledged")) == (1, 1)
    fits_and_is_all_text(page)

    page.get_by_label("Name", exact=True).fill("--worn")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#answer")).to_contain_text(re.compile("Taken.*reloaded", re.DOTALL))
    with daemon.sender() as sender:
        sender.send(name, pump(500, 3, imbalance=2))
    expect(page.locator(".open")).to_contain_text("it looks like --worn")


def test_an_operator_chooses_a_span_on_the_trend_and_undoes_its_lesson(daemon, page):
    questions, now = [], time.time()
    page.on("dialog", lambda box: questions.append(box.message))
    stages = pump(4000, 1), pump(2000, 2, speed=1.6), pump(2000, 3), pump(2000, 4, rattle=1)
    with daemon.sender() as sender:
        sender.send("pump", np.concatenate(stages), now - 100, rate=100)
    page.goto(f"{daemon.url}/stream?name=pump#token={TOKEN}")
    expect(page.locator("#model")).to_contain_text(re.compile("6,000 samples.*times the amplitude"))
    expect(page.locator("#span")).to_be_visible()
    page.locator("#trend .plot").scroll_into_view_if_needed()
    box, trend = page.locator("#trend .plot").bounding_box(), page.locator("#trend figure")
    start, stop = (float(trend.get_attribute(f"data-{end}")) for end in ("start", "stop"))
    for seconds, press in ((65, page.mouse.down), (35, page.mouse.up)):
        page.mouse.move(box["x"] + box["width"] * (now - seconds - start) / (stop - start), box["y"] + 50)
        press()
    page.locator("#span").get_by_label("Name", exact=True).fill(HOSTILE[0])
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#lessons")).to_contain_text(f"normal running called {HOSTILE[0]!r}, for pump alone")
    assert "Ends: 1 of the stream's 2 past alarms" in questions[0]
    assert "This calls a warning normal" in questions[1]
    expect(page.locator("#model")).to_contain_text("as normal, from")
    expect(page.locator("#journal")).to_contain_text("lesson taken")
    fits_and_is_all_text(page)

    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#lessons")).to_contain_text("It has had none")
    expect(page.locator("#journal")).to_contain_text("lesson undone")


def test_the_page_says_that_a_channel_was_stuck(daemon):
    streamdet.fit(pump(3000, 0) * [1, 0, 1], window=100, channels=list("xyz")).save(daemon.folder / "m.sdm")
    assert daemon.reload()
    with daemon.sender() as sender:
        sender.send("pump", pump(100, 1))
    assert "'y' stayed at one value throughout the baseline" in daemon.get("/stream?name=pump")

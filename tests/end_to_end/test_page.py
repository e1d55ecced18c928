import json
import re
import shutil
import time

import numpy as np
import pytest

import streamdet
from streamdet.client.simulation import pump
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.storage.database import Database
from streamdet.report.charts.strips import WIDTH
from streamdet.report.trend import thin, window_points
from streamdet.wire import Message, encode
from tests.daemon.harness import PATIENCE, TOKEN, Daemon, children_import, free_port, wait_for, with_token

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = ["<script>document.title=1</script>", "=1+1", '"><img/src=x/onerror=alert(1)>', "x" * 128]
CONFIG = """
[[streams]]
match = "fan*"
learn = 2000
stale_after = "1h"
[[streams]]
match = "quiet*"
model = "m.sdm"
stale_after = "0.1s"
[[streams]]
match = "[!u]*"
model = "m.sdm"
stale_after = "1h"
"""
# While these files are in the daemon's folder, workers do not finish starting, and fits fail.
TRAPS = """
import os, sys, time
def is_trapped(module, file):
    return module in sys.orig_argv and os.path.exists(os.path.join(os.path.dirname(__file__), file))
while is_trapped("streamdet.daemon.workers.process", "slow"):
    time.sleep(0.05)
if is_trapped("streamdet.daemon.learning.child", "failing"):
    os._exit(9)
"""
REFRESH_SOONER = """
const later = setTimeout;
window.setTimeout = (action, milliseconds) => later(action, milliseconds === 1000 ? 300 : milliseconds);
"""
CUT_OFF = "parts => parts.filter(part => part.scrollWidth > part.clientWidth + 1).length"
expect = playwright.expect
expect.set_options(timeout=1000 * PATIENCE)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")


@pytest.fixture(scope="module")
def model():
    return streamdet.fit(pump(6000, 0), window=100, channels=["x", "<b>y</b>", "z"], rate=100)


@pytest.fixture
def daemon(request, tmp_path, model):
    """A test may give more lines of config as its parameter. The pages keep their port across a restart."""
    model.save(tmp_path / "m.sdm")
    (tmp_path / "sitecustomize.py").write_text(TRAPS)
    config = with_token(tmp_path) + getattr(request, "param", "") + CONFIG
    options = ["--metrics", f"127.0.0.1:{free_port()}"]
    with Daemon(
        tmp_path, config=config, options=options, tcp=True, setup=children_import(tmp_path)
    ) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=CHROMIUM, args=["--host-resolver-rules=MAP site.example 127.0.0.1"]
        )


@pytest.fixture
def page(browser):
    faults, made = [], browser.new_page(viewport={"width": 380, "height": 800})
    made.add_init_script(REFRESH_SOONER)
    made.on("pageerror", lambda error: faults.append(error))
    made.on("dialog", lambda box: box.accept() if box.type == "confirm" else faults.append(box.message))
    yield made
    for context in browser.contexts:
        context.close()
    assert not faults


def fits_and_is_all_text(page):
    assert page.locator("main script, main img, main li b, main q *").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert page.locator(".scroll").evaluate_all(CUT_OFF) == 0


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def form_of(page, name):
    return page.locator("form", has=button(page, name))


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
    expect(page.get_by_role("status")).to_have_text("7 open alarms, 2 streams without good data")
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


@pytest.mark.parametrize("daemon", ["workers = 2"], indirect=True)
def test_a_restart_neither_clears_an_alarm_nor_loses_a_note(daemon, page):
    with daemon.sender() as sender:
        sender.send("pump", pump(500, 2, imbalance=5))
    alarm = wait_for(lambda: daemon.status()["alarms"])[0]["id"]
    page.goto(f"{daemon.url}/alarm?id={alarm}#token={TOKEN}")
    note, banner = form_of(page, "Silence").get_by_label("Note"), page.get_by_role("alert")
    note.fill("Changing the bea")
    assert page.evaluate("scrollY") > 200

    daemon.stop()
    expect(banner).to_contain_text("No answer from the daemon")
    expect(banner).to_be_in_viewport()
    (daemon.folder / "slow").touch()
    daemon.launch()
    expect(banner).to_contain_text("The daemon is starting")
    expect(page.locator(".badge")).to_have_text("danger")
    opened = page.context.browser.new_page()
    for path in ("/", "/stream?name=pump", f"/alarm?id={alarm}"):
        assert opened.goto(daemon.url + path).status == 503
        expect(opened.locator("h1")).to_have_text("The daemon is starting or stopping")
    assert daemon.status()["open_alarms"] is None
    assert "streamdet_open_alarms" not in daemon.get("/metrics")

    (daemon.folder / "slow").unlink()
    expect(opened.locator(".badge")).to_have_text("danger")
    expect(banner).to_be_hidden()
    expect(note).to_have_value("Changing the bea")
    expect(note).to_be_focused()


@pytest.mark.parametrize("daemon", ["workers = 2"], indirect=True)
def test_every_stream_of_a_large_plant_is_counted_and_can_be_reached(daemon, page):
    quiet, running = [f"quiet{n:03}" for n in range(100)], [f"pump{n:03}" for n in range(198)]
    with daemon.sender() as sender:
        for name in (*quiet, *running):
            sender.send(name, pump(100, 1))
    wait_for(lambda: daemon.status()["total"] == 298)
    with daemon.sender() as sender:
        for name in ("worn", "quiet-worn"):
            sender.send(name, pump(500, 2, imbalance=5))
    page.goto(daemon.url)
    expect(page.get_by_role("status")).to_have_text("2 open alarms, 101 streams without good data")
    expect(page.locator("#states a")).to_have_text(
        ["300 streams", "2 danger", "198 normal", "101 not watched"]
    )
    expect(page.locator("#stream-worn .trend")).to_be_visible()  # It came after the 200th.
    fits_and_is_all_text(page)

    names, in_order = page.locator("h3"), ["quiet-worn", "worn", *quiet, *running]
    for first in range(0, 300, 60):
        if first:
            page.get_by_role("link", name="Next page").last.click()
        expect(names).to_have_text(in_order[first : first + 60])
    expect(page.get_by_role("link", name="Next page")).to_have_count(0)
    expect(page.get_by_role("status")).to_have_class("word danger")

    page.get_by_label("Filter streams").fill(" Worn ")
    expect(names).to_have_text(["quiet-worn", "worn"])
    assert len(json.loads(daemon.get("/status?match=worn+"))["streams"]) == 2
    page.get_by_role("link", name="101 not watched").click()
    expect(names).to_have_text(["quiet-worn"])
    page.locator(".open a").click()
    expect(page.locator(".badge")).to_have_text(["danger", "not watched"])
    expect(page.locator("#now")).to_contain_text("Silent for")
    page.goto(f"{daemon.url}/?match=pump19&page=7")
    expect(names).to_have_text(running[190:])


def test_a_control_acts_once_and_keeps_the_focus_and_its_answer_goes(daemon, page):
    with daemon.sender() as sender:
        for name in ("a", "b"):
            sender.send(name, pump(500, 2, imbalance=5))
    wait_for(lambda: daemon.status()["open_alarms"] == 2)
    overview, answer = page.context.browser.new_page(), page.locator("#answer")
    overview.goto(daemon.url)
    links = overview.get_by_role("link", name="Details")
    page.clock.install()
    page.goto(f"{daemon.url}/stream?name=a")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#controls")).to_be_focused()

    button(page, "Acknowledge").dblclick()
    expect(button(page, "Take back")).to_be_focused()
    expect(button(page, "Take back")).to_be_enabled()
    assert daemon.metric("actions_total") == 1

    page.clock.pause_at(time.time() + 3600)  # so that the answer waits to be looked at
    links.last.focus()
    form_of(page, "Silence").get_by_label("Note").focus()
    page.locator("#silence").evaluate("form => { form.requestSubmit(); form.requestSubmit(); }")
    expect(button(page, "End the silence")).to_be_focused()
    expect(answer).to_have_text("a is silenced for 2 h.")
    above, box, below = (
        one.bounding_box() for one in (page.locator("#silence"), answer, page.locator("#journal"))
    )
    assert above["y"] + above["height"] <= box["y"] < box["y"] + box["height"] <= below["y"]
    expect(overview.locator("h3")).to_have_text(["b", "a"])
    expect(links.first).to_be_focused()
    page.clock.fast_forward(10_000)
    expect(answer).to_be_hidden()
    assert daemon.metric("actions_total") == 2


def test_undoing_a_relearning_asks_first_and_a_failed_fit_shows_only_where_it_belongs(daemon, page):
    with daemon.sender() as sender:
        sender.send("fan1", pump(2000, 1))
    daemon.wait_for_log("learned")
    (daemon.folder / "failing").touch()
    daemon.workers()[0].kill()  # The process that fits would otherwise stay for the next one.
    wait_for(lambda: not daemon.workers())
    with daemon.sender() as sender:
        sender.send("fan2", pump(2000, 2))
    for path in ("/", "/stream?name=fan2"):
        page.goto(daemon.url + path)
        expect(page.locator("#trouble")).to_contain_text("The model of fan2 could not be fitted")

    careful, questions = page.context.browser.new_page(), []
    careful.on(
        "dialog",
        lambda box: questions.append(box.message) or (box.dismiss if questions[1:] else box.accept)(),
    )
    careful.goto(f"{daemon.url}/stream?name=fan1#token={TOKEN}")
    button(careful, "Relearn now").click()
    button(careful, "Undo relearning").click()
    assert "is lost for good" in questions[1]
    assert daemon.metric("actions_total") == 1
    expect(careful.locator("#trouble")).to_have_count(0)


def test_rising_health_shows_its_rate_and_dates_and_sorts_across_pages(daemon, page, model):
    def health_of(samples):
        return model.detector().push(samples)[-1].health

    worn = min(
        (pump(500, 2, imbalance=each) for each in np.arange(0.2, 3, 0.05)),
        key=lambda each: abs(health_of(each) - 2.4),
    )
    days, now = np.arange(-40, 0, 0.01), time.time()
    rises = {"worn-slowly": 0.03, "worn-quickly": 0.1, "quiet-worn": 0.2}  # a day
    healths = {name: np.maximum(0.5, health_of(worn) + rise * days) for name, rise in rises.items()}
    trends = {name: thin(window_points(now + 86400 * days, each)).tobytes() for name, each in healths.items()}
    daemon.stop()
    database = Database(daemon.state)
    database.load()
    database.write(Changes(trends=trends), Limits())
    database.close()
    with daemon.start().sender() as sender:
        for name in (*rises, *(f"steady{n:02}" for n in range(60))):
            sender.send(name, worn)
        sender.send("wrecked", pump(500, 2, imbalance=5))
    page.goto(daemon.url)
    expect(page.get_by_role("status")).to_have_text("64 open alarms, 1 stream without good data")
    expect(page.locator(".outlook")).to_have_count(0)  # They are on the second page.

    page.get_by_role("link", name="Soonest danger first").click()
    names = page.locator("h3")
    expect(names).to_contain_text(["wrecked", "worn-quickly", "worn-slowly", "quiet-worn", "steady00"])
    fits_and_is_all_text(page)
    page.get_by_role("link", name="Next page").first.click()
    expect(names).to_have_text([f"steady{n}" for n in range(56, 60)])
    page.get_by_label("Filter streams").fill("worn")
    expect(names).to_have_text(["worn-quickly", "worn-slowly", "quiet-worn"])
    rates = re.findall(r"Rising by (\S+) a day", page.locator("#streams").inner_text())
    assert list(map(float, rates)) == pytest.approx([0.1, 0.03], rel=0.05)

    found = {one["stream"]: one["outlook"] for one in daemon.status()["streams"] if one["outlook"]}
    assert found.keys() == {"worn-quickly", "worn-slowly"}
    ends = [found["worn-quickly"][end] for end in ("earliest", "latest")]
    assert ends[0] < now + 86400 * (3 - health_of(worn)) / 0.1 < ends[1]
    dates = [time.strftime("%Y-%m-%d", time.localtime(end)) for end in ends]
    for link in ("h3 a", ".open a"):
        page.locator(link).first.click()
        expect(page.locator(".outlook time")).to_contain_text(dates)
    page.goto(f"{daemon.url}/stream?name=steady00")
    expect(page.locator("main")).to_contain_text("without a forecast can still fail soon")

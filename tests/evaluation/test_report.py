import re
import shutil

import numpy as np
import pytest

import streamdet
from streamdet.charts.evidence import evidence
from streamdet.evaluation import EvaluationInput, evaluate
from streamdet.evaluation.report import render
from tests.evaluation.machine import episode, healthy, model, save, shaking

SCRIPT = "<script>alert(1)</script>"
IMAGE = '"><img src=x onerror=alert(2)>'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


def test_the_report_shows_everything_as_text_and_fetches_nothing(browser, tmp_path):
    channels = ("=1+1", SCRIPT, IMAGE)
    samples, labels = episode()
    labels = [label.replace("imbalance", "</svg><b>worn") for label in labels]
    path = save(tmp_path / "<script>.csv", samples, labels, channels)
    report = tmp_path / "report.html"
    report.write_bytes(render(evaluate({"</title><i>m": model(channels)}, [EvaluationInput(path)])))

    page = browser.new_page(viewport={"width": 390, "height": 800})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(report.as_uri())
    assert (requests, complaints) == ([report.as_uri()], [])
    assert page.locator("script, img, i").count() == 0
    assert page.title() == "Evaluation of </title><i>m"
    assert page.locator(".channel b").all_inner_texts() == list(channels)
    assert "caught 1 of 1 fault and raised 0 false alarms" in page.inner_text(".verdict")
    assert SCRIPT in page.locator("section table").last.inner_text()
    assert "</svg><b>worn" in page.locator("section table").first.inner_text()
    assert page.locator("details[open] h4").all_inner_texts() == ["Signal", "Spectrum"]
    assert page.locator("details[open] li").first.inner_text().startswith(f"{SCRIPT}: ")
    assert page.locator(".detector b").last.inner_text() == "Health figure"
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    cut_off = "parts => parts.filter(part => part.scrollWidth > part.clientWidth + 1).length"
    assert page.locator(".scroll, .name").evaluate_all(cut_off) == 0

    strip = page.locator(".detector").first
    fault, alarm, statistic, threshold = (
        strip.locator(f"path.{kind}").bounding_box() for kind in ("fault", "alarm", "statistic", "threshold")
    )
    assert fault["x"] < alarm["x"] < fault["x"] + fault["width"]
    assert statistic["y"] < threshold["y"] < statistic["y"] + statistic["height"]


def test_short_dead_and_missing_signals_are_drawn(tmp_path):
    broken = healthy(1000) * [np.nan, 0, 1]
    sources = [
        EvaluationInput(save(tmp_path / "a.csv", healthy(3))),
        EvaluationInput(save(tmp_path / "b.csv", broken)),
    ]
    page = render(evaluate({"m": model()}, sources)).decode()
    assert "no complete window" in page
    assert "no values" in page
    assert " nan" not in page


@pytest.mark.parametrize("fault", [None, shaking(2000)], ids=["alone", "with a fault"])
def test_the_normal_range_is_that_of_the_nearest_way_of_running(fault):
    resting = 0.01 * healthy(3000, 1)
    fitted = streamdet.fit(np.concatenate([healthy(3000), resting]), fault)
    for samples, deviation in ((healthy(200, 2), 1), (resting[:200], 0.01)):
        signal = "".join(evidence(fitted, samples, ["0"])[0].find(".//small").itertext())
        ends = re.search("normal is (.*) to (.*)", signal).groups()
        assert list(map(float, ends)) == pytest.approx([-3 * deviation, 3 * deviation], rel=0.1)


@pytest.mark.parametrize(
    ("start", "shown"),
    [
        (0, ("660.0 s", "680.0 s")),
        (8340, ("2:30:00.0", "2:30:20.0")),
        (1706792400, ("2024-02-01 13:11:00.0", "2024-02-01 13:11:20.0")),
    ],
)
def test_a_fault_is_shown_at_the_files_own_time(tmp_path, start, shown):
    times = start + np.arange(7000) / 50 + 600 * (np.arange(7000) >= 1000)
    path = save(tmp_path / "a.csv", *episode(), times=times)
    page = render(evaluate({"m": model()}, [EvaluationInput(path)])).decode()
    assert re.search('"From">(.*?)<.*?"To">(.*?)<', page).groups() == shown

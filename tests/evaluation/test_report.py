import shutil

import numpy as np
import pytest

from streamdet.evaluation import EvaluationInput, evaluate
from streamdet.evaluation.report import render
from tests.evaluation.machine import episode, healthy, model, save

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

    page = browser.new_page(viewport={"width": 420, "height": 800})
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
    assert page.evaluate("document.documentElement.scrollWidth") <= 420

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

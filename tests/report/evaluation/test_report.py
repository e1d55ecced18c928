import re
import shutil
import subprocess

import numpy as np
import pytest

import streamdet
from streamdet.recordings import ReadOptions
from streamdet.report.charts.evidence import evidence
from streamdet.report.evaluation.evaluating import evaluate
from streamdet.report.evaluation.report import render
from streamdet.report.summary import describe
from tests.machine import episode, healthy, model, save, shaking

SCRIPT = "<script>alert(1)</script>"
IMAGE = '"><img src=x onerror=alert(2)>'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


def cells(page, title):
    return [re.sub("<.*?>", "", cell) for cell in re.findall(f'data-title="{title}">(.*?)</td>', page)]


def drawn(page):
    return re.findall('class="strip channel"><div class="name"><b title="(.*?)"', page)


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Two models with long names, on a dated recording with two faults."""
    folder = tmp_path_factory.mktemp("compared")
    samples, labels = episode()
    path = save(
        folder / "a.csv", np.tile(samples, (2, 1)), labels * 2, times=1706792400 + np.arange(14000) / 50
    )
    models = {"cooling-pump-january.sdm": model(), "cooling-pump-retrained.sdm": model(window=50)}
    (folder / "report.html").write_bytes(render(evaluate(models, [(path, None)])))
    return folder / "report.html"


def test_the_report_shows_everything_as_text_and_fetches_nothing(browser, tmp_path):
    channels = ("=1+1", SCRIPT, IMAGE)
    samples, labels = episode()
    labels = [label.replace("imbalance", "</svg><b>worn") for label in labels]
    path = save(tmp_path / "<script>.csv", samples, labels, channels)
    report = tmp_path / "report.html"
    report.write_bytes(render(evaluate({"</title><i>m": model(channels)}, [(path, None)])))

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
    assert page.locator(".detector b").nth(1).inner_text() == "Health figure"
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
        (save(tmp_path / "a.csv", healthy(3)), None),
        (save(tmp_path / "b.csv", broken), None),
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
    page = render(evaluate({"m": model()}, [(path, None)])).decode()
    assert tuple(cells(page, title)[0] for title in ("From", "To")) == shown


def test_a_fault_and_its_alarm_link_to_each_other(browser, compared):
    page = browser.new_page()
    page.goto(compared.as_uri())
    page.locator("section table").first.get_by_role("link").last.click()
    alarm = page.locator("section table").last.locator("tr:has(:target)")
    assert alarm.locator("td").first.inner_text() == "2"
    alarm.get_by_role("link", name="fault 2").click()
    assert page.locator(":target").inner_text() == "2: imbalance"


BROKEN_NUMBERS = """() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
  while (texts.nextNode())
    for (const found of texts.currentNode.data.matchAll(/\\d[\\d.,:-]*[\\d%]/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, found.index);
      range.setEnd(texts.currentNode, found.index + found[0].length);
      if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(found[0]);
    }
  return broken;
}"""


def test_no_number_breaks_on_a_narrow_screen(browser, compared):
    page = browser.new_page()
    page.goto(compared.as_uri())
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    for width in (320, 390, 700, 880):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(BROKEN_NUMBERS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="poppler is not installed")
def test_a_print_has_the_keys_colours_and_the_folded_alarms(browser, compared, tmp_path):
    page = browser.new_page()
    page.goto(compared.as_uri())
    assert page.locator("details:not([open])").count() == 2
    page.pdf(path=tmp_path / "all.pdf")
    text = subprocess.check_output(["pdftotext", tmp_path / "all.pdf", "-"], text=True)
    assert text.count("Spectrum") == 4

    page.locator("main").evaluate("main => main.replaceChildren(main.querySelector('.key'))")
    alarm_red, white = bytes.fromhex("d92d20"), bytes.fromhex("ffffff")
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.pdf(path=tmp_path / "key.pdf")
        picture = subprocess.check_output(["pdftoppm", "-r", "50", tmp_path / "key.pdf"])
        assert 5 * alarm_red in picture
        assert picture.count(white) > 0.9 * len(picture) / 3


def test_every_channel_that_either_model_blames_is_drawn(tmp_path):
    names = [f"c{number}" for number in range(30)]
    samples = np.random.default_rng(0).normal(size=(12000, 30))
    models = {
        name: streamdet.fit(samples[:4000, part], window=100, rate=50, channels=names[part])
        for name, part in (("first", slice(27)), ("second", slice(27, 30)))
    }
    faulty = [*range(15, 27), 29]
    for place, channel in enumerate(faulty):
        samples[4000 + 2000 * (place // 4) :][:500, channel] += 5
    path = save(tmp_path / "a.csv", samples[4000:], channels=names)
    page = render(evaluate(models, [(path, None)])).decode()
    blamed = set(re.findall(r"c\d+", " ".join(cells(page, "Channels") + cells(page, "What"))))
    assert {names[c] for c in faulty} <= blamed <= set(drawn(page))


def test_many_alarms_of_one_model_leave_room_for_the_other(tmp_path):
    samples = healthy(105 * 800, 1)
    samples[np.arange(len(samples)) % 800 < 100, 1] *= 10
    evaluation = evaluate({"a": model(), "b": model()}, [(save(tmp_path / "a.csv", samples), None)])
    assert evaluation.scores[0].unlabelled_alarms > 100
    assert len(cells(render(evaluation).decode(), "Alarm")) == 200


@pytest.mark.parametrize("wild", [slice(500, 501), slice(500, 1500)], ids=["one", "lasting"])
def test_a_huge_value_flattens_no_chart(tmp_path, wild):
    samples, labels = episode()
    samples[wild, 1] = 3.4e38
    page = render(evaluate({"m": model()}, [(save(tmp_path / "a.csv", samples, labels), None)])).decode()
    ends = re.search(r">y</b><small>(\S+) to (\S+) \(3.4e\+38 is off the scale", page).groups()
    assert list(map(float, ends)) == pytest.approx(
        [samples[1500:, 1].min(), samples[1500:, 1].max()], rel=1e-3
    )
    for level in re.findall(r'd="M0 (\d+)H2000" class="threshold"', page):
        assert int(level) < 185  # of 200, from the top


def test_normal_ranges_hold_only_values_that_occurred():
    flow = np.random.default_rng(0).exponential(1, (6000, 1)) ** 3
    fitted = streamdet.fit(flow, window=100, channels=["flow"])
    detail = evidence(fitted, flow[:200], ["flow"])[0].find(".//small").text
    assert float(re.search("normal is (.*) to", detail)[1]) == pytest.approx(flow.min(), rel=0.01)
    assert float(re.search(r"flow (\S+) to", dict(describe(fitted))["regime 1"])[1]) >= 0


def test_a_place_in_a_long_baseline_is_given_in_days():
    samples = healthy(6000)
    samples[2982, 0] = -9999
    fitted = streamdet.fit(samples, window=24, rate=0.00027778)
    assert dict(describe(fitted))["left out"].startswith("124 d 6:00:00 to 124 d 7:00:00 after the start of")


@pytest.mark.parametrize(
    ("zone", "time", "remark"),
    [(None, "13:01:00.0", "are shown in UTC"), ("Asia/Tokyo", "22:01:00.0", "Times are in Asia/Tokyo")],
)
def test_the_zone_of_the_times_is_stated(tmp_path, zone, time, remark):
    times = [f"2024-02-01T22:{n // 3000:02}:{n % 3000 / 50:05.2f}+09:00" for n in range(7000)]
    source = (save(tmp_path / "a.csv", *episode(), times=times), None)
    page = render(evaluate({"m": model()}, [source], ReadOptions(zone=zone))).decode()
    assert cells(page, "From") == [f"2024-02-01 {time}"]
    assert remark in page

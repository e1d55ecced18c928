"""The commands of the recipes, on simulated files of the shapes that they describe."""

import json
import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from tests.chillers import frame, in_shifts
from tests.end_to_end.recipes import block
from tests.machine import run


def follow(page):
    """Run each `streamdet` line of the page's shell blocks, and return what each printed."""
    commands = [shlex.split(line, comments=True) for line in block(page, "sh").splitlines()]
    assert {command[0] for command in commands} == {"streamdet"}
    return [run(*command[1:]).stdout for command in commands]


def test_bursts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    Path("captures").mkdir()
    for number in range(1, 121):
        size, label = (3, "worn") if number > 100 else (1, "ok")
        rows = (
            f"{row / 2000},{size * x:.4f},{y:.4f},{label}\n"
            for row, (x, y) in enumerate(random.normal(size=(256, 2)))
        )
        Path(f"captures/acc_{number}.csv").write_text("time,x,y,label\n" + "".join(rows))
    fitted, decided, alarms, scores = follow("bursts.md")
    assert "60 files" in fitted
    decisions = [json.loads(line) for line in decided.splitlines()]
    assert [each["file"] for each in decisions] == [f"acc_{number}.csv" for number in range(61, 121)]
    assert [each["decision"] for each in decisions[40:]] == ["H1"] * 20
    assert re.search(r"acc_10\d\.csv.*alarm raised: x", alarms)
    assert re.search(r"Faults missed +0 of 1", scores)


def test_slow_process_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    start, lines = datetime(2024, 1, 1, tzinfo=UTC), ["Timestamp,TagName,Value,Quality"]
    for tag, minutes, level in (
        ("flow", 5, 80),
        ("pressure", 15, 4),
        ("temperature", 5, 60),
        ("spare", 60, 1),
    ):
        for minute in range(0, 40 * 1440, minutes):
            leak = 10 if tag == "flow" and minute >= 36 * 1440 else 0
            value = level * (1 + 0.02 * random.normal()) - leak
            lines.append(f"{start + timedelta(minutes=minute):%d/%m/%Y %H:%M},{tag},{value:.3f},Good")
    Path("historian.csv").write_text("\n".join(lines))
    fitted, alarms = follow("process-data.md")
    assert re.search(r"took +flow, pressure, temperature\n", fitted)
    assert re.search(r"2024-02-06 .*alarm raised: flow", alarms)


def test_plant_that_follows_the_weather(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = frame(in_shifts(0)).tz_localize(None)
    table.loc["2024-10-19"] = frame(in_shifts(0, days=6)).tz_localize(None).loc["2024-10-19"]
    table.loc["2024-11-25":, "power (kW)"] *= 1.1
    table.round(1).to_csv("chiller.csv", date_format="%Y-%m-%d %H:%M")
    fitted, alarms, _ = follow("weather.md")
    assert re.search(r"input +load .*\ninput +outdoor .*\ncalendar .*Europe/Berlin", fitted)
    assert re.search(r"2024-10-19 .*raised: it is running on a Saturday", alarms)
    assert re.search(r"2024-11-2\d .*raised: power is \d+% above what this load and outdoor give", alarms)
    assert 'class="expected"' in Path("chiller.html").read_text()

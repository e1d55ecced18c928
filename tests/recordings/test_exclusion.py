"""Spans that `fit` leaves out, from arrays, frames and lists as people write them. All data is simulated."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamdet
from streamdet.daemon.config.reading import read_config
from streamdet.daemon.learning.files import learned_path
from streamdet.recordings import ReadOptions
from streamdet.recordings.exclusion import span_bounds
from streamdet.recordings.span_lists import read_spans
from tests.common import noise, share
from tests.daemon.harness import Daemon
from tests.machine import run

# A reading a minute for five days. The second and third days are a failure, too long for an incident.
SAMPLES = (noise(0, 7200) * np.repeat([1, 4, 4, 1, 1], 1440)[:, None]).round(4)
TIMES = pd.date_range("2024-02-12", periods=7200, freq="min")
FRAME = pd.DataFrame(SAMPLES, TIMES, list("xyz")).rename_axis("time")
SPANS = [
    (datetime(2024, 2, 13, tzinfo=UTC), datetime(2024, 2, 14, 6, 30, tzinfo=UTC)),
    (date(2024, 2, 14),) * 2,
]


def expected():
    return streamdet.fit([SAMPLES[:1440], SAMPLES[4320:]], window=30, channels=list("xyz"), rate=1 / 60)


@pytest.mark.parametrize(
    ("normal", "span"),
    [
        (SAMPLES, (1440, 4320)),
        (SAMPLES, ("1d", timedelta(days=3))),
        ([SAMPLES[:2000], SAMPLES[2000:]], (1440, 4320)),
        (FRAME, ("2024-02-13 00:00", "2024-02-15T01:00+01:00")),
        (FRAME, ("2024-02-13", "2024-02-14")),
        (FRAME, (TIMES[1440], np.datetime64("2024-02-15T00:00"))),
        (FRAME, (TIMES[1440].timestamp(), TIMES[4320].timestamp())),
        (FRAME, ("24h", "72h")),
        (FRAME.tz_localize("Asia/Tokyo"), ("2024-02-13 00:00", "2024-02-15 00:00")),
        (
            pl.from_pandas(FRAME.tz_localize("Asia/Tokyo").reset_index()),
            (date(2024, 2, 13), date(2024, 2, 14)),
        ),
    ],
)
def test_a_span_is_left_out_however_it_is_given(normal, span):
    model = streamdet.fit(normal, window=30, channels=list("xyz"), rate=1 / 60, exclude=[span])
    assert model.fingerprint == expected().fingerprint
    assert model.report["excluded"] == {"spans": 1, "samples": 2880}


@pytest.mark.parametrize(
    ("normal", "exclude", "message"),
    [
        (SAMPLES, [("2024-02-13", "2024-02-14")], "are dates, but the recording has none"),
        (SAMPLES, [("1h", "2h")], "rate is unknown"),
        (SAMPLES, (10, 20), "list of .* pairs"),
        (SAMPLES, [(20, 10)], "ends before it begins"),
        (SAMPLES, [(0, 10**6)], "cover the whole baseline"),
        (FRAME, [(10, 20)], "has dates, so 10 is no time"),
        (FRAME, [("soon", pd.NaT)], "not 'soon'"),
    ],
)
def test_spans_that_cannot_be_placed_are_refused(normal, exclude, message):
    with pytest.raises(streamdet.InputError, match=message):
        streamdet.fit(normal, exclude=exclude)


def test_a_span_outside_the_recording_is_noted():
    with pytest.warns(UserWarning, match="1 of the 1 spans to exclude lay outside.*2023-02-13"):
        streamdet.fit(FRAME, exclude=[("2023-02-13", "2023-02-14")])


@pytest.mark.parametrize(
    "text",
    [
        "start,end\n2024-02-13 00:00,2024-02-14 06:30\n2024-02-14,2024-02-14\n",
        "2024-02-13T01:00+01:00,2024-02-14T06:30:00Z\n2024-02-14,2024-02-14",
        "\ufeffFailures of 2024\r\n\r\nNo;What;From;To;Cost\r\n"
        "1;seal, leak;13.02.2024 00:00;14.02.2024 06:30;1,5\r\n"
        ";;;;\r\n2;oil;14.02.2024;14.02.2024;20\r\nTotal;;;;21,5\r\n",
        "END\tReported\tSTART\n2/14/2024 6:30 AM\t2/20/2024\t2/13/2024 12:00 AM\n"
        "2/14/2024\t2/20/2024\t2/14/2024\n",
        "id,Beginn,Ende\n7,13 Feb 2024 00:00,14 Feb 2024 06:30\n# a remark\n8,14 Feb 2024,14 Feb 2024\n",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "list.csv").write_text(text, newline="")
    spans = read_spans(tmp_path / "list.csv", ReadOptions())
    assert span_bounds(spans, 1e9, None, UTC).tolist() == span_bounds(SPANS, 1e9, None, UTC).tolist()


def test_a_list_without_offsets_is_in_the_recordings_zone(tmp_path):
    (tmp_path / "list.csv").write_text("start,end\n2024-02-13 01:00,2024-02-14 06:30Z\n")
    bounds = span_bounds(
        read_spans(tmp_path / "list.csv", ReadOptions()), 1e9, None, ZoneInfo("Europe/Berlin")
    )
    assert bounds.tolist() == [[each.timestamp() for each in SPANS[0]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,end\n01/02/2024,03/02/2024\n", "cannot tell the day from the month in '01/02/2024'"),
        ("start,end\n2024-02-13,\n", "the row '2024-02-13' needs a start and an end"),
        ("start,end\n2024-02-13 10:00,11:00\n", "needs a start and an end"),
        ("a,b,c\n2024-02-13,2024-02-14,2024-02-15\n", "call two columns 'start' and 'end'"),
        ("", "call two columns"),
    ],
)
def test_an_unclear_list_is_refused(tmp_path, text, message):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(streamdet.InputError, match=f"list.csv: .*{message}"):
        read_spans(tmp_path / "list.csv", ReadOptions())


def test_a_list_may_have_no_rows_yet(tmp_path):
    (tmp_path / "list.csv").write_text("Job,Start,End\n")
    assert read_spans(tmp_path / "list.csv", ReadOptions()) == []


def test_the_command_takes_a_workbook(tmp_path):
    FRAME.to_csv(tmp_path / "all.csv")
    log = pd.DataFrame(
        {"Job": ["seal"], "Start time": [TIMES[1440]], "End time": [TIMES[4319] + timedelta(seconds=1)]}
    )
    log.to_excel(tmp_path / "log.xlsx", index=False)
    arguments = "fit", tmp_path / "all.csv", "--window", 30, "-o", tmp_path / "m.sdm"
    run(*arguments)
    assert share(streamdet.load(tmp_path / "m.sdm"), 4 * noise(1, 3000)) < 0.1
    assert (
        "2,880 samples (48 h) in 1 span that you named"
        in run(*arguments, "--exclude", tmp_path / "log.xlsx").stdout
    )
    assert streamdet.load(tmp_path / "m.sdm").fingerprint == expected().fingerprint


def test_a_rule_leaves_its_spans_out_of_the_baseline(tmp_path):
    spans = '[["2024-02-13T00:00Z", "2024-02-14T23:59Z"]]'
    rule = f"[[streams]]\nlearn = 4000\nfit = {{ window = 30, exclude = {spans} }}"
    with Daemon(tmp_path, config=rule) as daemon:
        with daemon.sender() as sender:
            for at in range(0, 7200, 60):
                sender.send("a", SAMPLES[at : at + 60], TIMES[at].timestamp())
        daemon.wait_for_log("learned")
        assert daemon.metric("unjudged_samples_total") == 2880
    assert share(streamdet.load(learned_path(daemon.state, "a")), 4 * noise(1, 3000)) == 1
    daemon.config.write_text(rule.replace("2024-02-13T00:00Z", "Tuesday"))
    with pytest.raises(streamdet.InputError, match="exclude takes a date"):
        read_config(daemon.config)

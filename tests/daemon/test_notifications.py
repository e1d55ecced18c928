"""The words and links that people are sent."""

import socket

import pytest
from msgspec.structs import replace

from streamdet.daemon.config.reading import read_config
from streamdet.daemon.config.schema import Config
from streamdet.daemon.notifications import notification
from streamdet.detection.alarms import Finding
from streamdet.errors import InputError
from streamdet.wire import AlarmEvent, StateEvent

PAGES = "http://plant-pc:9464"
LINK = f"{PAGES}/alarm?id=a4e7"
ALARM = AlarmEvent(
    stream="pump19",
    state="raised",
    id="a4e7",
    kind="change",
    onset=100,
    raised_at=300,
    end=300,
    time=0.0,
    model="9f2c41d0",
    statistic=2.0,
    threshold=1.0,
    channels=("y",),
    views=(),
    label=None,
    reason=None,
    severity="warning",
    findings=(Finding(channel="y", frequency=None, text="y is higher", kind="level", value=2, normal=1),),
)
STALE = StateEvent("fan/1", "stale", None, None, None, 0, 0.0, None, "silent")


@pytest.mark.parametrize(
    ("changes", "title", "detail"),
    [
        ({}, "alarm raised (warning)", "y is higher"),
        ({"end": 400, "severity": "danger"}, "alarm worsened (danger)", "y is higher"),
        ({"end": 400, "reason": "new_findings"}, "alarm has new findings (warning)", "y is higher"),
        ({"state": "cleared"}, "alarm cleared (was warning)", "the signal is normal again"),
        ({"kind": "sensor", "severity": "notice", "reason": "unfamiliar"}, "notice raised", "y is higher"),
        (
            {"kind": "sensor", "findings": (), "reason": "frozen"},
            "sensor alarm raised (warning)",
            "y: the reading is stuck at one value; check the sensor and its connection",
        ),
    ],
)
def test_an_alarm_in_words(changes, title, detail):
    assert notification(replace(ALARM, **changes), PAGES).lines == [f"pump19: {title}", detail, LINK]


def test_a_stream_that_is_not_watched_in_words():
    stale, evicted, back = (
        notification(replace(STALE, state=state), PAGES) for state in ("stale", "evicted", "H0")
    )
    link = f"{PAGES}/stream?name=fan%2F1"
    assert stale.lines == ["fan/1 is not being watched", "its messages have stopped", link]
    assert (evicted.title, evicted.link) == ("fan/1 is no longer watched", f"{PAGES}/")
    assert back.lines == ["fan/1 is being watched", link]
    assert (stale.severity, evicted.severity, back.severity) == ("warning", "warning", None)
    assert stale.incident == back.incident


@pytest.mark.parametrize(
    ("pages_url", "listening_at", "expected"),
    [
        (None, "http://127.0.0.1:9464", "http://127.0.0.1:9464"),
        (None, "http://0.0.0.0:80", f"http://{socket.gethostname()}:80"),
        (None, "http://[::]:80", f"http://{socket.gethostname()}:80"),
        ("https://example.com/streamdet/", "http://0.0.0.0:80", "https://example.com/streamdet"),
    ],
)
def test_links_begin_with_an_address_that_a_browser_can_open(pages_url, listening_at, expected):
    assert Config(pages_url=pages_url).url_for_links(listening_at) == expected


@pytest.mark.parametrize(
    "url", ["plant-pc:9464", "http://0.0.0.0:9464", "http://[::]", "http://[1]", "http://a/?b", "http://me@a"]
)
def test_an_address_that_gives_no_link_is_refused(tmp_path, url):
    (tmp_path / "config.toml").write_text(f'pages_url = "{url}"')
    with pytest.raises(InputError, match="pages_url: "):
        read_config(tmp_path / "config.toml")

"""A silence lasts as long as was asked, whatever happens to the wall clock."""

import time

import pytest

from streamdet.daemon import silences
from streamdet.daemon.control_socket import Request, ask
from streamdet.daemon.storage.records import Action, SilenceTimer
from tests.daemon.harness import Daemon, wait_for
from tests.daemon.signals import normal

# Sets the daemon's wall clock by the seconds in a file.
SETTABLE_CLOCK = """
import pathlib, time
time.time = lambda real=time.time: real() + int(pathlib.Path({step!r}).read_text() or 0)
"""
# The daemon looks at its silences whenever it looks for stale streams.
CONFIG = 'stale_after = "0.2s"\n[[streams]]\nlearn = 600\nfit = { window = 20, features = "raw" }'


def test_a_step_of_the_clock_neither_ends_a_silence_nor_starts_its_relearning(tmp_path):
    (step := tmp_path / "step").write_text("0")

    def seconds_left():
        status = daemon.status()
        return status["controls"]["a"]["silence"]["until"] - status["time"]

    with Daemon(tmp_path, config=CONFIG, setup=SETTABLE_CLOCK.format(step=str(step))) as daemon:
        daemon.sender().send("a", normal(700))
        daemon.wait_for_log("learned")
        ask(daemon.state, Request("silence", "a", duration="1h"))
        ask(daemon.state, Request("relearn", "a", after_silence=True))
        for seconds, restarts in ((86_400, False), (10 * 86_400, True), (-86_400, False)):
            if restarts:
                daemon.stop()
            step.write_text(str(seconds))
            if restarts:
                daemon.start()
            wait_for(lambda: 3000 < seconds_left() <= 3600, "the silence to follow the clock")
            assert daemon.status()["streams"][0]["model"]
        ask(daemon.state, Request("silence", "a", duration="0.3s"))
        step.write_text(str(-10 * 86_400))
        wait_for(lambda: not daemon.status()["streams"][0]["model"], "the silence to end, and so relearning")


@pytest.mark.parametrize(("until", "left"), [(1000, 1000), (10**9, 1800), (-5, -5)])
def test_after_a_reboot_the_wall_clock_can_shorten_a_silence_but_not_lengthen_it(until, left):
    silence = Action("a", "silence", time.time() + until - 3600, "command", until=time.time() + until)
    silence, timer = silences.bring_up_to_date(silence, SilenceTimer("an earlier boot", 99.0, 1800.0))
    assert [timer.left, silence.until - time.time()] == pytest.approx([left, left], abs=30)

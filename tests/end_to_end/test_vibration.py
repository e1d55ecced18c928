"""Orders and velocities through the commands and a real daemon, on a simulated rotor."""

import numpy as np
import pytest

from benchmarks.simulated import rotor
from tests.daemon.harness import Daemon, wait_for
from tests.end_to_end.test_recipes import follow

RATE, RPM = 5120, 1797
HEALTHY = RPM / 1000 * np.hypot(1, 1 / 3)  # mm/s
VELOCITY = "stream_velocity_mm_per_second"


def signal(seed, seconds, **faults):
    """In g."""
    rpm = np.full(seconds * RATE, float(RPM))
    return rotor(np.random.default_rng(seed), rpm, RATE, **faults)[:, :1] / 9.80665


def save(name, samples):
    rows = np.column_stack([np.arange(len(samples)) / RATE, samples])
    np.savetxt(name, rows, "%.8f", ",", header="time,DE (g)", comments="")


def test_the_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("healthy.csv", signal(0, 15))
    save("today.csv", signal(1, 3, defect=3.585))
    fitted, detected = (" ".join(each.split()) for each in follow("vibration.md"))
    assert "1,797 rpm; outer race at 3.585 times that" in fitted
    assert "up to 1.9 mm/s on DE (g) (RMS from 10 to 1,000 Hz)" in fitted
    assert "times the shaft's speed (107 Hz), which fits the outer race" in detected


def test_a_stream_that_learns_has_a_velocity_in_metrics_on_its_trend_and_in_its_alarm(tmp_path):
    config = f"""
        [[streams]]
        learn = "12s"
        fit = {{ rate = {RATE}, channels = ["DE"], acceleration = "g", speed = {RPM}, parts.vanes = 2 }}
    """
    with Daemon(tmp_path, config=config) as daemon:
        with daemon.sender() as sender:
            sender.send("pump", signal(0, 15))
            velocity = wait_for(lambda: daemon.metric(VELOCITY, stream="pump", channel="DE"))
            assert velocity == pytest.approx(HEALTHY, rel=0.05)
            sender.send("pump", signal(1, 4, misalignment=9))
        alarm = wait_for(lambda: daemon.status()["streams"][0]["alarm"])
        first, *_, last = alarm["findings"]
        assert (first["part"], round(first["order"], 1), last["kind"]) == ("vanes", 2, "velocity")
        rough = pytest.approx(RPM / 1000 * np.hypot(1, 3), rel=0.05)
        wait_for(lambda: daemon.status()["streams"][0]["velocities"] == {"DE": rough})
        assert "Velocity 5.7 mm/s on DE." in daemon.get("/stream?name=pump")
        daemon.stop()
        daemon.start()
        page = daemon.get("/stream?name=pump")
        assert "The velocity over time" in page
        assert "6 mm/s" in page

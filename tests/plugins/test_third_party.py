"""A package that is built and installed outside the tree is found by its entry points."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamdet
from streamdet import checks
from streamdet.common.registry import load_plugin
from streamdet.wire.events import decode_event
from tests.common import noise, said


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(Path(__file__).with_name("third_party"), folder / "source")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder / "site", source], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "site")
        yield


def test_sound_plugins_pass_the_checks(tmp_path):
    checks.check_kernel("cauchy")
    checks.check_features("peaks")
    assert checks.check_source(load_plugin("sources", "repeat")(text="{}"), count=2)[:2] == [b"{}"] * 2
    fields = b'"decision":"H0","statistic":0.1,"threshold":1,"end":100,"time":0,"model":"00000000"'
    event = decode_event(b'decision.pump {"stream":"pump",' + fields + b"}")
    checks.check_sink(load_plugin("sinks", "lines")(path=tmp_path / "out"), [event, event])
    assert (tmp_path / "out").read_text() == "pump\npump"


def test_broken_plugins_fail_them():
    with pytest.raises(AssertionError, match="symmetric"):
        checks.check_kernel("lopsided")
    with pytest.raises(AssertionError, match="depend on the chunks"):
        checks.check_features("forgetful")


def test_a_failing_plugin_makes_a_window_invalid_and_detection_goes_on(caplog):
    model = streamdet.fit(noise(0, 1500), window=100, features=["peaks", "level"], kernel="cauchy")
    samples = noise(1, 300)
    samples[100:200] *= 1e9
    samples[200:] *= 3
    assert said(model, samples) == ["H0", "invalid", "H1"]
    assert "out of range" in caplog.text

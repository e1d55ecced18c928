import contextlib
import json
import os
import re
import shlex
import signal
import subprocess

import pytest

from streamdet.recordings import read
from tests.client.commands import ROOT, command
from tests.daemon.harness import free_port

TODAYS = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", (ROOT / "docs" / "tutorial.md").read_text()))
RELEASED = {path.read_text(): path.parent.name for path in sorted(ROOT.glob("tests/stored/*/tutorial.sh"))}
# Keyed by their text, so that a tutorial which has not changed since a release runs once.
SCRIPTS = RELEASED | {TODAYS: "today"}


@pytest.mark.parametrize("script", SCRIPTS, ids=SCRIPTS.get)
def test_the_tutorials_commands_do_what_it_says(tmp_path, script):
    script_is_todays = script == TODAYS
    for port in ("5555", "5556", "9464"):
        assert port in script
        script = script.replace(port, str(free_port()))
    script = script.replace("--speed 30", "--speed 300")
    (program := tmp_path / "bin" / "streamdet").parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {shlex.join(command())} "$@"\n')
    program.chmod(0o700)
    path = f"{program.parent}{os.pathsep}{os.environ['PATH']}"
    with (
        (tmp_path / "out").open("w") as out,
        subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stdout=out,
            start_new_session=True,
        ) as shell,
    ):
        try:
            assert shell.wait(300) == 0
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    shown = (tmp_path / "out").read_text()
    events = [json.loads(line) for line in shown.splitlines() if line.startswith("{")]
    labels = [event["label"] for event in events if event.get("state") == "raised"]
    assert (labels[0], labels[-1]) == (None, "imbalance")
    if script_is_todays:
        # The notice is listed before its lesson and after it, and is not raised again.
        assert labels[-3:] == ["unknown", "unknown", "imbalance"]
        assert len({event["id"] for event in events if event.get("label") == "unknown"}) == 1
    assert "reloaded" in shown
    assert 'streamdet_alarms_total{kind="change"} 1' in shown
    assert "Acceleration y" in (tmp_path / "report.html").read_text()
    assert read(tmp_path / "clip.csv").layout.rate

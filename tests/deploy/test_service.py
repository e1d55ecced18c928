import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.install import SERVING
from streamdet.wire import keys
from tests.client.commands import ROOT, finished, pump_model, server
from tests.daemon.harness import PATIENCE, free_port

DEPLOY = ROOT / "deploy"
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


def moved(source, folder, places):
    """A copy of `source` in `folder`, with other paths and ports."""
    text = source.read_text()
    for old, new in places.items():
        text = text.replace(old, str(new))
    (folder / source.name).write_text(text)
    return folder / source.name


@pytest.fixture
def unit(tmp_path):
    places = {"/opt/streamdet/bin": Path(sys.executable).parent, "/etc/streamdet": tmp_path}
    return moved(DEPLOY / "systemd" / "streamdet.service", tmp_path, places)


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *map(str, arguments)], capture_output=True, text=True)


@needs_systemd
def test_the_unit_verifies_and_a_misspelt_key_would_not(unit):
    result = analyze("verify", "--recursive-errors=no", unit)
    assert result.returncode == 0, result.stderr
    unit.write_text(unit.read_text().replace("ProtectHome", "ProtectHouse"))
    assert analyze("verify", "--recursive-errors=no", unit).returncode


@needs_systemd
def test_the_units_exposure_is_at_most_one_and_a_half(unit):
    result = analyze("security", "--offline=true", "--threshold=15", unit)
    assert result.returncode == 0, result.stdout


def test_the_units_commands_serve_the_sample_config_and_notify(unit, tmp_path, monkeypatch):
    ports = {port: free_port() for port in ("5555", "5556", "9464")}
    moved(DEPLOY / "systemd" / "streamdet.toml", tmp_path, ports | {"/var/lib/streamdet": tmp_path})
    pump_model().save(tmp_path / "model.sdm")
    start, reload = map(shlex.split, re.findall(r"(?m)^Exec\w+=(.*)", unit.read_text()))
    monkeypatch.chdir(tmp_path)  # A socket's path is too short for that of the folder.
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("notify")
        manager.settimeout(PATIENCE)
        with server(*start, log=tmp_path / "log") as daemon:
            for word in (b"READY=1", b"WATCHDOG=1"):
                while manager.recv(100) != word:
                    pass
            # A reload's commands may run without the service's credentials, so they must need no config.
            assert reload == ["/bin/kill", "-HUP", "$MAINPID"]
            daemon.send_signal(signal.SIGHUP)
            while not manager.recv(100).startswith(b"RELOADING=1"):
                pass
            daemon.terminate()
            assert daemon.wait(PATIENCE) == 0


def test_the_containers_config_is_good_and_asks_for_keys(tmp_path):
    (tmp_path / "clients").mkdir()
    for name in ("daemon", "clients/sensor"):
        keys.generate(tmp_path / name)
    pump_model().save(tmp_path / "model.sdm")
    config = moved(DEPLOY / "container" / "streamdet.toml", tmp_path, {"/data": tmp_path})
    assert "CURVE, allowed keys: 1" in finished("serve", "--config", config, "--check").stdout


def test_the_container_files_name_files_that_exist_and_publish_only_on_loopback():
    folder = DEPLOY / "container"
    recipe, compose = (folder / "Containerfile").read_text(), (folder / "compose.yaml").read_text()
    copied = [ROOT / name for line in re.findall(r"(?m)^COPY (\w.*)", recipe) for name in line.split()[:-1]]
    mounted = [folder / name for name in re.findall(r"- (\.\S+?):\S+:ro", compose)]
    assert copied
    assert mounted
    assert re.findall(r"(?m)^ *restart: (.*)", compose) == ["always"]
    assert all(path.exists() for path in copied + mounted)
    for text in (recipe, (ROOT / "docs" / "operations.md").read_text()):
        assert SERVING in text  # The install that `make test-serving` tries.
    assert re.search(r"(?m)^USER [1-9]", recipe)
    assert set(re.findall(r'"([\d.:]*?)\d+:\d+"', compose)) == {"127.0.0.1:"}

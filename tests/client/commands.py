"""The commands as real processes, and simulated pumps for them to work on."""

import contextlib
import functools
import json
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import streamdet
from streamdet.client.simulation import CHANNELS, pump
from tests.daemon.forking import Forked, is_testing, launcher
from tests.daemon.harness import PATIENCE, wait_for
from tests.machine import RATE

ROOT = Path(__file__).parents[2]


@functools.cache
def pump_model():
    return streamdet.fit(pump(10_000, 0), window=100, rate=RATE, channels=CHANNELS)


def pump_file(folder):
    pump_model().save(folder / "pump.sdm")
    return folder / "pump.sdm"


def at(daemon):
    return "--ingest", daemon.ingest, "--publish", daemon.publish


@contextlib.contextmanager
def nowhere():
    """Endpoints at which nothing listens."""
    with tempfile.TemporaryDirectory(prefix="sd") as folder:
        yield SimpleNamespace(ingest=f"ipc://{folder}/in", publish=f"ipc://{folder}/out")


def command(*arguments):
    return [launcher(), "-m", "streamdet", *map(str, arguments)]


def finished(*arguments, status=0, **options):
    result = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=PATIENCE, **options)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


class Started:
    """A command in the background, which is killed if it outlives the `with` block."""

    def __init__(self, folder, *arguments, **options):
        self._out, self._err = folder / f"{arguments[0]}.out", folder / f"{arguments[0]}.err"
        if is_testing() and not options:
            self.process = Forked(arguments, self._err, out=self._out)
            return
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(command(*arguments), stdout=out, stderr=err, **options)

    stdout = property(lambda self: self._out.read_text())
    stderr = property(lambda self: self._err.read_text())

    def says(self, text):
        def said():
            ended = self.process.poll() is not None
            found = text in self.stderr + self.stdout
            assert found or not ended, self.stderr
            return found

        wait_for(said, repr(text))

    def ends(self, status=0):
        assert self.process.wait(PATIENCE) == status, self.stderr

    def events(self):
        return [json.loads(line) for line in self.stdout.splitlines()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait(PATIENCE)
        if stdin := getattr(self.process, "stdin", None):
            stdin.close()


@contextlib.contextmanager
def server(*arguments, log):
    """A system program, until the block ends."""
    with log.open("ab") as file, subprocess.Popen(map(str, arguments), stdout=file, stderr=file) as process:
        try:
            yield process
        finally:
            process.kill()

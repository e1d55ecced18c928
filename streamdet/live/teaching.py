"""Teaching a model from alarms' clips, and taking a lesson back."""

import contextlib
import os
import re
import signal
import stat
import time
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import streamdet
from streamdet.arrays import Floats
from streamdet.daemon.folder import lock, running_daemon
from streamdet.daemon.journal import Clip
from streamdet.errors import FitError, InputError
from streamdet.files import write_atomically
from streamdet.fitting.one_class import LEAST_WINDOWS
from streamdet.live.address import Report
from streamdet.model import Model
from streamdet.recordings import Writer
from streamdet.units import spoken

_RELOAD_SECONDS = 30
Lines = list[tuple[str, str]]
"""What was done, as labels and their texts."""


def abnormal_stretches(clip: Clip, model: Model) -> list[Floats]:
    """The parts of `clip` that hold only the new behaviour.

    Those are the runs of H1 windows, less the first and the last of each: the change began somewhere in
    the one, and may have ended in the other.
    """
    decisions = model.detector().push(clip.samples)
    changed = [decision.decision == "H1" for decision in decisions]
    if model.contents.spec.cusum and 2 * sum(changed) < len(changed):
        # A CUSUM finds changes that single windows do not show. This one had begun by the time of its alarm.
        stretches = [clip.samples[max(0, clip.alarm.raised_at - clip.start) : -model.window]]
    else:
        runs = np.flatnonzero(np.diff([False, *changed, False])).reshape(-1, 2)
        stretches = [clip.samples[decisions[a].end : decisions[b - 1].end - model.window] for a, b in runs]
    return [stretch for stretch in stretches if len(stretch) >= model.window]


def teach(clips: Sequence[Clip], name: str, fault: bool, progress: Report) -> Lines:
    """Add the clips to the model file that served them, as a normal mode or a fault called `name`."""
    if not (name.strip() and name.isprintable() and len(name) <= 64) or name == "unknown":
        raise InputError(
            f"{name!r} cannot be a name: give up to 64 printable characters, other than 'unknown'"
        )
    path = model_path(clips)
    with _editing(path):
        before = streamdet.load(path)
        for known in before.contents.spec.balls:
            if known.name == name and known.normal == fault:
                kind = "a normal mode" if known.normal else "a fault"
                raise InputError(f"{path} already has {kind} called {name!r}: choose another name")
        stretches = [stretch for clip in clips for stretch in _usable(clip, before, path)]
        if (windows := sum(len(stretch) // before.window for stretch in stretches)) < LEAST_WINDOWS:
            calm = [d.decision == "H0" for clip in clips for d in before.detector().push(clip.samples)]
            if not before.contents.spec.cusum and sum(calm) > 0.75 * len(calm):
                raise InputError(f"{path} already takes the clip for normal, so it has nothing to learn")
            raise FitError(
                f"only {windows} whole windows in the clip are surely new to {path}, and {LEAST_WINDOWS} are "
                "needed: wait while the alarm lasts, give several alarms of this kind, or raise "
                "limits.clip_windows"
            )
        added = {name: stretches}
        after = streamdet.refit(before, None if fault else added, added if fault else None, progress)
        kept = path.with_name(f"{path.name}.{max(_earlier(path), default=0) + 1}")
        _write_like(path, kept, path.read_bytes())
        _write_like(path, path, after.to_bytes())
    decisions = [decision for stretch in stretches for decision in after.detector().push(stretch)]
    recognised = sum(
        d.decision == "H1" and d.label == name if fault else d.decision == "H0" for d in decisions
    )
    length = spoken(sum(map(len, stretches)), after.rate)
    return [
        ("learned", f"the {'fault' if fault else 'normal mode'} {name!r}, from {length}"),
        ("check", f"the model now recognises {recognised:,} of their {len(decisions):,} windows"),
        ("model", f"{path}: {before.fingerprint} -> {after.fingerprint}"),
        ("kept", f"the earlier model as {kept.name}, which --undo restores"),
    ]


def _usable(clip: Clip, model: Model, path: Path) -> list[Floats]:
    alarm = clip.alarm
    if alarm.kind == "sensor":
        raise InputError(f"alarm {alarm.id} is about bad data ({alarm.reason}), which no model should learn")
    if clip.samples.shape[1] != len(model.channels):
        raise InputError(f"{path} has other channels now than when alarm {alarm.id} was raised")
    return abnormal_stretches(clip, model)


def model_path(clips: Sequence[Clip]) -> Path:
    paths = sorted({clip.model.resolve() for clip in clips})
    if len(paths) > 1:
        raise InputError(
            f"these alarms come from different models, {paths[0]} and {paths[1]}: take each in turn"
        )
    return paths[0]


def undo(path: Path) -> Lines:
    """Put back the model from before the last lesson."""
    path = path.resolve()
    with _editing(path):
        if not (earlier := _earlier(path)):
            raise InputError(
                f"there is no earlier model beside {path}: `streamdet accept` keeps one each time"
            )
        kept, undone = earlier[max(earlier)], path.with_name(f"{path.name}.undone")
        restored = streamdet.load(kept)
        _write_like(path, undone, path.read_bytes())
        kept.replace(path)
    return [("restored", f"{path}: {restored.fingerprint}"), ("kept", f"the later model as {undone.name}")]


def export(clips: Sequence[Clip], output: Path) -> Lines:
    """Write the whole clips as one recording, with gaps between them."""
    model = streamdet.load(model_path(clips))
    width = clips[0].samples.shape[1]
    names = model.channels if model.named and len(model.channels) == width else [""] * width
    with output.open("x", encoding="utf-8", newline="") as file:
        writer = Writer(file, names, model.rate)
        for clip in clips:
            writer.gap()
            writer.write(clip.samples)
    return [("wrote", f"{output}: {spoken(writer.samples, model.rate)}")]


def _earlier(path: Path) -> dict[int, Path]:
    found = (
        re.fullmatch(rf"{re.escape(path.name)}\.([0-9]+)", other.name) for other in path.parent.iterdir()
    )
    return {int(match[1]): path.with_name(match[0]) for match in found if match}


@contextlib.contextmanager
def _editing(path: Path) -> Iterator[None]:
    """Two lessons at once would each start from the same model, and one be lost."""
    guard = path.with_name(f".{path.name}.lock")
    with lock(guard, f"another `streamdet accept` is changing {path}: try again when it has finished"):
        try:
            yield
        finally:
            guard.unlink()


def _write_like(original: Path, path: Path, content: bytes) -> None:
    """With the mode and owner of `original`, so that the daemon can read what root has written."""
    status = original.stat()
    write_atomically(path, content, 0o600)
    with contextlib.suppress(PermissionError):
        os.chown(path, status.st_uid, status.st_gid)
    path.chmod(stat.S_IMODE(status.st_mode))


def reload_daemon(folder: Path) -> str:
    """Have the daemon of `folder` read its models again, and say what came of that."""
    if (daemon := running_daemon(folder)) is None:
        return f"none is running from {folder}: the model is in force from its next start or SIGHUP"
    before = _reloads(daemon.http)
    try:
        # Seen from outside its container, the daemon's process id is that of some other process.
        process = Path(f"/proc/{daemon.pid}")
        if Path("/proc/self").exists() and b"serve" not in (process / "cmdline").read_bytes().split(b"\0"):
            raise ProcessLookupError
        os.kill(daemon.pid, signal.SIGHUP)
    except OSError:
        return "it cannot be signalled from here: send it SIGHUP to put the model in force"
    deadline = time.monotonic() + _RELOAD_SECONDS
    while before and time.monotonic() < deadline:
        if (after := _reloads(daemon.http)) and after != before:
            if after["failed"] != before["failed"]:
                raise InputError("the model is written, but the daemon refused to reload: its log says why")
            return "reloaded"
        time.sleep(0.05)
    return "asked to reload: its log says whether it did"


def _reloads(http: str | None) -> dict[str, str]:
    if http is None:
        return {}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{http}/metrics", timeout=5) as response:
            return dict(
                re.findall(r'(?m)^streamdet_reloads_total\{result="(\w+)"\} (\S+)', response.read().decode())
            )
    except OSError:
        return {}

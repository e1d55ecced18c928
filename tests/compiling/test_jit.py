"""Compiling in the background, and the cache of machine code."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import streamdet
from streamdet.compiling import jit
from streamdet.compiling.cache import CachedFunction, source_files

pytestmark = pytest.mark.skipif(not jit.available(), reason="numba is absent or switched off")

# A program with one routine, which is also the module that compiles it.
PROGRAM = """
import json, os, resource, sys, time
import numpy as np
from streamdet.compiling import background, jit, routine as routines

routines._SECONDS_BETWEEN_LOOKS = 0

@jit.in_python
def double(factor, values):
    if factor < 0:
        raise KeyboardInterrupt
    values *= factor

@routines.routine("program", 0, np.zeros(2))
def routine(factor, values):
    double(factor, values[1::2])
    return int(values[1]) + {answer}

if background.STARTED_FOR_ANOTHER in sys.argv:
    with open("compilers", "a") as log:
        print(os.getpid(), file=log)
    while os.path.exists("hold"):
        time.sleep(0.01)
    if os.path.exists("full"):  # There is space for numba's index, but not for the machine code.
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
    routine.compile()
    sys.exit()

said = dict(answer=routine.call(2, np.zeros(2)), at_once=routine.compiled)
deadline = time.monotonic() + 100 * ("wait" in sys.argv)
while not routine.prepare() and time.monotonic() < deadline and background._started.get("program", True):
    time.sleep(0.05)
if routine.compiled:
    assert routine.call(2, np.array([5.0, 3.0, 5.0])) == said["answer"] + 6
    try:
        routine.call(-1, np.zeros(2))
    except KeyboardInterrupt:
        said["compiled"] = "numba.np.arraymath" not in sys.modules  # and the compiler was not imported here
print(json.dumps(said))
"""


@pytest.fixture
def run(tmp_path):
    def release(answer, *arguments, cache=tmp_path / "cache"):
        """Run a program whose routine gives `answer`, with a cache of its own."""
        program, text = tmp_path / "program.py", PROGRAM.format(answer=answer)
        if not program.exists() or program.read_text() != text:
            program.write_text(text)
        done = subprocess.run(
            [sys.executable, program, *arguments],
            env=os.environ
            | {"NUMBA_CACHE_DIR": str(cache), "XDG_CACHE_HOME": str(cache), "TMPDIR": str(tmp_path)},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=True,
        )
        return json.loads(done.stdout) | ({"warned": True} if "compiling failed" in done.stderr else {})

    return release


LATER, AT_ONCE = (
    {"answer": 1, "at_once": False, "compiled": True},
    {"answer": 1, "at_once": True, "compiled": True},
)


def test_nobody_waits_for_the_compiler_and_only_one_runs(run, tmp_path):
    (tmp_path / "hold").touch()
    assert [run(1), run(1)] == [{"answer": 1, "at_once": False}] * 2
    (tmp_path / "hold").unlink()
    assert run(1, "wait")["compiled"]
    assert len((tmp_path / "compilers").read_text().split()) == 1
    assert run(1) == AT_ONCE


def increment(number):
    return number + 1


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.nbi", lambda data: b""),
        ("*.nbc", lambda data: data[:99]),
        ("*.nbc", lambda data: data[:999] + bytes(999) + data[1998:]),
    ],
)
def test_a_damaged_cache_is_replaced(pattern, damage, tmp_path, monkeypatch):
    import numba

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    signature = (numba.int64,)
    CachedFunction(increment).compile(signature)
    [path] = tmp_path.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert CachedFunction(increment).load(signature) is None
    CachedFunction(increment).compile(signature)
    assert CachedFunction(increment).load(signature).entry_point(1) == 2


def test_a_failed_write_after_an_upgrade_is_reported_and_never_runs_the_old_code(run, tmp_path):
    run(1, "wait")
    (tmp_path / "full").touch()
    assert run(22, "wait") == {"answer": 22, "at_once": False, "warned": True}
    (tmp_path / "full").unlink()
    assert run(22, "wait") == LATER | {"answer": 22}


def test_with_no_folder_for_the_cache_a_private_temporary_one_is_shared(run, tmp_path):
    (blocked := tmp_path / "__pycache__").touch()  # Even root cannot make a folder where a file is.
    assert run(1, "wait", cache=blocked) == LATER
    assert run(1, cache=blocked) == AT_ONCE
    (tmp_path / f"streamdet-cache-{os.getuid()}").chmod(0o777)
    assert run(1, cache=blocked) == {"answer": 1, "at_once": False, "warned": True}


def test_the_digest_covers_every_file_of_the_hot_path():
    root = Path(streamdet.__file__).parent
    users = {
        path
        for path in root.rglob("*.py")
        if re.search("^@(jitable|inlined|routine)", path.read_text(), re.M)
    }
    assert users
    assert users <= set(source_files())

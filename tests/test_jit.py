"""The cache of machine code, and the private parts of numba that `streamdet.jit` relies on."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import streamdet
from streamdet import jit

pytestmark = pytest.mark.skipif(not jit.available(), reason="numba is absent or switched off")

PROGRAM = """
import json, resource, sys
import numpy as np
from streamdet import jit

def make(source):
    def answer(values):
        return int(values[1]) + {answer} + len(source) - len(source)
    return answer

if sys.argv[1:] == ["full"]:  # There is space for numba's index, but not for the machine code.
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
routine = jit.Routine(make, np.zeros(2))
answer = routine.get()(np.zeros(2))
print(json.dumps(dict(answer=answer, compiler_loaded="numba.np.arraymath" in sys.modules)))
"""


@pytest.fixture
def run(tmp_path):
    def release(answer, *arguments):
        """Run a program whose compiled routine gives `answer`, with a cache of its own."""
        program, text = tmp_path / "program.py", PROGRAM.format(answer=answer)
        if not program.exists() or program.read_text() != text:
            program.write_text(text)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return json.loads(subprocess.check_output([sys.executable, program, *arguments], env=environment))

    return release


def test_a_damaged_cache_is_replaced_and_a_sound_one_loads_without_the_compiler(run, tmp_path):
    def zeroed(data):
        third = len(data) // 3
        return data[:third] + bytes(third) + data[2 * third :]

    run(1)
    for pattern, damage in (
        ("*.nbi", lambda data: b""),
        ("*.nbc", lambda data: data[:99]),
        ("*.nbc", zeroed),
    ):
        [path] = tmp_path.rglob(pattern)
        path.write_bytes(damage(path.read_bytes()))
        assert run(1) == {"answer": 1, "compiler_loaded": True}
    assert run(1) == {"answer": 1, "compiler_loaded": False}


def test_a_failed_write_after_an_upgrade_never_runs_the_old_code(run):
    assert [run(1)["answer"], run(22, "full")["answer"], run(22)["answer"]] == [1, 22, 22]


def test_compiled_code_counts_no_references():
    import numba

    def tail(values):
        return values[1:][0]

    def counts(**options):
        compiled = numba.njit("f8(f8[::1])", **options)(tail)
        return "NRT_" in compiled.inspect_llvm(compiled.signatures[0])

    assert counts()
    assert not counts(**jit.OPTIONS)


def test_the_digest_covers_every_file_of_the_hot_path():
    root = Path(streamdet.__file__).parent
    users = {path for path in root.rglob("*.py") if re.search("^@(jitable|inlined)", path.read_text(), re.M)}
    assert users
    assert users <= set(jit.source_files())

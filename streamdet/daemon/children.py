"""Starting the daemon's child processes: workers and fits."""

import os
import subprocess
import sys
from collections.abc import Sequence


def start_child(
    module: str, argument: str, *, pass_fds: Sequence[int] = (), stdout: int | None = None
) -> subprocess.Popen[bytes]:
    """Run `module` as a program. Ctrl-C does not reach it, and it takes no more than one core."""
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(
        # -P: a file in the working folder must not stand in for a library.
        [sys.executable, "-P", "-m", module, argument],
        env=one_thread | os.environ,
        start_new_session=True,
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        pass_fds=pass_fds,
    )

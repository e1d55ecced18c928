import ast
import subprocess
import sys

import numpy as np

from streamdet.client.simulation import pump
from tests.client.commands import ROOT, pump_file, pump_model
from tests.daemon.harness import PATIENCE, Daemon

EXAMPLE = ROOT / "examples" / "sender.py"


def test_it_imports_only_pyzmq_and_the_standard_library():
    nodes = [
        node
        for node in ast.walk(ast.parse(EXAMPLE.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    imported = {getattr(node, "module", alias.name) for node in nodes for alias in node.names}
    assert imported - sys.stdlib_module_names == {"zmq"}


def test_it_loses_nothing_when_the_daemon_is_killed(tmp_path):
    samples = np.concatenate([pump(1050, 1), pump(950, 2, imbalance=1)])
    with Daemon(tmp_path, pump_file(tmp_path), config='checkpoint_every = "1h"') as daemon:
        command = [sys.executable, EXAMPLE, "pump1", daemon.ingest, daemon.publish]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sender:
            np.savetxt(sender.stdin, samples[:1050], delimiter=",")
            sender.stdin.flush()
            daemon.wait_for_metric("samples_total", 1050)
            daemon.kill()
            daemon.start()
            np.savetxt(sender.stdin, samples[1050:], delimiter=",")
            printed = sender.communicate(timeout=PATIENCE)[0].decode().splitlines()
        (stream,) = daemon.status()["streams"]
    expected = pump_model().detector().push(samples)
    assert sender.returncode == 0
    assert (stream["samples"], stream["gaps"], stream["statistic"]) == (2000, 0, expected[-1].statistic)
    assert printed
    assert set(printed) <= {f"{decision.end} {decision.decision}" for decision in expected}

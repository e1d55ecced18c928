"""Runs a peer in its own environment: `PYTHON benchmarks/peers.py JOB`, JSON in and out."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def peak_memory(process="self"):
    """In bytes. Unlike `getrusage`, this does not inherit the parent's peak."""
    return 1024 * int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0])


def _timed(set_up, update, samples):
    start = time.perf_counter()
    detector = set_up()
    ready = time.perf_counter() - start
    for sample in samples[:200]:
        update(detector, sample)
    start = time.perf_counter()
    for sample in samples[200:]:
        update(detector, sample)
    each = (time.perf_counter() - start) / len(samples[200:])
    return {
        "set_up": ready,
        "sample": each,
        "memory": peak_memory(),
    }


def alibi_speed(case):
    from alibi_detect.cd import MMDDriftOnline

    def set_up():
        return MMDDriftOnline(
            np.float32(case["normal"]), ert=100, window_size=100, backend="pytorch", verbose=False
        )

    return _timed(set_up, lambda detector, sample: detector.predict(sample), np.float32(case["samples"]))


def frouros_speed(case):
    from frouros.detectors.data_drift import MMDStreaming

    def set_up():
        detector = MMDStreaming(window_size=100)
        detector.fit(X=np.array(case["normal"]))
        return detector

    return _timed(set_up, lambda detector, sample: detector.update(value=sample), np.array(case["samples"]))


def run(python, job, request):
    """Call the function named `job` under the interpreter `python`."""
    command = [python, __file__, job]
    done = subprocess.run(command, input=json.dumps(request), stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](json.load(sys.stdin))))

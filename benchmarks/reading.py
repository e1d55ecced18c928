"""A large simulated CSV through `streamdet detect`, against the CSV library alone plus `push`.

Run as `python -m benchmarks.reading`. Times are CPU time. With `--long alternating` or `--long series` the
file is instead a long table of ten million rows, whose three tags take turns or follow one another.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import streamdet
from streamdet.recordings import Reader

RATE = 100
ROWS = 200_000
# The kernel's own figure for the child: ru_maxrss would include this process, from before the exec.
DETECT = """
import atexit, sys
atexit.register(lambda: print(*[l for l in open("/proc/self/status") if "VmHWM" in l], file=sys.stderr))
from streamdet.cli import main
main()
"""


def write_recording(path: Path, megabytes: int, spelling: str) -> None:
    random = np.random.default_rng(1)
    with path.open("wb") as file:
        done = 0
        while file.tell() < megabytes * 1e6:
            counts = np.arange(done, done + ROWS)
            stamps = counts / RATE
            if spelling == "dated":
                stamps = pa.array(1_700_000_000_000 + counts * 1000 // RATE, pa.timestamp("ms"))
            table = pa.table([stamps, *random.normal(size=(3, ROWS)).round(6)], ["time", "x", "y", "z"])
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=not done))
            swap = bytes.maketrans(b",.", b";,") if spelling == "european" else None
            file.write(text.getvalue().to_pybytes().translate(swap))
            done += ROWS


def write_long_table(path: Path, order: str) -> None:
    random, rows = np.random.default_rng(1), 10_000_000
    with path.open("wb") as file:
        for start in range(0, rows, ROWS):
            counts = np.arange(start, start + ROWS)
            samples, tags = (
                divmod(counts, 3) if order == "alternating" else divmod(counts, rows // 3 + 1)[::-1]
            )
            stamps = pa.array(1_700_000_000 + samples, pa.timestamp("s"))
            columns = [stamps, pa.array(["x", "y", "z"]).take(tags), random.normal(size=ROWS).round(6)]
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(pa.table(columns, ["time", "tag", "value"]), text, options)
            file.write(text.getvalue())


def time_library(path: Path, spelling: str) -> float:
    separator, mark = ";," if spelling == "european" else ",."
    start = time.process_time()
    for _ in pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(decimal_point=mark),
    ):
        pass
    return time.process_time() - start


def time_reader_and_push(path: Path, model: "streamdet.Model") -> tuple[float, float]:
    detector = model.detector()
    start, pushing = time.process_time(), 0.0
    for chunk in Reader(path, like=model):
        before = time.process_time()
        detector.push(chunk.samples)
        pushing += time.process_time() - before
    return time.process_time() - start - pushing, pushing


def time_detect(model: Path, path: Path) -> tuple[float, float]:
    """CPU seconds, start-up included, and peak megabytes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-c", DETECT, "detect", model, path],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        check=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, int(done.stderr.split()[-2]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--spelling", choices=["plain", "european", "dated"], default="plain")
    parser.add_argument("--long", choices=["alternating", "series"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, model_path = Path(folder, "large.csv"), Path(folder, "model.sdm")
        if arguments.long:
            write_long_table(path, arguments.long)
        else:
            write_recording(path, arguments.megabytes, arguments.spelling)
        model = streamdet.fit(np.random.default_rng(0).normal(size=(6000, 3)), channels=["x", "y", "z"])
        model.save(model_path)
        library = time_library(path, arguments.spelling)
        reader, push = time_reader_and_push(path, model)
        detect, peak = time_detect(model_path, path)
        print(
            f"file              {path.stat().st_size / 1e6:,.0f} MB, {arguments.long or arguments.spelling}"
        )
    print(f"pyarrow alone     {library:.1f} s")
    print(f"streamdet.Reader  {reader:.1f} s ({reader / library:.2f}× pyarrow)")
    print(f"push              {push:.1f} s")
    print(f"detect            {detect:.1f} s")
    print(f"peak memory       {peak:.0f} MB")


if __name__ == "__main__":
    main()

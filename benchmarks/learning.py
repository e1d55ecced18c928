"""Streams that finish learning at once, against as many warm `fit` calls on the same simulated baselines.

Run as `python -m benchmarks.learning [--streams 100] [--samples 10000] [--workers 1]`. The daemon's time runs
from the last sample of each baseline until every model is in force. Its CPU time includes its children's.
"""

import argparse
import tempfile
import time

import psutil

import streamdet
from streamdet.client.simulation import pump
from streamdet.engine.warm import compile_now
from streamdet.wire import StateEvent
from tests.daemon.harness import Daemon, collect


def _cpu_seconds(daemon: Daemon) -> float:
    processes = [psutil.Process(daemon.process.pid), *daemon.workers()]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def in_the_daemon(baselines: list, workers: int) -> tuple[float, float]:
    """Seconds and CPU seconds."""
    config = f"workers = {workers}\nlimits.learned_models = {workers * len(baselines)}\n"
    config += f'[[streams]]\nlearn = {len(baselines[0])}\nstale_after = "1h"\n'
    with tempfile.TemporaryDirectory() as folder, Daemon(folder, config=config) as daemon:
        sender, subscriber = daemon.sender(), daemon.subscriber(topics=["state"])
        for number, baseline in enumerate(baselines):
            sender.send(f"pump{number}", baseline[:-1])
        sender.flush()
        began, cpu = time.perf_counter(), _cpu_seconds(daemon)
        for number, baseline in enumerate(baselines):
            sender.send(f"pump{number}", baseline[-1:])
        for _ in baselines:
            collect(subscriber, lambda event: isinstance(event, StateEvent) and event.state == "waiting")
        taken = time.perf_counter() - began, _cpu_seconds(daemon) - cpu
        assert daemon.metric("fits_total", result="ok") == len(baselines)
        return taken


def in_process(baselines: list) -> tuple[float, float]:
    """Seconds and CPU seconds."""
    streamdet.fit(baselines[0])
    began, cpu = time.perf_counter(), time.process_time()
    for baseline in baselines:
        streamdet.fit(baseline)
    return time.perf_counter() - began, time.process_time() - cpu


def measure(streams: int = 100, samples: int = 10_000, workers: int = 1) -> str:
    compile_now()
    baselines = [pump(samples, seed) for seed in range(streams)]
    (fits, fits_cpu), (daemon, daemon_cpu) = in_process(baselines), in_the_daemon(baselines, workers)
    return f"{daemon / fits:.2f} times ({daemon:.1f} s); {daemon_cpu / fits_cpu:.2f} times the CPU"


def rows() -> list[tuple[str, str, str, str]]:
    return [("100 streams that finish learning at once", "100 warm `fit` calls", "≤ 2 times", measure())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--samples", type=int, default=10_000, help="in each baseline")
    parser.add_argument("--workers", type=int, default=1)
    print(measure(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()

"""Conformance checks. The tests run them over everything built in; run them over your own plugins too.

Each raises `AssertionError` with the promise that was broken.

>>> check_kernel("laplacian")
>>> check_features("energy")
"""

import contextlib
import threading
import tracemalloc
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.daemon.plugins import Sink, Source
from streamdet.detection.detector import Decision
from streamdet.fitting.fit import fit
from streamdet.kernels import kernel_named
from streamdet.model import Model
from streamdet.wire.events import Event


def _promise(kept: Any, what: str) -> None:
    if not kept:
        raise AssertionError(what)


def _same(a: Sequence[Decision], b: Sequence[Decision]) -> bool:
    return msgspec.json.encode(a) == msgspec.json.encode(b)  # NaN equals NaN here


def check_model(model: Model, samples: Floats, seed: int = 0) -> None:
    """On `samples`: any chunking decides alike, restoring is exact, input is not aliased, memory is flat."""
    random = np.random.default_rng(seed)
    given = samples.copy()
    whole = model.detector().push(given)
    _promise(np.array_equal(given, samples, equal_nan=True), "push changed its input")
    _promise(whole, "the samples complete no window")
    pieces = np.split(samples, np.sort(random.integers(len(samples), size=12)))

    detector, chunked = model.detector(), []
    for piece in pieces:
        reused = piece.copy()
        chunked += detector.push(reused)
        reused[:] = 12345
    _promise(_same(chunked, whole), "decisions depend on the chunks, or on a buffer that the caller reuses")

    stored, snapshot, restored = Model.from_bytes(model.to_bytes()), None, []
    for piece in pieces:
        resumed = stored.detector(snapshot)
        restored += resumed.push(piece)
        snapshot = resumed.snapshot()
    _promise(_same(restored, whole), "a saved model or a restored detector decides differently")

    with contextlib.ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        held = []
        for _ in range(3):
            detector.push(samples)
            held.append(tracemalloc.get_traced_memory()[0])
    _promise(held[2] - held[1] < max(4096, samples.nbytes / 2), "memory grows with the samples pushed")


def _check_options(**options: Any) -> None:
    random = np.random.default_rng(0)
    related = np.array([[1, 0, 1], [0, 1, 1], [0, 0, 0.1]])  # The third channel follows the other two.
    normal, samples = (random.normal(size=(count, 3)) @ related for count in (400, 160))
    samples[70, 1] = np.nan
    for hop in (40, 15):
        check_model(fit(normal, window=40, hop=hop, max_reference=64, **options), samples)


def check_kernel(name: str) -> None:
    """The kernel is symmetric, positive definite and 1 on the diagonal, and its models pass `check_model`."""
    points = np.random.default_rng(0).normal(size=(40, 3))
    given = points.copy()
    matrix = kernel_named(name)(given, given)
    _promise(np.isfinite(matrix).all(), "the kernel fails, or does not return a finite matrix")
    _promise(np.array_equal(given, points), "the kernel changed its input")
    _promise(np.allclose(matrix.diagonal(), 1), "k(x, x) is not 1")
    _promise(np.allclose(matrix, matrix.T), "the kernel is not symmetric")
    _promise(np.linalg.eigvalsh(matrix).min() > -1e-6, "the kernel is not positive definite")
    _check_options(kernel=name, features="raw")


def check_features(name: str) -> None:
    """Models with this feature pass `check_model`, which a feature that keeps state does not."""
    _check_options(features=name)


def check_source(source: Source, count: int = 1, patience: float = 10.0) -> list[bytes]:
    """The source delivers `count` messages as bytes, and ends when it is told to. Returns them."""
    delivered: list[bytes] = []
    stopping, enough = threading.Event(), threading.Event()

    def deliver(message: bytes) -> None:
        delivered.append(message)
        if len(delivered) >= count:
            enough.set()

    _promise(isinstance(source, Source), "a source needs the method `run`")
    thread = threading.Thread(target=source.run, args=(deliver, stopping), daemon=True)
    thread.start()
    arrived = enough.wait(patience)
    stopping.set()
    thread.join(patience)
    _promise(arrived, f"{len(delivered)} of {count} messages arrived")
    _promise(not thread.is_alive(), "`run` goes on after `stopping` is set")
    _promise(all(type(message) is bytes for message in delivered), "a message is not immutable bytes")
    return delivered


def check_sink(sink: Sink, events: Sequence[Event], patience: float = 10.0) -> None:
    """The sink takes `events` on another thread than the one that made it, and closes in time."""
    done = threading.Event()

    def serve() -> None:
        for event in events:
            sink.send(event)
        sink.close()
        done.set()

    _promise(isinstance(sink, Sink), "a sink needs the methods `send` and `close`")
    threading.Thread(target=serve, daemon=True).start()
    _promise(done.wait(patience), "`send` or `close` raised, or did not return")

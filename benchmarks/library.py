"""The speed of `push` and `fit`, beside SciPy, NumPy, the machine's limit and the peers."""

import functools
import itertools
import time

import numpy as np

import streamdet
from benchmarks import baselines, peers
from benchmarks.simulated import autoregressive, duty_cycle, variable_machine
from benchmarks.timing import format_duration, in_turn, table
from streamdet import features

random = np.random.default_rng(0)


def published(reference, window, hop=None, bandwidth=1.0):
    exact = {"features": "raw", "scale": "none", "threshold": "bound", "radius": 0.0}
    return streamdet.fit(reference, None, window, hop, bandwidth=bandwidth, **exact)


def pusher(model, chunk, samples=None):
    """A function that pushes the next `chunk` samples to a detector whose window is already full."""
    # A shorter stretch that came again and again would be a sensor fault.
    count = max(4, max(2400, 3 * model.window) // chunk)
    samples = random.normal(size=(count * chunk, len(model.channels))) if samples is None else samples
    detector, chunks = model.detector(), itertools.cycle(np.split(samples[: count * chunk], count))
    detector.push(np.resize(samples, (model.window, samples.shape[1])))
    return lambda: detector.push(next(chunks))


@functools.cache
def _against_baselines(size, count, dims, scipy):
    """Our time, the others', the error, and the bare loop's time for as many kernel values."""
    reference, window, bandwidth = (
        random.normal(size=(count, dims)),
        random.normal(size=(size, dims)),
        dims**0.5,
    )
    detector = published(reference, size, bandwidth=bandwidth).detector()
    tuned, plain = (
        baselines.tuned_numpy(reference, bandwidth, size),
        baselines.plain_scipy(reference, bandwidth),
    )
    error = abs(detector.push(window)[0].statistic - plain(window))
    assert error < 1e-4, error
    assert abs(tuned(window) - plain(window)) < 1e-3
    calls = [lambda: detector.push(window), lambda: tuned(window), *[lambda: plain(window)] * scipy]
    ours, *others = in_turn(*calls, rounds=25 if scipy else 5)
    return ours, others, error, baselines.bare_time(dims) * size * (count + size / 2)


def standard():
    ours, (tuned, plain), error, bare = _against_baselines(100, 1000, 3, scipy=True)
    rows = [
        ("`push`", format_duration(ours), f"error {error:.0e}"),
        ("plain SciPy", format_duration(plain), f"{plain / ours:.1f}×"),
        ("tuned NumPy", format_duration(tuned), f"{tuned / ours:.1f}×"),
        (
            "bare vector loop, same 105,000 kernel values",
            format_duration(bare),
            f"`push` reaches {bare / ours:.0%} of it",
        ),
    ]
    table("Standard case: n = 100, m = 1,000, d = 3", ("What", "A window", "Against `push`"), rows)


_SIZES, _DIMS = list(itertools.product((20, 100, 1000), (200, 1000, 10_000))), (1, 3, 9, 20, 64)


def _against_tuned(size, count, dims):
    """How many times faster than tuned NumPy, and the share of the bare loop's speed."""
    ours, (tuned,), _, bare = _against_baselines(size, count, dims, scipy=False)
    return tuned / ours, bare / ours


def sizes():
    def row(size, count):
        return size, count, *("{:.1f}× ({:.0%})".format(*_against_tuned(size, count, dims)) for dims in _DIMS)

    header = "n", "m", *(f"d = {dims}" for dims in _DIMS)
    table("Against tuned NumPy, and as a share of the bare loop", header, itertools.starmap(row, _SIZES))


def linearity():
    def row(count):
        models = [published(random.normal(size=(count, 3)), 100, hop) for hop in (1, 10, 50, 100)]
        return count, *map(format_duration, in_turn(*(pusher(model, model.hop) for model in models)))

    table(
        "Cost of a hop, n = 100",
        ("m", "h = 1", "h = 10", "h = 50", "h = 100"),
        map(row, (1000, 4000, 16_000)),
    )


def _fit_time(*arguments, **options):
    start = time.perf_counter()
    return streamdet.fit(*arguments, **options), time.perf_counter() - start


def methods():
    # Independent channels have no relations to learn.
    unlearnt = [
        each.name
        for each in map(features.feature_named, features.BUILT_IN)
        if not (each.learn or each.of_cycles)
    ]
    normal, fault = autoregressive(random, 3000, 0.5), 1.5 * autoregressive(random, 3000, 0.5)
    cases = [{"features": name} for name in ("auto", *unlearnt)]
    cases += [{"features": name, "kernel": "laplacian"} for name in ("auto", "raw")]
    cases += [
        {"test": test, "features": name}
        for test in ("direct", "smoothing", "wasserstein")
        for name in ("auto", "raw")
    ]
    cases += [{"test": "auto"}, {"test": "finite"}, {"cusum": True, "false_alarm_every": 10**6}]

    def row(options):
        data = (
            [np.sign(x + shift) for x, shift in ((normal, 0), (fault, 1))]
            if "finite" in options.values()
            else [normal, fault]
        )
        model, seconds = _fit_time(data[0], data[1] if "test" in options else None, 100, **options)
        each = in_turn(pusher(model, 100, data[0]), rounds=3)[0]
        return (
            ", ".join(f"`{key}={value}`" for key, value in options.items()),
            format_duration(seconds),
            format_duration(each),
        )

    table(
        "Tests, kernels and features: 3,000 samples of 3 channels, window 100",
        ("Options", "`fit`", "A window"),
        map(row, cases),
    )


def shapes():
    def row(count, channels, window, hop):
        model, seconds = _fit_time(autoregressive(random, count, 0.5, channels), None, window, hop)
        each = in_turn(pusher(model, hop), rounds=3)[0]
        return (
            f"{count:,} × {channels}",
            window,
            hop,
            format_duration(seconds),
            format_duration(each),
            format_duration(each / hop / channels),
        )

    cases = [
        (1000, 3, 100, 100),
        (10**6, 3, 100, 100),
        (3000, 3, 100, 1),
        (400, 8, 10, 10),
        (3000, 1, 100, 100),
    ]
    cases += [(3000, 64, 100, 100), (3000, 1024, 100, 100), (10**5, 3, 2048, 512), (10**6, 3, 20_000, 20_000)]
    header = "Baseline", "Window", "Hop", "`fit`", "A decision", "Per value"
    table("The default model", header, itertools.starmap(row, cases))


@functools.cache
def _regime_times():
    louder = [3.0**step * random.normal(size=(3000, 3)) for step in range(5)]
    varying = variable_machine(random, duty_cycle(random, 180_000, 100))
    models = {
        "one regime": streamdet.fit(louder[0], window=100),
        "five regimes": streamdet.fit(np.concatenate(louder), window=100),
        "five named modes": streamdet.fit({str(step): each for step, each in enumerate(louder)}, window=100),
    }
    pushers = [pusher(model, 100) for model in models.values()]
    pushers.append(pusher(streamdet.fit(varying, window=100), 100, varying))
    return [*models, "a varying speed"], in_turn(*pushers)


def regimes():
    names, times = _regime_times()
    rows = [
        (name, format_duration(each), f"{each / times[0]:.2f}×")
        for name, each in zip(names, times, strict=True)
    ]
    table("Several regimes", ("Model", "A decision", "Against one"), rows)


@functools.cache
def _against_adwin():
    """For a sample: the default model, ADWIN, and the model again with all windows in one push."""
    from river.drift import ADWIN

    model, samples = streamdet.fit(random.normal(size=(1000, 3)), window=100), random.normal(size=(2400, 3))
    axes, values, detector = [ADWIN() for _ in range(3)], samples.tolist(), model.detector()
    windows = np.split(samples, 24)

    def adwin():
        a, b, c = axes
        for x, y, z in values:
            a.update(x)
            b.update(y)
            c.update(z)

    def by_windows():
        for window in windows:
            detector.push(window)

    return [
        each / len(samples) for each in in_turn(by_windows, adwin, lambda: detector.push(samples), rounds=25)
    ]


def _overlap_cost(window, hop):
    """What a sample costs with this hop, over its cost where windows do not overlap."""
    normal, samples = (autoregressive(random, 30 * window, 0.5) for _ in range(2))
    pushers = (pusher(streamdet.fit(normal, None, window, each), each, samples) for each in (hop, window))
    overlapping, apart = in_turn(*pushers, rounds=25)
    return overlapping / hop / (apart / window)


def against_peers(alibi, frouros):
    normal, samples = random.normal(size=(1000, 3)), random.normal(size=(2200, 3))
    ours, theirs, _ = _against_adwin()
    rows = [("default model, per sample", ours, "ADWIN on three axes", theirs)]
    sliding = published(normal, 100, hop=1)
    for name, python, job in (("alibi-detect", alibi, "alibi_speed"), ("frouros", frouros, "frouros_speed")):
        if python:
            peer = peers.run(python, job, {"normal": normal.tolist(), "samples": samples.tolist()})
            name = f"{name} ({peer['memory'] / 1e6:.0f} MB)"
            single, chunked = in_turn(pusher(sliding, 1), pusher(sliding, 100))
            rows += [("hop 1, one sample a push", single, name, peer["sample"])]
            rows += [("hop 1, chunks of 100", chunked / 100, name, peer["sample"])]
            if job == "alibi_speed":
                rows += [
                    (
                        "calibrated `fit`, m = 1,000",
                        in_turn(lambda: streamdet.fit(normal, window=100))[0],
                        name,
                        peer["set_up"],
                    )
                ]
    cells = (
        (what, format_duration(ours), peer, format_duration(theirs), f"{theirs / ours:,.1f}×")
        for what, ours, peer, theirs in rows
    )
    table("Against the peers", ("What", "streamdet", "Peer", "Its time", "Ratio"), cells)


def _sizes_row(what, target, dims):
    found = np.array([_against_tuned(*size, each) for size in _SIZES for each in dims])
    (least, low), (middle, share), (most, high) = np.percentile(found, [0, 50, 100], axis=0)
    measured = f"{least:.1f} to {most:.1f}×, median {middle:.1f}×; {low:.0%} to {high:.0%} of the bare loop"
    return what, "tuned NumPy", target, f"{measured}, median {share:.0%}"


def _wide_fit():
    samples = autoregressive(random, 3000, 0.5, 256)
    fit = functools.partial(streamdet.fit, samples, window=100)
    model = fit()
    return in_turn(fit, lambda: model.detector().push(samples), rounds=5)


def rows():
    """What is measured, against what, the target and the result."""
    ours, (tuned, plain), _, bare = _against_baselines(100, 1000, 3, scipy=True)
    yield (
        "Standard case, `push` of a window",
        "plain SciPy; tuned NumPy",
        "20×; 5×",
        f"{plain / ours:.1f}×; {tuned / ours:.1f}×; {bare / ours:.0%} of the bare loop",
    )
    yield _sizes_row("Other sizes, to d = 9", "≥ 4×", _DIMS[:3])
    yield _sizes_row("Other sizes, d = 20 and 64", "≥ 2×", _DIMS[3:])
    ours, theirs, at_once = _against_adwin()
    measured = f"{theirs / ours:.1f}×; {at_once / ours:.0%} of its speed on many windows a push"
    yield "The default model, per sample", "river's ADWIN on three axes", "≥ 5×", measured
    yield (
        "Window 2,048 with hop 512, per sample",
        "hop 2,048",
        "≤ 1.5 times",
        f"{_overlap_cost(2048, 512):.2f} times",
    )
    one, regimes, modes, _ = _regime_times()[1]
    yield (
        "Five regimes; five named modes",
        "one",
        "≤ 1.5 times",
        f"{regimes / one:.2f}; {modes / one:.2f} times",
    )
    fitting, pushing = _wide_fit()
    measured = (
        f"{fitting / pushing:.0f} times ({format_duration(fitting)} against {format_duration(pushing)})"
    )
    yield "`fit`, 3,000 × 256", "pushing the same rows", "≤ 40 times", measured

"""`fit` and `refit`: from recordings to a model."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, get_args

import numpy as np
from msgspec.structs import replace

from streamdet.engine.spec import MAX_WINDOW_VALUES, Loss, Spec
from streamdet.errors import FitError, InputError
from streamdet.features.cycle import NAMES_OF_CYCLES, PROFILE
from streamdet.fitting import mechanics, options
from streamdet.fitting.building import is_pair
from streamdet.fitting.classes import Recordings, baseline_of, read_classes
from streamdet.fitting.cycles.building import build_cycles
from streamdet.fitting.cycles.cutting import given_trigger
from streamdet.fitting.one_class import build_one_class
from streamdet.fitting.options import Options, Progress, is_word, optional
from streamdet.fitting.published import build_published
from streamdet.fitting.teaching.examples import Examples
from streamdet.fitting.teaching.lessons import teach
from streamdet.fitting.two_class import build_two_classes
from streamdet.fitting.window import choose_window
from streamdet.kernels import definitions
from streamdet.methods import METHODS
from streamdet.model import Contents, Model
from streamdet.recordings.dataframes import unpack_dataframes
from streamdet.recordings.exclusion import Exclusion
from streamdet.signals.measures import acceleration_unit, check_mechanics, check_window_of_trigger
from streamdet.signals.samples import MAX_RATE, as_numbers, as_rows
from streamdet.signals.units import sample_count
from streamdet.signals.zones import zone_named


def _builder(
    classes: list[Recordings], options: Options
) -> Callable[[list[Recordings], Options], Contents[Spec]]:
    if method := METHODS.get(options.test):
        if method.train and not is_pair(classes, options):
            raise InputError(f"the test {options.test!r} needs exactly one baseline and one fault recording")
        if not method.plugin_kernels and options.kernel not in definitions.BUILT_IN:
            raise InputError(f"the test {options.test!r} needs the kernel gaussian or laplacian")
    if (options.inputs or options.calendar) and (not options.calibrated or (method and method.symbols)):
        raise InputError('inputs and a calendar need threshold="calibrated", and a test other than finite')
    if not options.calibrated:
        return build_published
    if not len(baseline_of(classes).varying()):
        raise FitError(
            "no channel varies in the baseline: check that the sensor was on, and the columns chosen"
        )
    return build_two_classes if is_pair(classes, options) else build_one_class


def _rate_of(data: Recordings) -> float | None:
    """From the samples' times, if they have any."""
    if data.times is None:
        return None
    steps = np.diff(data.times)
    if not len(steps := steps[steps > 0]):
        raise InputError(f"the times of {data.title} never advance: give rate")
    return float(1 / np.median(steps))


def _check_for_cycles(window: Any, **given: Any) -> None:
    check_window_of_trigger(window)
    for name, value in given.items():
        if value is not None and not is_word(value, "auto", "calibrated", "np"):
            raise InputError(f"a model of cycles judges each one whole, by its own test: leave out {name}")


def fit(
    normal: Any,
    fault: Any = None,
    window: int | str = "auto",
    hop: int | str | None = None,
    alpha: float = 0.01,
    *,
    test: str = "auto",
    features: str | Sequence[str] = "auto",
    scale: str = "auto",
    kernel: str = "gaussian",
    bandwidth: float | str = "auto",
    radius: float | tuple[float, float] | str = "auto",
    threshold: float | str = "calibrated",
    max_reference: int | None = None,
    support: Any = None,
    loss: str = "exp",
    rate: float | None = None,
    seed: int = 0,
    channels: Sequence[str] | None = None,
    false_alarm_every: int | str | None = None,
    cusum: bool = False,
    prior: float = 0.5,
    exclude: Iterable[Sequence[Any]] | None = None,
    inputs: Sequence[str] | None = None,
    calendar: str | None = None,
    speed: float | str | None = None,
    parts: Mapping[str, float] | None = None,
    acceleration: str | None = None,
    trigger: str | tuple[str | int, float] | None = None,
    progress: Progress | None = None,
) -> Model:
    """Learn what healthy running looks like, and a threshold that it passes in a share `alpha` of windows.

    `normal` and `fault` are each an array (samples × channels), a data frame, a list of separate recordings,
    or a mapping from names to any of those. `window`, `hop` and `false_alarm_every` are numbers of samples,
    or durations such as "2s" when `rate` is given. By default the window is chosen from the baseline.
    `exclude` lists spans of the baseline that are not normal, each as (since, until).
    `inputs` names the channels that drive the machine, and the others are judged given those. With
    `calendar`, the plant's time zone, the hour and the weekday are inputs too.
    With `speed`, the shaft's rpm or its channel, findings give orders and name the `parts` that those fit.
    With `window="cycle"` each recording is one cycle, unless a `trigger` such as "force>5" cuts them out.
    docs/library.md describes the other options.

    >>> exact = dict(features="raw", scale="none", threshold="bound", bandwidth=1.0, radius=0.1)
    >>> model = fit([[0.0], [1.0]], window=2, **exact)
    >>> round(model.detector().push([[5.0], [6.0]])[0].statistic, 3)
    1.167
    """
    rate = optional(options.number, "rate", rate, 0, math.nextafter(MAX_RATE, math.inf))
    exclusion = None if exclude is None else Exclusion(exclude)
    calendar = None if calendar is None else zone_named(calendar).key
    of_cycles = trigger is not None or is_word(window, "cycle")
    normal, fault, rate, channels = unpack_dataframes(
        normal, fault, rate, channels, exclusion, calendar, of_cycles and trigger is None
    )
    classes, names = read_classes(normal, fault, channels, are_timed=bool(calendar))
    if not classes[0].normal:
        raise InputError("there is no baseline: give a recording of healthy running")
    width, rate = classes[0].samples.shape[1], rate or _rate_of(classes[0])
    input_places = () if inputs is None else options.input_places(inputs, names, width)
    check_mechanics(speed, parts, acceleration, rate)
    shaft = mechanics.shaft_of(speed, parts, names, width)
    unit = None if acceleration is None else acceleration_unit(str(acceleration))

    if of_cycles:
        words = {"support": support, "features": features, "threshold": threshold, "scale": scale}
        _check_for_cycles(window, hop=hop, inputs=inputs, calendar=calendar, speed=speed, test=test, **words)
        window, test = PROFILE, "np"
    cut_by = None if trigger is None else given_trigger(trigger, names, width)
    reason, hop = None, optional(sample_count, "hop", hop, rate)
    if is_word(window, "auto"):
        baseline = baseline_of(classes)
        window, reason = choose_window(baseline, rate, input_places, mechanics.slow_turn(shaft, baseline))
        if hop and hop > window:
            window, reason = hop, "a window shorter than the hop would leave samples unjudged"
    window = sample_count("window", window, rate)
    hop = hop or window
    if window * width > MAX_WINDOW_VALUES or hop > 2**40:
        raise InputError(
            f"a window may hold {MAX_WINDOW_VALUES:,} values, and a hop 2^40 samples: choose less"
        )

    alpha = options.number("alpha", alpha, 0, 1)
    every = optional(sample_count, "false_alarm_every", false_alarm_every, rate)
    if cusum and not every:
        raise InputError(
            'a CUSUM is set by the time between false alarms: give false_alarm_every, such as "1d"'
        )
    method = METHODS.get(options.choice("test", test, ("auto", *METHODS)))
    given_threshold = options.number_unless(("calibrated", "bound"), "threshold", threshold)
    given_bandwidth = options.number_unless(("auto",), "bandwidth", bandwidth, 0)
    radii = options.radii(radius)
    # A tiny window has nothing to summarise, so options that spell out a published test mean its samples.
    automatic = is_word(threshold, "calibrated") and not given_bandwidth and radii in (None, (0, 0))
    spelt_out = not automatic or support is not None or bool(method and method.train)
    of_samples = bool(method and method.symbols) or (window < 8 and spelt_out)
    features = NAMES_OF_CYCLES if of_cycles else options.feature_names(features, window, of_samples)
    definitions.kernel_named(kernel)
    if support is not None:
        is_count = isinstance(support, int | np.integer)
        support = int(support) if is_count else as_rows(as_numbers(support, names), width)
    seed = options.whole_number("seed", seed, 0)
    chosen = Options(
        alpha=min(0.5, hop / every) if every and not cusum else alpha,
        features=features,
        scale=options.choice("scale", scale, ("auto", "none")),
        kernel=kernel,
        bandwidth=given_bandwidth,
        radius=radii,
        # Several features need calibration to be weighed against each other, even under a given threshold.
        calibrated=not is_word(threshold, "bound") and (given_threshold is None or len(features) > 1),
        max_reference=optional(options.whole_number, "max_reference", max_reference, 1),
        rate=rate,
        seed=seed,
        window=window,
        hop=hop,
        random=np.random.default_rng(seed),
        names=names,
        progress=progress or options.silent,
        test=test,
        threshold=given_threshold,
        false_alarm_every=every,
        cusum=cusum,
        support=support,
        loss=options.choice("loss", loss, get_args(Loss)),
        prior=options.number("prior", prior, 0, 1),
        inputs=input_places,
        calendar=calendar,
    )

    chosen.progress("Preparing", 0.0)
    build = _builder(classes, chosen)
    if of_cycles:
        contents = build_cycles(classes, chosen, cut_by)
    else:
        contents = build(classes, chosen)
        spec = mechanics.with_mechanics(contents.spec, baseline_of(classes), shaft, unit, rate)
        contents = replace(contents, spec=spec)
    chosen.progress("Done", 1.0)
    if reason:
        contents.report["window_chosen"] = reason
    if exclusion:
        contents.report["excluded"] = exclusion.report()
    return Model.sealed(contents)


def refit(
    model: Model,
    normal: Mapping[str, Any] | None = None,
    fault: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> Model:
    """`model` with lessons: normal running or known faults, each as a name and one window or more of samples.

    A name that the model has adds to it. The earlier recordings are not needed again.
    """
    names = model.channels if model.named else None
    normal, fault, _, _ = unpack_dataframes(
        normal, fault, model.rate, names, None, model.calendar, model.takes_whole_cycles
    )
    classes, _ = read_classes(normal, fault, names, len(model.channels), bool(model.calendar))
    return teach(model, [Examples(each.name or "", each.normal, each) for each in classes], progress)

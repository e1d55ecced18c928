"""`streamdet fit`: recordings in, a model file out."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamdet.cli._reading import reads_recordings

if TYPE_CHECKING:
    from streamdet.recordings import ReadOptions


def _method(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Method")


@reads_recordings
def command(
    normal: Annotated[
        list[str],
        typer.Argument(
            metavar="NORMAL",
            help="Recordings of healthy running: files, folders, or - for standard input. "
            "Write NAME=FILE for each mode of a machine that has several.",
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    fault: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A recording of a known fault, or NAME=FILE.")
    ] = None,
    normal_label: Annotated[
        list[str] | None, typer.Option(metavar="VALUE", help="Rows with this label are a normal mode.")
    ] = None,
    fault_label: Annotated[
        list[str] | None, typer.Option(metavar="VALUE", help="Rows with this label are a known fault.")
    ] = None,
    exclude: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of spans to leave out, such as failures and maintenance."),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,...", help="Channels that drive the machine, such as load and weather."),
    ] = None,
    calendar: Annotated[
        str | None,
        typer.Option(
            metavar="ZONE", help="The hour and weekday in this zone are inputs: Europe/Berlin, say."
        ),
    ] = None,
    speed: Annotated[
        str | None,
        typer.Option(metavar="RPM|CHANNEL", help="The shaft's speed, so that findings give orders."),
    ] = None,
    parts: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=ORDER,...", help="Multiples of that speed, such as 'outer race=3.585'."),
    ] = None,
    acceleration: Annotated[
        str | None,
        typer.Option(metavar="UNIT", help="The unit of vibrating channels whose names give none: g or m/s2."),
    ] = None,
    window: Annotated[
        str,
        typer.Option(
            metavar="N", help="Samples per decision, a duration such as 2s, capture, cycle or auto."
        ),
    ] = "auto",
    trigger: Annotated[
        str | None,
        typer.Option(metavar="CHANNEL>LEVEL", help="Cut cycles out of a stream, as by 'ram>2' or 'ram<80'."),
    ] = None,
    hop: Annotated[
        str | None,
        typer.Option(metavar="N", help="From one decision to the next.", show_default="the window"),
    ] = None,
    alpha: Annotated[float, typer.Option(metavar="A", help="The false-alarm probability per window.")] = 0.01,
    false_alarm_every: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The mean time between false alarms, such as 1d.")
    ] = None,
    cusum: Annotated[
        bool, typer.Option("--cusum", help="Raise alarms from a running sum, to catch small lasting changes.")
    ] = False,
    test: Annotated[str, _method("NAME", "auto, np, direct, smoothing, finite or wasserstein.")] = "auto",
    features: Annotated[str, _method("A,B,...", "auto, raw, or other features by name.")] = "auto",
    scale: Annotated[str, _method("HOW", "auto or none.")] = "auto",
    kernel: Annotated[str, _method("NAME", "gaussian, laplacian, or a plugin's.")] = "gaussian",
    bandwidth: Annotated[str, _method("SIGMA", "auto, or the kernel's width.")] = "auto",
    radius: Annotated[
        str, _method("THETA", "auto, 0 for the sharpest test, one radius, or NORMAL,FAULT.")
    ] = "auto",
    threshold: Annotated[str, _method("HOW", "calibrated, bound, or a number.")] = "calibrated",
    max_reference: Annotated[int | None, _method("N", "The most reference points kept.")] = None,
    support: Annotated[
        str | None, _method("N|FILE", "The least favourable pair's points, or how many random ones to add.")
    ] = None,
    loss: Annotated[str, _method("NAME", "The loss of the Wasserstein test.")] = "exp",
    prior: Annotated[float, _method("P", "The probability of the fault class.")] = 0.5,
    seed: Annotated[int, _method("N", "Equal data and seed give an equal model.")] = 0,
    *,
    reading: "ReadOptions",
) -> None:
    """Learn what healthy running looks like, and write a model file."""
    from msgspec.structs import replace

    import streamdet
    from streamdet.cli import _fitting
    from streamdet.cli._terminal import note, print_table, progress, show
    from streamdet.common.files import check_replaceable
    from streamdet.model import MAGIC
    from streamdet.recordings import check_baseline
    from streamdet.recordings.classes import sort_classes
    from streamdet.recordings.ranges import with_timed_samples
    from streamdet.recordings.stretches import window_for_captures
    from streamdet.report.summary import describe
    from streamdet.signals.units import sample_count

    window = "cycle" if window == "auto" and (trigger or reading.cycle) else window
    cycle = reading.cycle or ("auto" if window == "cycle" and not trigger else None)
    reading = replace(reading, zone=reading.zone or calendar, cycle=cycle)
    sources = [_fitting.named_path(argument) for argument in [*normal, *(fault or ())]]
    _fitting.check_output(output, [path for _, path in sources] + ([exclude] if exclude else []))
    check_replaceable(output, MAGIC, "model")
    exclusion = _fitting.read_exclusion(exclude, reading) if exclude else None
    with progress() as report:
        recordings = _fitting.read_all(sources, reading, report)
    for _, recording in recordings:
        print_table(_fitting.taken(recording))
        show()
        note(f"{recording.layout.source}: {text}" for text in recording.notes)
    if exclusion:
        recordings[: len(normal)] = _fitting.without_spans(
            recordings[: len(normal)], exclusion, fault_label or (), reading.time_zone
        )
        note(exclusion.notes())
    if calendar:
        recordings = [(name, with_timed_samples(each)) for name, each in recordings]
    classes = sort_classes(
        recordings[: len(normal)], recordings[len(normal) :], normal_label or (), fault_label or ()
    )
    layout = recordings[0][1].layout
    rate = next((recording.layout.rate for _, recording in recordings if recording.layout.rate), None)
    baseline = [samples[:, : len(layout.channels)] for mode in classes.normal.values() for samples in mode]
    # Without a header, the channels take the names that were printed for their columns.
    titles = layout.channels if layout.named else layout.columns
    window, window_notes = window_for_captures(window, [len(samples) for samples in baseline])
    note([*classes.notes, *window_notes])
    if window not in ("auto", "cycle"):  # Before fitting, as these may explain why it fails.
        note(check_baseline(baseline, titles, sample_count("window", window, rate), rate))
    modes, faults = _fitting.by_name(classes.normal, "normal"), _fitting.by_name(classes.fault, "fault")
    with progress() as report:
        model = streamdet.fit(
            modes,
            faults,
            window=window,
            hop=hop,
            alpha=alpha,
            test=test,
            features=[name.strip() for name in features.split(",")] if "," in features else features,
            scale=scale,
            kernel=kernel,
            bandwidth=_fitting.word_or_numbers(bandwidth),
            radius=_fitting.word_or_numbers(radius),
            threshold=_fitting.word_or_numbers(threshold),
            max_reference=max_reference,
            support=_fitting.support_points(support, layout),
            loss=loss,
            rate=rate,
            seed=seed,
            channels=titles if len(set(titles)) == len(titles) else None,
            false_alarm_every=false_alarm_every,
            cusum=cusum,
            prior=prior,
            inputs=_fitting.input_names(inputs or (), titles) or None,
            calendar=calendar,
            trigger=trigger,
            speed=_fitting.shaft_speed(speed, titles),
            parts=_fitting.part_orders(parts or ()),
            acceleration=acceleration,
            progress=report,
        )
    if exclusion:
        model.contents.report["excluded"] = exclusion.report()
    model.save(output)
    if window == "auto":
        note(check_baseline(baseline, titles, model.window, rate))
    print_table([*describe(model, _fitting.locator(recordings, modes, faults)), ("saved", str(output))])

"""`streamdet evaluate`: how a model does on recordings."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from streamdet.cli._options import flag, option
from streamdet.cli._reading import check_output, load_readers, read_options, reads_recordings
from streamdet.signals.units import seconds


@reads_recordings
def command(
    model: Annotated[Path, typer.Argument(help="A model file, from `streamdet fit`.")],
    labelled: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILES", help="Recordings, with or without a label column, or folders of them."
        ),
    ] = None,
    normal: Annotated[
        list[Path] | None, option("FILE", "A recording that is healthy, but for any --events.")
    ] = None,
    fault: Annotated[list[Path] | None, option("FILE", "A recording that is faulty throughout.")] = None,
    normal_label: Annotated[
        list[str] | None, option("VALUE", "A label that means healthy.", default="0, normal, ok, ...")
    ] = None,
    fault_label: Annotated[
        list[str] | None, option("VALUE", "A label that means a fault.", default="all the others")
    ] = None,
    events: Annotated[Path | None, option("FILE", "A table of known failures, as moments or spans.")] = None,
    lead: Annotated[
        str | None, option("DURATION", "An alarm up to this long before a fault warns of it: 2d, say.")
    ] = None,
    compare: Annotated[list[Path] | None, option("MODEL", "Another model to score beside it.")] = None,
    report: Annotated[
        Path | None, option("FILE", "Write a self-contained HTML report.", "--report", "-o")
    ] = None,
    export: Annotated[
        Path | None, option("FOLDER", "Write scores, alarms, faults and windows as CSV.")
    ] = None,
    as_json: Annotated[bool, flag("--json", "Print the scores as JSON.")] = False,
    **options: Any,
) -> None:
    """Replay recordings: false alarms, misses, delay and lead time, beside a plain baseline."""
    load_readers()
    import streamdet
    from streamdet.cli._terminal import note, print_json, print_table, progress, say
    from streamdet.common.files import write_atomically
    from streamdet.recordings.span_lists import read_events
    from streamdet.report.evaluation.evaluating import evaluate
    from streamdet.report.evaluation.export import check_export, write_tables
    from streamdet.report.evaluation.report import check_report, render
    from streamdet.report.evaluation.scores import summary

    reading = read_options(options)
    paths = [model, *(compare or ())]
    distinct = len({path.name for path in paths}) == len(paths)
    models = {path.name if distinct else str(path): streamdet.load(path) for path in paths}
    given = {None: labelled, "healthy": normal, "fault": fault}
    sources: list[tuple[Path, Any]] = [(path, truth) for truth in given for path in given[truth] or ()]
    if report:
        check_output(report, [*paths, *(path for path, _ in sources)])
        check_report(report)
    if export:
        check_export(export)
    known = read_events(events, reading) if events else ()
    lead_seconds = None if lead is None else seconds(lead)
    with progress() as show:
        labels, replaying = (normal_label or (), fault_label or ()), partial(show, "replaying")
        evaluation = evaluate(models, sources, reading, *labels, replaying, known, lead_seconds)
    note(evaluation.notes)
    if report:
        write_atomically(report, render(evaluation))
    if export:
        write_tables(evaluation, export)
    if as_json:
        print_json(evaluation.scores)
    else:
        header, *rows = summary(evaluation.scores)
        print_table(rows, header)
    for path in filter(None, (report, export)):
        say(f"wrote {path}")

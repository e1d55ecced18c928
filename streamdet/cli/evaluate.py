"""`streamdet evaluate`: how a model does on recordings."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamdet.cli._reading import reads_recordings

if TYPE_CHECKING:
    from streamdet.recordings import ReadOptions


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
        list[Path] | None,
        typer.Option(metavar="FILE", help="A recording that is healthy, but for any --events."),
    ] = None,
    fault: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A recording that is faulty throughout.")
    ] = None,
    normal_label: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="A label that means healthy.", show_default="0, normal, ok, ..."),
    ] = None,
    fault_label: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="A label that means a fault.", show_default="all the others"),
    ] = None,
    events: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of known failures, as moments or spans.")
    ] = None,
    lead: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="An alarm up to this long before a fault warns of it: 2d, say."
        ),
    ] = None,
    compare: Annotated[
        list[Path] | None, typer.Option(metavar="MODEL", help="Another model to score beside it.")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option("--report", "-o", metavar="FILE", help="Write a self-contained HTML report."),
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write scores, alarms, faults and windows as CSV.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Replay recordings: false alarms, misses, delay and lead time, beside a plain baseline."""
    import msgspec

    import streamdet
    from streamdet.cli._fitting import check_output
    from streamdet.cli._terminal import note, print_table, progress, say
    from streamdet.common.files import write_atomically
    from streamdet.recordings.span_lists import read_events
    from streamdet.report.evaluation import EvaluationInput, evaluate, tables
    from streamdet.report.evaluation.caveats import caveats
    from streamdet.report.evaluation.report import check_report, render
    from streamdet.signals.units import seconds

    paths = [model, *(compare or ())]
    distinct = len({path.name for path in paths}) == len(paths)
    models = {path.name if distinct else str(path): streamdet.load(path) for path in paths}
    sources = [
        *(EvaluationInput(path) for path in labelled or ()),
        *(EvaluationInput(path, "healthy") for path in normal or ()),
        *(EvaluationInput(path, "fault") for path in fault or ()),
    ]
    if report:
        check_output(report, [*paths, *(source.path for source in sources)])
        check_report(report)
    if export:
        tables.check_export(export)
    with progress() as show:
        evaluation = evaluate(
            models,
            sources,
            reading,
            normal_label or (),
            fault_label or (),
            lambda done: show("replaying", done),
            read_events(events, reading) if events else (),
            None if lead is None else seconds(lead),
        )
    note(caveats(evaluation))
    if report:
        write_atomically(report, render(evaluation))
    if export:
        tables.export(evaluation, export)
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(evaluation.scores)).decode())
    else:
        header, *rows = tables.summary(evaluation.scores)
        print_table(rows, header)
    for path in filter(None, (report, export)):
        say(f"wrote {path}")

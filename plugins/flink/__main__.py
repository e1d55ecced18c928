"""`python -m streamdet_plugins.flink`: run a file of messages through the operator."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from pyflink.datastream import StreamExecutionEnvironment

from streamdet.errors import InputError, StreamdetError
from streamdet.model import load

from . import detect
from .files import check_paths, read_lines, tally, write_lines
from .local import local_environment, run

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def command(
    model: Annotated[Path, typer.Argument(help="A model file, from `streamdet fit`.")],
    messages: Annotated[str, typer.Argument(help="A file with one JSON message on each line.")],
    output: Annotated[str, typer.Argument(help="A new folder for the decisions, alarms and refusals.")],
    parallelism: Annotated[int, typer.Option(min=1, max=128, help="Subtasks of the embedded cluster.")] = 2,
) -> None:
    """Decide on a file of messages with Flink: on an embedded cluster, or on yours under `flink run`."""
    fitted = load(model)
    submitted = "PYFLINK_GATEWAY_PORT" in os.environ
    if submitted:
        environment = StreamExecutionEnvironment.get_execution_environment()
    else:
        check_paths(Path(messages), Path(output))
        messages, output = str(Path(messages).absolute()), str(Path(output).absolute())
        print("starting Flink", file=sys.stderr)
        environment = local_environment(parallelism)
    write_lines(detect(read_lines(environment, messages), fitted, refusals=True), output)
    if submitted:
        environment.execute("streamdet")
        return
    run(environment)
    counts, refusal = tally(Path(output))
    print(
        f"{output}: {counts['decision']:,} decisions, {counts['alarm']:,} alarm events, "
        f"{counts['refused']:,} messages refused" + (f", such as {refusal}" if refusal else ""),
        file=sys.stderr,
    )
    if not counts["decision"]:
        raise InputError(f"{messages}: no stream has a whole window of {fitted.window:,} usable samples")


if __name__ == "__main__":
    try:
        app(prog_name="python -m streamdet_plugins.flink")
    except (StreamdetError, OSError) as error:
        sys.exit(f"streamdet: {error}")

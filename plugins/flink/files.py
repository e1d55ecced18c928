"""A job from a file of messages to a folder of results, on Flink's own file connector."""

from collections import Counter
from pathlib import Path
from typing import Any

from pyflink.common import Encoder, WatermarkStrategy
from pyflink.datastream.connectors.file_system import (
    BucketAssigner,
    FileSink,
    FileSource,
    RollingPolicy,
    StreamFormat,
)

from streamdet.errors import InputError


def check_paths(messages: Path, output: Path) -> None:
    """Refuse local paths with which Flink would give a wrong result without a word."""
    if not messages.is_file():
        raise InputError(f"{messages} is not a file: give one file, with a JSON message on each line")
    if messages.name.startswith((".", "_")):
        raise InputError(f"{messages}: Flink skips files whose names begin with . or _, so rename it")
    output.mkdir(parents=True, exist_ok=True)
    if any(output.iterdir()):
        raise InputError(f"{output} is not empty, and two runs would be mixed: give a new folder")


def read_lines(environment: Any, path: str) -> Any:
    """The lines of a file, in order."""
    source = FileSource.for_record_stream_format(StreamFormat.text_line_format(), path).build()
    lines = environment.from_source(source, WatermarkStrategy.no_watermarks(), "messages")
    return lines.uid("messages").set_parallelism(1)


def write_lines(lines: Any, folder: str) -> None:
    """Write `lines` to files named `part-*`, each of which appears when its checkpoint is complete."""
    sink = (
        FileSink.for_row_format(folder, Encoder.simple_string_encoder())
        .with_bucket_assigner(BucketAssigner.base_path_bucket_assigner())
        .with_rolling_policy(RollingPolicy.on_checkpoint_rolling_policy())
        .build()
    )
    lines.sink_to(sink).name("results").uid("results")


def tally(folder: Path) -> tuple[Counter[str], str | None]:
    """The committed lines by topic, and one refusal if there is any."""
    counts: Counter[str] = Counter()
    refusal = None
    for part in folder.glob("part-*"):
        with part.open(encoding="utf-8") as lines:
            for line in lines:
                counts[topic := line.partition(".")[0]] += 1
                if topic == "refused":
                    refusal = refusal or line.partition(" ")[2].strip()
    return counts, refusal

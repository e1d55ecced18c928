"""`send --dry-run`: how a source understands one payload, or a few lines of line protocol."""

import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from streamdet.cli._terminal import say
from streamdet.daemon.config.reading import read_config
from streamdet.daemon.config.schema import Config
from streamdet.daemon.plugins import Source, create_plugin
from streamdet.errors import InputError
from streamdet.recordings.types import ReadOptions, RecordOptions
from streamdet.signals.names import listed
from streamdet.wire.bundles import unbundled
from streamdet.wire.codec import MAX_BYTES, Message, decode
from streamdet.wire.payloads import PayloadReader, encoding_of

_MOST_MESSAGES = 20
_LINE = re.compile(rb"(#.*\n|\s)*[^\s{\[\x80-\xff]\S*.* \S+=")


def _source(config: Config, is_mqtt: bool) -> Any:
    """The first of the kind that would get the payload."""
    kinds = ["mqtt"] if is_mqtt else ["http", "mqtt"]
    for kind in kinds:
        for place, settings in enumerate(config.sources):
            if settings.plugin == kind:
                return create_plugin("sources", place, settings, Source)
    raise InputError(f"the config has no source with the plugin {' or '.join(kinds)}")


def _describe(message: Message, config: Config | None, is_named: bool) -> Iterator[tuple[str, str]]:
    rule = config and config.rule_for(message.stream)
    verdict = f", under the rule {rule.match!r}" if rule else ", which no rule matches" * bool(config)
    yield (
        "stream",
        message.stream + verdict if is_named else "named by the topic or the path that it comes to",
    )
    date = message.time and datetime.fromtimestamp(message.time, UTC).isoformat(" ", "milliseconds")
    yield "time", str(date or "that of its arrival")
    if message.samples is None or not len(message.samples):
        return
    if len(message.samples) > 1:
        pace = f" at {message.rate:g} Hz" if message.rate else ""
        yield "samples", f"{len(message.samples):,}{pace}, of which the first is this"
    names = message.channels or [str(place + 1) for place in range(message.samples.shape[1])]
    for name, value in zip(names, message.samples[0].tolist(), strict=True):
        yield "channel", f"{listed([name])} is {f'{value:.10g}'.replace('nan', 'missing')}"


def explain(
    file: Path, path: Path | None, topic: str | None, stream: str | None, reading: ReadOptions
) -> None:
    """With a config, its source's options apply. Otherwise those of `reading` do."""
    if topic and not path:
        raise InputError("--topic needs the --config that has the MQTT source")
    with sys.stdin.buffer if str(file) == "-" else file.open("rb") as opened:
        payload = opened.read(MAX_BYTES + 1)
    config, tag, notes = read_config(path) if path else None, None, list[str]()
    options = {key: getattr(reading, key) for key in RecordOptions.__struct_fields__}
    reader = PayloadReader(options | {"time_field": reading.time}, say)
    if config:
        reader = (source := _source(config, bool(topic))).payloads
        if topic:
            is_wanted, stream, tag = source.meaning(topic)
            if not is_wanted:
                raise InputError(f"the source does not subscribe to {topic!r}")
    reader.warn = notes.append
    if _LINE.match(payload[:2000]) and not topic:
        found, causes, others = reader.read_lines(payload, "auto")
        notes += [
            *(f"refused {cause}" for cause in causes),
            *(f"passed over a line: {each}" for each in dict.fromkeys(others)),
        ]
    else:
        parts = re.split(rb"(?<=[}\]])\r?\n(?=[{\[])", payload)  # JSON Lines have a payload on each line.
        found = [message for part in parts for message in reader.read(part, tag=tag)]
    messages = [one for each in found for one in (unbundled(each) if isinstance(each, bytes) else [each])]
    rows, passed_over = [], reader.readings.passed_over | reader.line_readings.passed_over
    for each in messages[:_MOST_MESSAGES]:
        fields = msgspec.msgpack.decode(each) if isinstance(each, bytes) else each
        message = decode(encoding_of(payload).encode({"stream": stream or "-"} | fields))
        rows += [*_describe(message, config, bool(stream) or "stream" in fields), ("", "")]
    if len(messages) > _MOST_MESSAGES:
        notes.append(f"{len(messages) - _MOST_MESSAGES:,} further messages are not shown")
    rows += [("passed over", f"{listed([key])} ({why})") for key, why in sorted(passed_over.items())]
    rows += [("note", text) for text in notes]
    print("\n".join(f"{name:13}{text}".rstrip() for name, text in rows).strip())
    if not messages:
        raise InputError("nothing in it would be judged")

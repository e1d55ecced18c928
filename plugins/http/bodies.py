"""The body of a request, as the daemon's messages."""

import functools
import re
import time

import msgspec

from streamdet.errors import InputError
from streamdet.wire.codec import MAX_BYTES, check_name, read_fields, to_message

from ..payloads import PayloadReader, encoder, named_sample
from .line_protocol import NANOSECONDS, parse_line, parse_series

_MOST_BAD_LINES = 1000


def json_frames(body: bytes, stream: str, reader: PayloadReader) -> list[bytes]:
    """All of the body's messages, or an `InputError`. `stream` is for those that name none."""
    frames: list[bytes] = []
    encode, known = encoder(body), {"stream": stream, "sent": time.time()}
    for message in reader.messages(body):
        if not (stream or "stream" in message):
            raise InputError("no stream is named: post to /samples/NAME, or give the key `stream`")
        # The daemon would refuse it too, but only after the answer has gone.
        fields = read_fields(frame := encode(known | message), MAX_BYTES)
        if frames:
            check_name(fields.stream)  # Several messages are readings, whose samples are sound.
        else:
            to_message(fields)
        frames.append(frame)
    return frames


def line_frames(body: bytes, precision: str, stream_tags: list[str] | None) -> tuple[list[bytes], str | None]:
    """The messages of the good lines, and what was wrong with the others."""
    if precision not in NANOSECONDS:
        raise InputError(f"precision must be ns, us, ms or s, not {precision[:20]!r}")
    try:
        lines = body.decode().split("\n")
    except UnicodeError as error:
        raise InputError(f"the body is not UTF-8 text: {error}") from None
    frames, causes, arrival = [], [], time.time()
    stream_of = functools.cache(lambda series: _stream(series, stream_tags))
    for place, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        try:
            point = parse_line(line, precision)
            if not point.values:
                raise InputError("none of its fields is a number")
            message = named_sample(list(point.values), list(point.values.values()))
            message["stream"] = stream_of(point.series)
            message["time"], message["sent"] = point.time, arrival
            frames.append(msgspec.msgpack.encode(message))
        except InputError as error:
            causes.append(f"line {place}: {error}")
            if len(causes) > _MOST_BAD_LINES:
                raise InputError(
                    f"over {_MOST_BAD_LINES:,} lines are bad, so none was taken; {causes[0]}"
                ) from None
    if not causes:
        return frames, None
    return (
        frames,
        f"partial write: {len(causes):,} of {len(causes) + len(frames):,} lines refused; {causes[0]}",
    )


def _stream(series: str, stream_tags: list[str] | None) -> str:
    measurement, tags = parse_series(series)
    if stream_tags is None:
        parts = [measurement, *(value for _, value in sorted(tags.items()))]
    elif lacking := [tag for tag in stream_tags if tag not in tags]:
        raise InputError(f"it lacks the tag {lacking[0]!r}, which names its stream")
    else:
        parts = [tags[tag] for tag in stream_tags] or [measurement]
    name = re.sub(r"\s", "_", "/".join(parts))
    check_name(name)
    return name

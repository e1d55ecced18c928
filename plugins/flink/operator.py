"""Wire messages in, the daemon's decisions and alarms out, as one step of a Flink job."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from pyflink.common import Types

from streamdet.errors import InputError
from streamdet.model import Model, load
from streamdet.streams.stream import MAX_WINDOWS
from streamdet.wire.codec import MAX_BYTES

from .function import BYTES, DetectFunction, OperatorSettings, key_of

ModelOrPath = Model | str | os.PathLike[str]


def detect(
    messages: Any,
    model: ModelOrPath | Mapping[str, ModelOrPath],
    *,
    refusals: bool = False,
    evict_after: float | None = 7 * 86_400,
    cached_streams: int = 10_000,
    message_bytes: int = MAX_BYTES,
    windows_per_message: int = MAX_WINDOWS,
    uid: str = "streamdet",
) -> Any:
    """A `DataStream` of the events that the daemon would publish for `messages`, as strings.

    `messages` is a `DataStream` of strings or byte arrays, in order within each stream. `model` serves every
    stream, or maps patterns such as `"pump*"` to models, of which the first that matches applies.
    The README beside this file describes the other options.
    """
    if messages.get_type() not in (Types.STRING(), BYTES):
        raise InputError(
            f"the messages have the type {messages.get_type()}: give the step that makes them the "
            "output type Types.STRING() or Types.PRIMITIVE_ARRAY(Types.BYTE())"
        )
    rules = model if isinstance(model, Mapping) else {"*": model}
    if not rules:
        raise InputError("`model` is empty: give a model, or at least one pattern with its model")
    limits = {
        "evict_after": evict_after,
        "cached_streams": cached_streams,
        "message_bytes": message_bytes,
        "windows_per_message": windows_per_message,
    }
    for name, limit in limits.items():
        if limit is not None and not 0 < limit < 2**40:
            raise InputError(f"`{name}` must be above 0 and finite, not {limit!r}")
    # The models travel with the job, so the cluster needs no copy of their files.
    models = {
        pattern: (each if isinstance(each, Model) else load(each)).to_bytes()
        for pattern, each in rules.items()
    }
    settings = OperatorSettings(
        models, refusals, evict_after, cached_streams, message_bytes, windows_per_message
    )
    return (
        messages.key_by(partial(key_of, max_bytes=message_bytes), key_type=Types.STRING())
        .process(DetectFunction(settings), output_type=Types.STRING())
        .name(uid)
        .uid(uid)
    )

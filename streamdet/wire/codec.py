"""Messages on their way in: MessagePack or JSON, checked in full before they reach a stream."""

import json
import operator
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamdet.errors import InputError
from streamdet.signals.samples import MAX_CHANNEL_NAME, MAX_CHANNELS, MAX_RATE
from streamdet.wire.bundles import MARK, Bundle

MAX_BYTES = 1 << 20
MAX_NAME = 128
# The end of the year 9999, the last that can be written as a date. Milliseconds sent by mistake lie past it.
LATEST_TIME = 253_402_214_400

RejectionReason = Literal[
    "size",
    "multipart",
    "encoding",
    "fields",
    "name",
    "shape",
    "channels",
    "rate",
    "work",
    "no_model",
    "streams",
    "internal",
]

Samples = NDArray[Any]
Dtype = Literal["<f4", "<f8", "<i2", "<i4"]
_DTYPES: dict[str, np.dtype[Any]] = {name: np.dtype(name) for name in get_args(Dtype)}

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 2)]
Run = str | int | float
_Run = Annotated[str, msgspec.Meta(max_length=MAX_NAME)] | int | float
_Time = Annotated[float, msgspec.Meta(ge=0, le=LATEST_TIME)]
Rows = list[list[float | None]]


class MessageError(InputError):
    """A message that cannot be used. `reason` is its label in `streamdet_rejected_total`."""

    def __init__(self, reason: RejectionReason, text: str) -> None:
        super().__init__(text)
        self.reason = reason


class Message(msgspec.Struct, frozen=True, gc=False):
    """Samples of one stream. A message whose `samples` is None is a probe: it only asks for an ack."""

    stream: str
    samples: Samples | None
    seq: int | None = None
    run: Run | None = None
    first: int | None = None
    time: float | None = None
    sent: float | None = None
    gap: bool = False
    rate: float | None = None
    continues: bool = False
    channels: tuple[str, ...] | None = None
    """The name of each column of `samples`."""
    in_order: bool | None = None
    """Whether the columns are in the model's order, for when their names cannot be matched."""


class Fields[Rows](msgspec.Struct, omit_defaults=True, gc=False):
    """The keys of a message as they came. Each has its type and range, but they may not fit together."""

    stream: str
    samples: Rows | None = None
    data: bytes | None = None
    shape: tuple[_Count, _Count] | None = None
    dtype: Dtype | None = None
    probe: bool = False
    seq: _Count | None = None
    run: _Run | None = None
    first: _Count | None = None
    time: _Time | None = None
    sent: _Time | None = None
    gap: bool = False
    rate: Annotated[float, msgspec.Meta(ge=1 / MAX_RATE, le=MAX_RATE)] | None = None
    continues: bool = False
    channels: tuple[str, ...] | None = None
    in_order: bool | None = None


class _StreamName(msgspec.Struct, gc=False):
    stream: str


WireFields = Fields[Rows]
# `Message` and `Fields` end in the same keys.
_optional_values = operator.attrgetter(*Message.__struct_fields__[2:])
_Reader = Callable[[bytes], WireFields]
# MessagePack states an array's length first, and memory is reserved for it. So that a forged one reserves
# little, long arrays are first walked as `Raw`.
_Short = msgspec.Meta(max_length=MAX_CHANNELS)
_ShortRows = Annotated[list[Annotated[list[float | None], _Short]], _Short]
_json_fields: _Reader = msgspec.json.Decoder(Fields[Rows]).decode
_short_packed_fields: _Reader = msgspec.msgpack.Decoder(Fields[_ShortRows]).decode
_packed_fields: _Reader = msgspec.msgpack.Decoder(Fields[Rows]).decode
_walk_packed = msgspec.msgpack.Decoder(msgspec.Raw).decode
_OPENING_BRACE = ord("{")
_json_stream_name = msgspec.json.Decoder(_StreamName).decode
_packed_stream_name = msgspec.msgpack.Decoder(_StreamName).decode
_pack = msgspec.msgpack.Encoder().encode
_UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)


def check_name(stream: str) -> None:
    """Refuse a stream name that could not stand in a topic."""
    # Of all white space, only the plain space counts as printable.
    if not (0 < len(stream) <= MAX_NAME and stream.isprintable() and " " not in stream):
        raise MessageError(
            "name",
            f"the stream name {stream[:40]!r} must be 1 to {MAX_NAME} printable characters, with no space",
        )


def check_channel_names(names: tuple[str, ...], columns: int) -> None:
    if len(names) != columns:
        raise MessageError("shape", f"`channels` has {len(names):,} names for {columns:,} columns")
    if not all(isinstance(name, str) and len(name) <= MAX_CHANNEL_NAME for name in names):
        raise MessageError(
            "name", f"a channel's name must be text of at most {MAX_CHANNEL_NAME:,} characters"
        )


def decode(encoded: bytes, max_bytes: int = MAX_BYTES) -> Message:
    """The message in `encoded`, or a `MessageError`.

    >>> decode(b'{"stream": "pump1", "samples": [[1, 2], [3, null]]}').samples.tolist()
    [[1.0, 2.0], [3.0, nan]]
    """
    return to_message(read_fields(encoded, max_bytes))


def read_fields(encoded: bytes, max_bytes: int) -> WireFields:
    """The keys of a message, each checked by itself."""
    if len(encoded) > max_bytes:
        raise MessageError(
            "size", f"{len(encoded):,} bytes, over the limit of {max_bytes:,}: send fewer samples"
        )
    try:
        return _json_fields(encoded) if encoded[0] == _OPENING_BRACE else _short_packed_fields(encoded)
    except (IndexError, *_UNREADABLE):
        return _read_unusual(encoded)


def _read_unusual(encoded: bytes) -> WireFields:
    """The fields of JSON with a NaN, or of MessagePack with many rows; or else the fault."""
    try:
        if encoded.startswith(b"{"):
            return read_json(_json_fields, encoded)
        _walk_packed(encoded)
        return _packed_fields(encoded)
    except msgspec.ValidationError as error:
        cause = str(error)[:200]
        if "`$.samples" in cause:
            text = "`samples` must be rows of numbers, such as [[1, 2, 3]] for one sample"
        elif cause.endswith(("`$.time`", "`$.sent`")):
            text = "`time` or `sent` is out of range: times are in seconds since 1970"
        else:
            text = "a wrong or missing field"
        raise MessageError("fields", f"{text}: {cause}") from None
    except _UNREADABLE as error:
        raise MessageError("encoding", f"not a JSON object or a MessagePack map: {error}") from None


def to_message(fields: WireFields) -> Message:
    """The message, if its keys fit together."""
    check_name(fields.stream)
    if not (fields.run is None or isinstance(fields.run, str) or -(2**63) <= fields.run < 2**64):
        raise MessageError("fields", "`run` must be a string, or a number within 64 bits")
    if fields.first is not None and (fields.seq is None or fields.run is None or fields.first > fields.seq):
        raise MessageError("fields", "`first` needs a `run`, and a `seq` that is not below it")
    samples = _samples_of(fields)
    if fields.channels is not None and samples is not None and len(samples):
        check_channel_names(fields.channels, samples.shape[1])
    return Message(fields.stream, samples, *_optional_values(fields))


def read_json[Value](decode: Callable[[bytes], Value], text: bytes) -> Value:
    """Decode `text`, with null for the NaN and Infinity that Python's own `json` writes, and JSON lacks.

    >>> read_json(msgspec.json.decode, b'{"NaN": [NaN, -Infinity]}')
    {'NaN': [None, None]}
    """
    try:
        return decode(text)
    except msgspec.DecodeError:
        if b"NaN" not in text and b"Infinity" not in text:
            raise
    return decode(msgspec.json.encode(json.loads(text.decode())))


def _samples_of(fields: WireFields) -> Samples | None:
    """The samples as an array, or None for a probe."""
    rows = fields.samples
    if (rows is not None, fields.data is not None, fields.probe).count(True) != 1:
        raise MessageError("fields", "give either `samples`, or `data` with `shape` and `dtype`")
    if fields.data is not None:
        if fields.shape is None or fields.dtype is None:
            raise MessageError("fields", "`data` needs `shape` and `dtype`")
        count, channels = fields.shape
        dtype = _DTYPES[fields.dtype]
        _check_channels(channels)
        if count * channels * dtype.itemsize != len(fields.data):
            raise MessageError(
                "shape",
                f"{len(fields.data):,} bytes of `data` are not {count} × {channels} of {fields.dtype}",
            )
        return np.ndarray(fields.shape, dtype, fields.data)
    if rows is None:
        if fields.first is None:
            raise MessageError("fields", "a probe needs `run`, `seq` and `first`")
        return None
    if not rows:
        return np.empty((0, 1))
    _check_channels(len(rows[0]))
    try:
        return np.array(rows, dtype=np.float64)
    except ValueError:
        raise MessageError("shape", "the rows of `samples` differ in length") from None


def _check_channels(channels: int) -> None:
    if not 0 < channels <= MAX_CHANNELS:
        raise MessageError(
            "shape", f"a sample has {channels:,} channels, not 1 to {MAX_CHANNELS:,}: send samples × channels"
        )


def stream_of(encoded: bytes) -> str:
    """The stream that a message is for, without reading its samples; "" if it names none."""
    if encoded[:1] == MARK and (bundle := Bundle.read(encoded)):
        encoded = bundle.message(0)
    try:
        name = (
            read_json(_json_stream_name, encoded) if encoded[:1] == b"{" else _packed_stream_name(encoded)
        ).stream
    except _UNREADABLE:
        return ""
    return name if len(name) <= MAX_NAME else ""


def as_samples(values: ArrayLike) -> Samples:
    """`values` as samples × channels, in a dtype of the wire. A flat sequence is one channel."""
    try:
        samples = np.asarray(values)
        if samples.dtype.kind in "cmMSU":
            raise TypeError(f"their type is {samples.dtype}")
        if samples.dtype.str not in _DTYPES:
            samples = samples.astype("<f8")
    except (TypeError, ValueError) as error:
        raise InputError(f"samples must be rows of real numbers: {error}") from None
    if samples.ndim == 1:
        samples = samples[:, None]
    if samples.ndim != 2:
        raise InputError(f"samples must have the shape samples × channels, not {samples.shape}")
    _check_channels(samples.shape[1])
    return samples


def encode(message: Message) -> bytes:
    """`message` in MessagePack.

    >>> decode(encode(Message("pump1", np.ones((5, 3)), seq=7))).seq
    7
    """
    data = shape = dtype = None
    if message.samples is not None:
        samples: Any = as_samples(message.samples)
        data, shape, dtype = samples.tobytes(), samples.shape, samples.dtype.str
    return _pack(Fields(message.stream, None, data, shape, dtype, data is None, *_optional_values(message)))

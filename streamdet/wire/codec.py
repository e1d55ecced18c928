"""Messages on their way in: one frame of MessagePack or JSON, checked in full before it reaches a stream."""

import json
from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamdet.errors import InputError

MAX_BYTES = 1 << 20
MAX_CHANNELS = 1024
MAX_NAME = 128
MAX_CHANNEL_NAME = 1024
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
MAX_RATE = 1e9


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


class _Frame(msgspec.Struct, omit_defaults=True, gc=False):
    stream: str
    # Raw, so that a forged array length is found to be false before any memory is reserved for it.
    samples: msgspec.Raw = msgspec.Raw()
    data: bytes | None = None
    shape: tuple[_Count, _Count] | None = None
    dtype: Dtype | None = None
    seq: _Count | None = None
    run: _Run | None = None
    first: _Count | None = None
    time: float | None = None
    sent: float | None = None
    gap: bool = False
    rate: Annotated[float, msgspec.Meta(ge=1 / MAX_RATE, le=MAX_RATE)] | None = None
    continues: bool = False
    probe: bool = False
    channels: tuple[str, ...] | None = None
    in_order: bool | None = None


class _StreamName(msgspec.Struct, gc=False):
    stream: str


_Rows = list[list[float | None]]
_json_frame, _packed_frame = msgspec.json.Decoder(_Frame).decode, msgspec.msgpack.Decoder(_Frame).decode
_json_rows, _packed_rows = msgspec.json.Decoder(_Rows).decode, msgspec.msgpack.Decoder(_Rows).decode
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


def decode(frame: bytes, max_bytes: int = MAX_BYTES) -> Message:
    """The message in `frame`, or a `MessageError`.

    >>> decode(b'{"stream": "pump1", "samples": [[1, 2], [3, null]]}').samples.tolist()
    [[1.0, 2.0], [3.0, nan]]
    """
    if len(frame) > max_bytes:
        raise MessageError(
            "size", f"{len(frame):,} bytes, over the limit of {max_bytes:,}: send fewer samples"
        )
    is_json = frame[:1] == b"{"
    try:
        fields = _json_frame(standard_json(frame)) if is_json else _packed_frame(frame)
        rows = _rows(fields.samples, is_json) if fields.samples else None
    except MessageError:
        raise
    except msgspec.ValidationError as error:
        raise MessageError("fields", f"a wrong or missing field: {str(error)[:200]}") from None
    except _UNREADABLE as error:
        raise MessageError("encoding", f"not a JSON object or a MessagePack map: {error}") from None
    check_name(fields.stream)
    if not (0 <= (fields.time or 0) <= LATEST_TIME and 0 <= (fields.sent or 0) <= LATEST_TIME):
        raise MessageError("fields", "`time` or `sent` is out of range: times are in seconds since 1970")
    if not (fields.run is None or isinstance(fields.run, str) or -(2**63) <= fields.run < 2**64):
        raise MessageError("fields", "`run` must be a string, or a number within 64 bits")
    if fields.first is not None and (fields.seq is None or fields.run is None or fields.first > fields.seq):
        raise MessageError("fields", "`first` needs a `run`, and a `seq` that is not below it")
    samples = _samples(fields, rows)
    if fields.channels is not None and samples is not None and len(samples):
        check_channel_names(fields.channels, samples.shape[1])
    return Message(
        fields.stream,
        samples,
        fields.seq,
        fields.run,
        fields.first,
        fields.time,
        fields.sent,
        fields.gap,
        fields.rate,
        fields.continues,
        fields.channels,
        fields.in_order,
    )


def _rows(samples: msgspec.Raw, is_json: bool) -> _Rows:
    try:
        return _json_rows(samples) if is_json else _packed_rows(samples)
    except msgspec.ValidationError as error:
        text = f"`samples` must be rows of numbers, such as [[1, 2, 3]] for one sample: {error}"
        raise MessageError("fields", text) from None


def standard_json(frame: bytes) -> bytes:
    """`frame` with null for the NaN and Infinity that Python's own `json` writes, and JSON lacks.

    >>> standard_json(b'{"NaN": [NaN, -Infinity]}')
    b'{"NaN":[null,null]}'
    """
    if b"NaN" in frame or b"Infinity" in frame:
        return msgspec.json.encode(json.loads(frame.decode()))
    return frame


def _samples(fields: _Frame, rows: _Rows | None) -> Samples | None:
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


def stream_of(frame: bytes) -> str:
    """The stream that `frame` is for, without reading its samples; "" if it names none."""
    try:
        fields = _json_stream_name(standard_json(frame)) if frame[:1] == b"{" else _packed_stream_name(frame)
    except _UNREADABLE:
        return ""
    return fields.stream if len(fields.stream) <= MAX_NAME else ""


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
    """`message` as a MessagePack frame.

    >>> decode(encode(Message("pump1", np.ones((5, 3)), seq=7))).seq
    7
    """
    fields = _Frame(
        message.stream,
        seq=message.seq,
        run=message.run,
        first=message.first,
        time=message.time,
        sent=message.sent,
        gap=message.gap,
        rate=message.rate,
        continues=message.continues,
        probe=message.samples is None,
        channels=message.channels,
        in_order=message.in_order,
    )
    if message.samples is not None:
        samples: Any = as_samples(message.samples)
        fields.data, fields.shape, fields.dtype = samples.tobytes(), samples.shape, samples.dtype.str
    return _pack(fields)

"""A fitted model, and its file."""

import functools
import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.common.envelope import Envelope, sha256
from streamdet.common.files import write_atomically
from streamdet.detection.cycle_detector import CycleDetector
from streamdet.detection.detector import Detector, Program
from streamdet.engine.spec import Array, Cycles, Spec, longest_cycle
from streamdet.errors import InputError, StorageError
from streamdet.features import feature_named
from streamdet.model.memory import Lesson, Memory
from streamdet.model.migration import from_format_1, from_format_2, from_format_3, to_array

MAX_BYTES = 2**30
MAGIC = b"STREAMDET\n"


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """The options that lessons are learnt with."""

    alpha: float
    features: tuple[str, ...]
    scale: str
    kernel: str
    bandwidth: float | None
    radius: tuple[float, float] | None
    calibrated: bool
    max_reference: int | None
    rate: float | None
    seed: int


class Contents[StoredSpec](msgspec.Struct, frozen=True, kw_only=True):
    spec: StoredSpec
    test: str
    named: bool
    settings: Settings
    moments: Array
    report: dict[str, Any]
    fingerprint: str | None = None  # of the earlier format that this was read from
    memory: tuple[Memory, ...] = ()
    lessons: tuple[Lesson, ...] = ()
    unfamiliar: tuple[Array, ...] = ()  # lines × samples, for each lesson with inputs beyond the baseline's


def _from_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return value.shape, np.asarray(value, "<f8").tobytes()


_encode = msgspec.msgpack.Encoder(enc_hook=_from_array).encode
_decode = msgspec.msgpack.Decoder(Contents[Spec], dec_hook=to_array).decode


def _fingerprint(encoded_spec: bytes | msgspec.Raw) -> str:
    return hashlib.sha256(encoded_spec).hexdigest()[:8]


def _read_earlier(upgrade: Callable[[dict[str, Any]], Spec], body: bytes) -> "Model":
    """The model keeps its fingerprint, by which snapshots and journals name it, even if saved again."""
    stored = msgspec.msgpack.decode(body, type=Contents[msgspec.Raw], dec_hook=to_array)
    spec = upgrade(msgspec.msgpack.decode(stored.spec, type=dict[str, Any]))
    fingerprint = stored.fingerprint or _fingerprint(stored.spec)
    contents: Any = msgspec.structs.replace(stored, spec=spec, fingerprint=fingerprint)
    return Model(contents)


_FILE = Envelope["Model"](
    readers={
        1: functools.partial(_read_earlier, from_format_1),
        2: functools.partial(_read_earlier, from_format_2),
        **dict.fromkeys((3, 4, 5), functools.partial(_read_earlier, from_format_3)),
        6: lambda body: Model(_decode(body)),
    },
    checksum=sha256,
    magic=MAGIC,
    format_bytes=2,
    remedy="Copy or fit it again",
)


class Model:
    """What `fit` learnt: immutable, and shared by any number of streams."""

    def __init__(self, contents: Contents[Spec]) -> None:
        spec, settings = contents.spec, contents.settings
        self.contents = contents
        self.cycles: Cycles | None = spec.cycles
        self.channels: tuple[str, ...] = spec.channels[:-1] if spec.cycles else spec.channels
        self.named: bool = contents.named  # False when the channels are only numbered
        # With cycles, these are the usual length of one, and the samples from one to the next.
        self.window: int = spec.cycles.length if spec.cycles else spec.window
        self.hop: int = spec.cycles.period if spec.cycles else spec.hop
        self.shortest: int = 1 if spec.cycles else spec.window  # the fewest samples that give a decision
        self.threshold: float = spec.threshold
        self.test: str = contents.test
        self.alpha: float = settings.alpha
        self.rate: float | None = settings.rate
        inputs = spec.response.inputs if spec.response else ()
        self.inputs: tuple[str, ...] = tuple(spec.channels[c] for c in inputs if c < len(spec.channels))
        self.calendar: str | None = spec.response.calendar if spec.response else None  # the plant's zone
        self.report: Mapping[str, Any] = MappingProxyType(contents.report)
        # Over the baseline's windows, the [mean, deviation] of each channel's [mean, deviation].
        self.moments: Floats = contents.moments
        # Models with equal fingerprints give equal decisions.
        self.fingerprint: str = contents.fingerprint or _fingerprint(_encode(spec))

    @classmethod
    def sealed(cls, contents: Contents[Spec]) -> "Model":
        """The model exactly as it will be when saved and loaded, sharing no array with the caller."""
        return cls(_decode(_encode(contents)))

    def __repr__(self) -> str:
        shape = f"{len(self.channels)} channels, window {self.window}, hop {self.hop}"
        return f"<streamdet.Model {self.fingerprint}: {self.test}, {shape}>"

    @functools.cached_property
    def summary_kind(self) -> str:
        """Equal for models whose summaries of windows mean the same. Empty if lessons need samples."""
        spec = self.contents.spec
        is_searched = spec.regimes and all(each.metric.all() for each in spec.regimes)
        if not (is_searched and all(feature_named(each.feature).summary for each in spec.frames)):
            return ""
        return _fingerprint(
            _encode((spec.window, spec.frames, *(spec.response.trees[:1] if spec.response else ())))
        )

    @functools.cached_property
    def _program(self) -> Program:
        return Program(self.contents.spec, self.fingerprint, self.named, self.rate)

    @functools.cached_property
    def longest(self) -> int:
        """The samples in a window; or in a cycle that is judged though it has not ended."""
        return longest_cycle(self.contents.spec) if self.cycles else self.window

    @property
    def takes_whole_cycles(self) -> bool:
        """Whether each recording, stretch or message is one cycle."""
        return self.cycles is not None and self.cycles.trigger is None

    def detector(self, snapshot: bytes | None = None) -> Detector:
        """A detector for a new stream, or one that goes on from `Detector.snapshot`."""
        return (CycleDetector if self.cycles else Detector)(self._program, snapshot)

    def to_bytes(self) -> bytes:
        return _FILE.seal(_encode(self.contents))

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "the model") -> "Model":
        if not data.startswith(MAGIC):
            raise StorageError(f"{name} is not a streamdet model: make one with `streamdet fit`")
        return _FILE.open(data, name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model. A crash leaves the old file or the new one, never a mixture."""
        write_atomically(Path(path), self.to_bytes())


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model. A damaged or newer file raises `StorageError` with the cause."""
    with Path(path).open("rb") as file:
        data = file.read(len(MAGIC))
        if data == MAGIC:
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise InputError(f"{path} is larger than a model can be ({MAX_BYTES >> 20} MiB)")
            data += file.read()
    return Model.from_bytes(data, str(path))

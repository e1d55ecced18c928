"""Every key of the config, with its type, default and checks. docs/configuration.md describes them."""

import re
import socket
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct
from msgspec.structs import replace

from streamdet.common.addresses import INGEST, METRICS, PUBLISH
from streamdet.errors import InputError
from streamdet.features import feature_named
from streamdet.signals import units
from streamdet.signals.measures import (
    acceleration_unit,
    check_mechanics,
    check_window_of_trigger,
    read_trigger,
)
from streamdet.signals.names import find
from streamdet.signals.zones import zone_named
from streamdet.streams.baseline import BaselineLength
from streamdet.streams.readings import check_hold
from streamdet.streams.stream import MAX_WINDOWS
from streamdet.wire.codec import MAX_BYTES, check_name

OFF = "off"
PATH, PATH_OR_OFF = object(), object()
"""In a key's `Annotated` type: its value is a path, or a list of them, relative to the config file."""
_NEEDING_RESTART = ("ingest", "publish", "metrics", "pages_url", "state", "workers")
MAX_BASELINE = 2_000_000
_USUAL_HOP = 100  # stands in for one that the baseline has yet to decide
CAPTURE, CYCLE = "capture", "cycle"
_LEAST_WINDOWS = 10
_MAX_PORT = 65535
_ALL_INTERFACES = ("0.0.0.0", "::")


def http_address(metrics: str) -> tuple[str, int]:
    """The host and port of the setting `metrics`. A port alone is on loopback.

    >>> http_address("[::1]:9464"), http_address("9000")
    (('::1', 9464), ('127.0.0.1', 9000))
    """
    host, _, port = metrics.rpartition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > _MAX_PORT or "/" in host:
        raise InputError(f'{metrics!r} is not an address: write it like {METRICS}, or "off"')
    return host.strip("[]") or "127.0.0.1", int(port)


def _check_pages_url(url: str) -> None:
    # The characters are those that no chat service takes for markup, or for the end of a link.
    found = re.fullmatch(r"https?://([\w.-]+|\[\w*:[\w:]+\])(:\d{1,5})?(/[\w.~%/-]*)?", url, re.ASCII)
    if not found:
        raise InputError("write it like http://plant-pc:9464 or https://example.com/streamdet, with no query")
    if found[1].strip("[]") in _ALL_INTERFACES:
        raise InputError("no browser can open this address: give the machine's name, or its own address")


def _check_endpoint(endpoint: str) -> None:
    found = re.fullmatch(r"tcp://[^\s/]+:(?:(?P<port>[0-9]{1,5})|\*)|ipc://[^\0]+", endpoint)
    if not found or int(found["port"] or 0) > _MAX_PORT:
        raise InputError(f"{endpoint!r} is not an endpoint: write it like {INGEST} or ipc:///path")


def _check_duration(duration: str) -> None:
    if units.seconds(duration) < 0.01:
        raise InputError("must be 10ms or more")


_Positive = Annotated[int, Meta(ge=1, le=2**40)]
_Count = Annotated[int, Meta(ge=0, le=2**40)]
_Duration = Annotated[str, _check_duration]
_DurationOrNone = Annotated[str | None, _check_duration]
_Endpoint = Annotated[str, _check_endpoint]


class ConfigTable(Struct, frozen=True):
    """A table of the config file. Its fields are the keys, with their types and defaults.

    A function in a key's `Annotated` type raises `InputError` for a value that cannot be used.
    """

    def check(self) -> None:
        """Raise `InputError` if keys that are each good do not go together."""


class LearningOptions(ConfigTable, frozen=True, omit_defaults=True):
    """The options of `streamdet.fit` that make sense for a baseline that is learned in place."""

    window: int | str | None = None
    hop: int | str | None = None
    alpha: Annotated[float, Meta(gt=0, lt=1)] | None = None
    radius: Annotated[float, Meta(ge=0, le=2)] | Literal["auto"] | None = None
    rate: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    channels: list[str] | None = None
    features: str | list[str] | None = None
    false_alarm_every: int | str | None = None
    cusum: bool | None = None
    max_reference: _Positive | None = None
    seed: _Count | None = None
    exclude: list[tuple[str, str]] | None = None
    inputs: list[str] | None = None
    calendar: Annotated[str | None, zone_named] = None
    speed: Annotated[float, Meta(gt=0)] | str | None = None
    parts: dict[str, Annotated[float, Meta(gt=0)]] | None = None
    acceleration: Annotated[str | None, acceleration_unit] = None
    trigger: Annotated[str | None, read_trigger] = None

    @property
    def excluded_spans(self) -> tuple[tuple[float, float], ...]:
        """In Unix time. They are left out while the baseline is gathered, as its samples keep no times."""
        spans = []
        for since, until in self.exclude or ():
            # A day counts whole.
            end = f"{until}T23:59:59.999" if re.fullmatch(r"\d{4}-\d\d-\d\d", until) else until
            spans.append((units.local_time("exclude", since), units.local_time("exclude", end)))
        return tuple(spans)

    @property
    def window_samples(self) -> int | None:
        """None where the baseline decides it."""
        if self.window is None or self.window in ("auto", CAPTURE, CYCLE):
            return None
        return units.sample_count("window", self.window, self.rate)

    @property
    def hop_samples(self) -> int:
        """As far as it is known before the fit."""
        if self.hop is None:
            return self.window_samples or _USUAL_HOP
        return units.sample_count("hop", self.hop, self.rate)

    def check(self) -> None:
        lengths = self.window_samples, self.hop, self.false_alarm_every
        for key, length in zip(("window", "hop", "false_alarm_every"), lengths, strict=True):
            if length is not None:
                units.sample_count(key, length, self.rate)
        if any(until <= since for since, until in self.excluded_spans):
            raise InputError("each span of `exclude` must end after it begins")
        if self.calendar and not self.rate:
            raise InputError("`calendar` needs `rate`, to give each sample of a message its time")
        if self.trigger:
            check_window_of_trigger(self.window or "auto")
        check_mechanics(self.speed, self.parts, self.acceleration, self.rate)
        roles = dict.fromkeys(self.inputs or (), "input")
        roles |= {read_trigger(self.trigger)[0]: "trigger"} if self.trigger else {}
        roles |= {self.speed: "speed"} if isinstance(self.speed, str) else {}
        for name, role in roles.items():
            if self.channels and find(name, self.channels) is None:
                raise InputError(f"the {role} {name!r} is not among the `channels`")
        for name in [self.features] if isinstance(self.features, str) else self.features or []:
            if name != "auto":
                feature_named(name)


class StreamRule(ConfigTable, frozen=True):
    """Streams whose names fit `match` use `model`, or take their first `learn` samples to fit their own."""

    match: str = "*"
    model: Annotated[str | None, PATH] = None
    learn: int | str | None = None
    fit: LearningOptions = LearningOptions()
    stale_after: _DurationOrNone = None
    hold: _DurationOrNone = None
    bursts: bool = False
    wait: _DurationOrNone = None

    @property
    def is_exact(self) -> bool:
        return not set(self.match) & set("*?[")

    @property
    def _captures(self) -> int | None:
        found = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:capture|cycle)s?\s*", str(self.learn))
        return int(found[1]) if found else None

    @property
    def learning_options(self) -> LearningOptions:
        """`fit`, where a baseline of captures makes each of them a window unless `window` is given."""
        if self.fit.window is not None or self.fit.trigger:
            return self.fit
        if CYCLE in str(self.learn):
            return replace(self.fit, window=CYCLE)
        return replace(self.fit, window=CAPTURE) if self.bursts or self._captures is not None else self.fit

    @property
    def sends_whole_cycles(self) -> bool:
        return self.learning_options.window == CYCLE and not self.fit.trigger

    @property
    def sends_bursts(self) -> bool:
        has_captures = self._captures is not None or self.fit.window == CAPTURE
        return self.bursts or has_captures or self.sends_whole_cycles

    @property
    def baseline_length(self) -> BaselineLength:
        """A duration stands for a number of samples only where they come without a pause, at a known rate."""
        if self._captures is not None:
            return BaselineLength(captures=self._captures)
        is_duration = isinstance(self.learn, str) and self.learn.strip()[-1:].isalpha()
        if is_duration and (self.sends_bursts or not self.fit.rate):
            return BaselineLength(seconds=units.seconds(str(self.learn)), whole_captures=self.sends_bursts)
        return BaselineLength()

    @property
    def baseline_samples(self) -> int:
        """The most that the baseline takes."""
        if self.learn is None:
            return 0
        if self.baseline_length != BaselineLength():
            return MAX_BASELINE
        return units.sample_count("learn", self.learn, self.fit.rate)

    def check(self) -> None:
        if self.is_exact:
            check_name(self.match)
        if bool(self.model) == (self.learn is not None):
            raise InputError("give either `model`, a model file, or `learn`, the length of a baseline")
        if self.learn is None:
            if self.fit != LearningOptions():
                raise InputError("`fit` applies only with `learn`: a model file has its options already")
            return
        if self.hold:
            check_hold(units.seconds(self.hold), self.fit.rate, tuple(self.fit.channels or ()))
        length = self.baseline_length
        if self.fit.trigger and length.captures is not None:
            raise InputError("with a `trigger`, give `learn` as a duration or in samples")
        if self.sends_whole_cycles and length == BaselineLength():
            raise InputError(
                'where each message is a cycle, give `learn` as a duration, or like "300 cycles"'
            )
        if length.seconds == 0 or (length.captures is not None and length.captures < _LEAST_WINDOWS):
            raise InputError(f"`learn` is {self.learn!r}, which is less than ten windows")
        least, given = _LEAST_WINDOWS * (self.fit.window_samples or 1), self.baseline_samples
        if not least <= given <= MAX_BASELINE:
            raise InputError(
                f"`learn` is {given:,} samples, not from {least:,} (ten windows) to {MAX_BASELINE:,}"
            )


class Limits(ConfigTable, frozen=True):
    message_bytes: Annotated[int, Meta(ge=1 << 18, le=1 << 28)] = MAX_BYTES
    windows_per_message: _Positive = MAX_WINDOWS
    streams: Annotated[int, Meta(ge=1, le=10_000_000)] = 10_000
    learned_models: _Positive = 100
    queue_bytes: _Positive = 32 << 20
    metric_streams: _Count = 200
    trend_streams: _Count = 200
    journal_events: _Positive = 100_000
    clip_windows: _Count = 20
    clip_bytes: _Count = 64 << 20
    history_bytes: _Count = 64 << 20


class Security(ConfigTable, frozen=True):
    key: Annotated[str | None, PATH] = None
    allowed: Annotated[tuple[str, ...], PATH] = ()
    insecure: bool = False
    token_file: Annotated[str | None, PATH] = None

    def check(self) -> None:
        if bool(self.key) != bool(self.allowed):
            raise InputError("give both `key`, the daemon's secret key, and `allowed`, the clients' keys")


class PluginConfig(ConfigTable, frozen=True):
    """A source's keys, which a sink has too."""

    plugin: str
    name: str | None = None
    queue: _Positive = 1000
    options: dict[str, Any] = {}

    @property
    def label(self) -> str:
        return self.name or self.plugin


class SinkConfig(PluginConfig, frozen=True):
    topics: tuple[Literal["decision", "alarm", "state"], ...] = ("alarm",)
    match: str = "*"


def _check_labels(plugins: tuple[PluginConfig, ...]) -> None:
    if len({plugin.label for plugin in plugins}) < len(plugins):
        raise InputError("two entries use the same plugin: give each a `name` of its own")


class Config(ConfigTable, frozen=True):
    ingest: _Endpoint = INGEST
    publish: _Endpoint = PUBLISH
    metrics: Annotated[str | None, lambda text: text == OFF or http_address(text)] = None
    """HOST:PORT or "off". None is the usual port, or any free one if that is taken."""
    pages_url: Annotated[str | None, _check_pages_url] = None
    """Where people reach the HTTP port. None is the address at which it listens."""
    state: Annotated[str | None, PATH_OR_OFF] = None
    """A folder or "off". None is a folder of the user's that is named after `ingest`."""
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    log_format: Literal["text", "json"] = "text"
    checkpoint_every: _Duration = "5s"
    stale_after: _DurationOrNone = None
    """None follows each stream's own pace."""
    evict_after: _Duration = "7d"
    streams: tuple[StreamRule, ...] = ()
    limits: Limits = Limits()
    security: Security = Security()
    sources: Annotated[tuple[PluginConfig, ...], _check_labels] = ()
    sinks: Annotated[tuple[SinkConfig, ...], _check_labels] = ()

    def rule_for(self, stream: str) -> StreamRule | None:
        return next((rule for rule in self.streams if fnmatchcase(stream, rule.match)), None)

    def url_for_links(self, listening_at: str) -> str:
        """How links to the pages begin, where the HTTP port has the URL `listening_at`."""
        if self.pages_url:
            return self.pages_url.rstrip("/")
        url = urlsplit(listening_at)
        if url.hostname in _ALL_INTERFACES:
            return f"http://{socket.gethostname()}:{url.port}"
        return listening_at

    def changes_needing_restart(self, new: "Config") -> list[str]:
        return [key for key in _NEEDING_RESTART if getattr(self, key) != getattr(new, key)]

    def stale_seconds(self, rule: StreamRule) -> float | None:
        duration = rule.stale_after or self.stale_after
        return units.seconds(duration) if duration else None

    @property
    def named_streams(self) -> frozenset[str]:
        """The streams that a rule names exactly, with no wildcard."""
        return frozenset(rule.match for rule in self.streams if rule.is_exact)

    @property
    def learns(self) -> bool:
        return any(rule.learn for rule in self.streams)

    def check(self) -> None:
        any_free_port = self.ingest.endswith((":*", ":0"))
        if self.ingest == self.publish and not any_free_port:
            raise InputError(f"ingest and publish are both {self.ingest}: give each its own endpoint")
        if self.learns and self.state == OFF:
            raise InputError(
                '`learn` keeps its baseline and model in the state folder, so state cannot be "off"'
            )

"""The daemon's settings, as docs/configuration.md describes them."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from streamdet import units
from streamdet.errors import InputError
from streamdet.features import feature_named
from streamdet.wire.codec import MAX_BYTES
from streamdet.wire.sockets import INGEST, PUBLISH

METRICS = "127.0.0.1:9464"
MAX_BASELINE = 2_000_000

_Positive = Annotated[int, msgspec.Meta(ge=1, le=2**40)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**40)]


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class FitOptions(_Table, frozen=True, omit_defaults=True):
    """The options of `streamdet.fit` that make sense for a baseline that is learned in place."""

    window: int | str = 100
    hop: int | str | None = None
    alpha: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    rate: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None
    channels: list[str] | None = None
    features: str | list[str] | None = None
    false_alarm_every: int | str | None = None
    cusum: bool | None = None
    max_reference: _Positive | None = None
    seed: _Count | None = None


class Rule(_Table, frozen=True):
    """Streams whose names fit `match` use `model`, or take their first `learn` samples to fit their own."""

    match: str = "*"
    model: str | None = None
    learn: int | str | None = None
    fit: FitOptions = FitOptions()
    stale_after: str | None = None

    @property
    def baseline(self) -> int:
        return 0 if self.learn is None else units.sample_count("learn", self.learn, self.fit.rate)


class Limits(_Table, frozen=True):
    message_bytes: Annotated[int, msgspec.Meta(ge=1 << 18, le=1 << 28)] = MAX_BYTES
    windows_per_message: _Positive = 16_384
    streams: Annotated[int, msgspec.Meta(ge=1, le=10_000_000)] = 10_000
    learned_models: _Positive = 100
    queue_bytes: _Positive = 32 << 20
    metric_streams: _Count = 200
    journal_events: _Positive = 100_000
    clip_windows: _Count = 20
    clip_bytes: _Count = 64 << 20


class Security(_Table, frozen=True):
    key: str | None = None
    allowed: tuple[str, ...] = ()
    insecure: bool = False


class Plugin(_Table, frozen=True):
    """A source, and the part of a sink's settings that is the same."""

    plugin: str
    name: str | None = None
    queue: _Positive = 1000
    options: dict[str, Any] = {}

    @property
    def label(self) -> str:
        return self.name or self.plugin


class SinkPlugin(Plugin, frozen=True):
    topics: tuple[Literal["decision", "alarm", "state"], ...] = ("alarm",)
    match: str = "*"


class Config(_Table, frozen=True):
    ingest: str = INGEST
    publish: str = PUBLISH
    metrics: str | None = None
    """HOST:PORT or "off". None is the usual port, or any free one if that is taken."""
    state: str | None = None
    """A folder or "off". None is a folder of the user's that is named after `ingest`."""
    workers: Annotated[int, msgspec.Meta(ge=1, le=256)] = 1
    log_format: Literal["text", "json"] = "text"
    checkpoint_every: str = "5s"
    stale_after: str = "1min"
    evict_after: str = "7d"
    streams: tuple[Rule, ...] = ()
    limits: Limits = Limits()
    security: Security = Security()
    sources: tuple[Plugin, ...] = ()
    sinks: tuple[SinkPlugin, ...] = ()


def read_config(
    path: Path | None = None, model: Path | None = None, insecure: bool = False, **overrides: Any
) -> Config:
    """The settings in the file at `path`, under those of the command line that are not None.

    `model` serves the streams that no rule of the file matches. Paths come back absolute.
    """
    place = f"{path}: " if path else ""
    given = {key: value for key, value in overrides.items() if value is not None}
    if given.get("state", "off") != "off":
        given["state"] = _absolute(Path.cwd(), str(given["state"]))
    try:
        written = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        config = msgspec.convert(written | given, Config)
        config = _anchored(config, path.absolute().parent if path else Path.cwd())
        if model is not None:
            config = replace(config, streams=(*config.streams, Rule(model=str(model.absolute()))))
        if insecure:
            config = replace(config, security=replace(config.security, insecure=True))
        _check(config)
    except msgspec.ValidationError as error:
        raise InputError(place + _reworded(str(error))) from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{place}not TOML in UTF-8: {error}") from None
    except InputError as error:
        raise InputError(f"{place}{error}") from None
    return config


def http_address(metrics: str) -> tuple[str, int]:
    """The host and port of the setting `metrics`. A port alone is on loopback.

    >>> http_address("[::1]:9464"), http_address("9000")
    (('::1', 9464), ('127.0.0.1', 9000))
    """
    host, _, port = metrics.rpartition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535 or "/" in host:
        raise InputError(f'metrics: {metrics!r} is not an address: write it like {METRICS}, or "off"')
    return host.strip("[]") or "127.0.0.1", int(port)


def _absolute(folder: Path, path: str) -> str:
    if "\0" in path:
        raise InputError(f"{path!r} is not a path")
    return str(folder / (Path(path).expanduser() if path.startswith("~/") else path))


def _anchored(config: Config, folder: Path) -> Config:
    """`config` with its paths taken from `folder`, so that they do not depend on where the daemon starts."""
    security = config.security
    return replace(
        config,
        state=config.state if config.state in (None, "off") else _absolute(folder, config.state or ""),
        streams=tuple(
            replace(rule, model=rule.model and _absolute(folder, rule.model)) for rule in config.streams
        ),
        security=replace(
            security,
            key=security.key and _absolute(folder, security.key),
            allowed=tuple(_absolute(folder, path) for path in security.allowed),
        ),
    )


def _reworded(error: str) -> str:
    """msgspec's message with the key first, and the likely key for a misspelt one."""
    cause, _, place = error.partition(" - at `$.")
    place = place.rstrip("`")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        tables = {"streams": Rule, "fit": FitOptions, "limits": Limits, "security": Security}
        tables |= {"sources": Plugin, "sinks": SinkPlugin}
        keys = tables.get(place.rpartition(".")[2].partition("[")[0], Config).__struct_fields__
        near = difflib.get_close_matches(unknown[1], keys, 1)
        hint = f"did you mean {near[0]!r}?" if near else f"the keys here are {', '.join(keys)}"
        cause = f"unknown key {unknown[1]!r}: {hint}"
    cause = cause.replace(" | null", "").replace("`object`", "a table")
    if cause == "Expected `array`, got a table" and "." not in place:
        cause = f"begin each entry with [[{place}]], in double brackets"
    return f"{place}: {cause}" if place else cause


def _check(config: Config) -> None:
    for key in ("ingest", "publish"):
        endpoint = getattr(config, key)
        found = re.fullmatch(r"tcp://[^\s/]+:(?:([0-9]{1,5})|\*)|ipc://[^\0]+", endpoint)
        if not found or int(found[1] or 0) > 65535:
            raise InputError(f"{key}: {endpoint!r} is not an endpoint: write it like {INGEST} or ipc:///path")
    if config.ingest == config.publish and not config.ingest.endswith((":*", ":0")):
        raise InputError(f"ingest and publish are both {config.ingest}: give each its own endpoint")
    if config.metrics not in (None, "off"):
        http_address(config.metrics or "")
    for key in ("checkpoint_every", "stale_after", "evict_after"):
        _check_duration(key, getattr(config, key))
    for index, rule in enumerate(config.streams):
        try:
            _check_rule(rule, config)
        except InputError as error:
            raise InputError(f"streams[{index}]: {error}") from None
    for key, plugins in (("sources", config.sources), ("sinks", config.sinks)):
        if len({plugin.label for plugin in plugins}) < len(plugins):
            raise InputError(f"{key}: two entries use the same plugin: give each a `name` of its own")
    if bool(config.security.key) != bool(config.security.allowed):
        raise InputError(
            "security: give both `key`, the daemon's secret key, and `allowed`, the clients' keys"
        )


def _check_duration(key: str, duration: str) -> None:
    try:
        if units.seconds(duration) < 0.01:
            raise InputError("must be 10ms or more")
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _check_rule(rule: Rule, config: Config) -> None:
    if bool(rule.model) == (rule.learn is not None):
        raise InputError("give either `model`, a model file, or `learn`, the length of a baseline")
    if rule.stale_after is not None:
        _check_duration("stale_after", rule.stale_after)
    if rule.learn is None:
        if rule.fit != FitOptions():
            raise InputError("`fit` applies only with `learn`: a model file has its options already")
        return
    if config.state == "off":
        raise InputError('`learn` keeps its baseline and model in the state folder, so state cannot be "off"')
    for key in ("hop", "false_alarm_every"):
        if getattr(rule.fit, key) is not None:
            units.sample_count(f"fit.{key}", getattr(rule.fit, key), rule.fit.rate)
    features = rule.fit.features
    for name in [features] if isinstance(features, str) else features or []:
        if name != "auto":
            feature_named(name)
    least = 10 * units.sample_count("fit.window", rule.fit.window, rule.fit.rate)
    if not least <= rule.baseline <= MAX_BASELINE:
        raise InputError(
            f"`learn` is {rule.baseline:,} samples, not from {least:,} (ten windows) to {MAX_BASELINE:,}"
        )

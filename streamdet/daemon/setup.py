"""Everything that a config refers to, read and checked, so that a bad one is refused before it is used."""

import math
import time
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
from msgspec.structs import replace

from streamdet import units
from streamdet.daemon.config import METRICS, Config, Rule
from streamdet.daemon.endpoints import Access, read_access
from streamdet.daemon.folder import state_folder
from streamdet.daemon.orders import Configure, Route
from streamdet.daemon.plugins import Runners, build_plugins
from streamdet.errors import InputError
from streamdet.model import load

Settings = Callable[[], Config]
"""Reads the config as it is now."""


class Setup(msgspec.Struct, frozen=True):
    config: Config
    access: Access
    plugins: Runners
    models: dict[str, bytes]
    """The content of each model file, by path."""

    def rule(self, stream: str) -> Rule | None:
        return next((rule for rule in self.config.streams if fnmatchcase(stream, rule.match)), None)


def read_model(path: Path) -> bytes:
    """The content of a model file, which has been found sound."""
    try:
        return load(path).to_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def prepare(config: Config) -> Setup:
    """Read the keys, models and plugins of `config`. Nothing is bound, started or written."""
    if not config.streams:
        raise InputError("there is no model to serve: give a model file, or a config with [[streams]]")
    access = read_access(config)
    paths = dict.fromkeys(rule.model for rule in config.streams if rule.model)
    models = {path: read_model(Path(path)) for path in paths}
    return Setup(config, access, build_plugins(config), models)


def describe(setup: Setup) -> str:
    """What a daemon would do under `setup`."""
    config, access = setup.config, setup.access
    lines = [
        ("ingest", config.ingest),
        ("publish", config.publish),
        ("metrics", config.metrics or METRICS),
        ("state", str(state_folder(config.state, config.ingest))),
        ("security", f"CURVE, allowed keys: {len(access.allowed)}" if access.secret else "no keys"),
        ("workers", str(config.workers)),
        *(("streams", f"{rule.match} -> {rule.model or _learns(rule)}") for rule in config.streams),
        *((runner.role, runner.settings.label) for runner in setup.plugins),
    ]
    return "\n".join(["The configuration is good.", *(f"  {key:<9}{text}" for key, text in lines)])


def _learns(rule: Rule) -> str:
    return f"learned from its first {units.spoken(rule.baseline, rule.fit.rate)}"


def configuration(setup: Setup, learned: dict[str, tuple[Path, bytes]], workers: int) -> Configure:
    """The order that puts one of `workers` tables under `setup`, with the models learned so far."""
    config = setup.config
    routes = [
        Route(rule.match, rule.model, rule.baseline, units.seconds(rule.stale_after or config.stale_after))
        for rule in config.streams
    ]
    unlearned = max(0, config.limits.learned_models - len(learned))
    limits = replace(
        config.limits,
        streams=math.ceil(config.limits.streams / workers),
        learned_models=len(learned) + math.ceil(unlearned / workers),
    )
    return Configure(
        time.time(),
        time.monotonic(),
        setup.models | {str(path): content for path, content in learned.values()},
        routes,
        {stream: str(path) for stream, (path, _) in learned.items()},
        limits,
        units.seconds(config.evict_after),
    )

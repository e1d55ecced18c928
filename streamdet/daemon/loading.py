"""Everything that a config refers to, read and checked, so that a bad one is refused before it is used."""

import re
import stat
from pathlib import Path

import msgspec
from msgspec.structs import replace

from streamdet.common.addresses import METRICS
from streamdet.daemon.config.schema import Config, StreamRule
from streamdet.daemon.sisters import Profile, profile_of
from streamdet.daemon.storage.folder import state_folder
from streamdet.daemon.transport.access import Access, read_access
from streamdet.daemon.transport.runners import Runners, create_runners
from streamdet.errors import InputError
from streamdet.model import Model, load
from streamdet.signals import units


class ModelFile(msgspec.Struct, frozen=True):
    """A model that has been found sound."""

    path: str
    content: bytes
    """Less the memory that only lessons need."""
    fingerprint: str
    profile: Profile | None


class LoadedConfig(msgspec.Struct, frozen=True):
    config: Config
    access: Access
    plugins: Runners
    models: dict[str, ModelFile]
    """By path."""
    token: bytes | None = None
    """What the live page must be given before it changes anything."""


def _read_token(path: Path) -> bytes:
    try:
        token, mode = path.read_bytes().strip(), path.stat().st_mode
    except OSError as error:
        raise InputError(f"security.token_file: {path}: {error.strerror}") from None
    if mode & stat.S_IROTH:
        raise InputError(f"security.token_file: every user can read {path}: chmod 600 it")
    if not re.fullmatch(rb"[!-~]{16,512}", token):
        raise InputError(
            f"security.token_file: {path} must hold 16 to 512 ASCII characters with no space, "
            "as from `openssl rand -hex 16`"
        )
    return token


def read_model(path: Path) -> ModelFile:
    try:
        model = Model(replace(load(path).contents, memory=(), lessons=(), unfamiliar=()))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return ModelFile(str(path), model.to_bytes(), model.fingerprint, profile_of(model))


def load_config(config: Config) -> LoadedConfig:
    """Read the keys, models and plugins of `config`. Nothing is bound, started or written."""
    if not config.streams:
        raise InputError("there is no model to serve: give a model file, or a config with [[streams]]")
    access = read_access(config)
    paths = dict.fromkeys(rule.model for rule in config.streams if rule.model)
    models = {path: read_model(Path(path)) for path in paths}
    token = _read_token(Path(config.security.token_file)) if config.security.token_file else None
    return LoadedConfig(config, access, create_runners(config), models, token)


def describe(loaded: LoadedConfig) -> str:
    """What a daemon would do under `loaded`."""
    config, access = loaded.config, loaded.access
    lines = [
        ("ingest", config.ingest),
        ("publish", config.publish),
        ("metrics", config.metrics or METRICS),
        ("state", str(state_folder(config.state, config.ingest))),
        ("security", f"CURVE, allowed keys: {len(access.allowed)}" if access.secret else "no keys"),
        ("workers", str(config.workers)),
        *(
            ("streams", f"{rule.match} -> {rule.model or _describe_learning(rule)}")
            for rule in config.streams
        ),
        *((runner.role, runner.settings.label) for runner in loaded.plugins),
    ]
    return "\n".join(["The configuration is good.", *(f"  {key:<9}{text}" for key, text in lines)])


def _describe_learning(rule: StreamRule) -> str:
    length = rule.baseline_length
    if length.captures:
        extent = f"{length.captures:,} captures"
    elif length.seconds:
        extent = units.format_seconds(length.seconds)
    else:
        extent = units.format_samples(rule.baseline_samples, rule.fit.rate)
    return f"learned from its first {extent}"

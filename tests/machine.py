"""A simulated machine at 50 Hz, its recordings as files, and a way to run the commands in this process."""

import csv
import functools
from unittest import mock

import numpy as np
from typer.testing import CliRunner

import streamdet
from streamdet.cli import _application

RATE = 50
CHANNELS = ("x", "y", "z")


def healthy(count, seed=0):
    return np.random.default_rng(seed).normal([0, 0, 9.8], 1, (count, 3)).round(4)


def shaking(count, seed=0):
    return healthy(count, seed + 100) * [1, 4, 1]


def episode():
    """A minute of health, 20 s of shaking along y, and another minute of health; with labels."""
    samples = np.concatenate([healthy(3000, 1), shaking(1000), healthy(3000, 2)])
    return samples, ["ok"] * 3000 + ["imbalance"] * 1000 + ["ok"] * 3000


@functools.cache
def model(channels=CHANNELS, window=100):
    return streamdet.fit(healthy(6000), window=window, rate=RATE, channels=channels)


def save(path, samples, labels=None, channels=CHANNELS, times=None):
    times = np.arange(len(samples)) / RATE if times is None else times
    columns = {"time": times, **dict(zip(channels, samples.T, strict=True))}
    if labels is not None:
        columns["label"] = labels
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def save_model(path, **settings):
    model(**settings).save(path)
    return path


def run(*arguments):
    """The finished command. An error that the user can mend is raised. Signals stay with pytest."""
    words = [*map(str, arguments)]
    with mock.patch("sys.argv", ["streamdet", *words]), mock.patch("signal.signal"):
        result = CliRunner().invoke(_application(), words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result

"""Simulated chillers and their models, for the tests of inputs and the calendar."""

import functools

import numpy as np
import pandas as pd

import streamdet
from benchmarks.simulated import CHILLER, chiller, shifts, year

ZONE = "Europe/Berlin"
TIMES = year()
WINTER, SUMMER = slice(0, 91 * 24), slice(152 * 24, 244 * 24)
INPUTS = ["load", "outdoor"]
WEEK = 7 * 24


def running(seed, loss=0.0):
    """A year of hourly samples, with no stops."""
    return chiller(np.random.default_rng(seed), TIMES, loss=loss)


@functools.cache
def _working(days):
    return shifts(TIMES, ZONE, days)


def in_shifts(seed, days=5):
    return chiller(np.random.default_rng(seed), TIMES, _working(days))


def frame(samples, times=TIMES, zone=ZONE):
    index = pd.to_datetime(times, unit="s", utc=True).tz_convert(zone).rename("time")
    return pd.DataFrame(samples, index, CHILLER)


def fit(samples, **options):
    return streamdet.fit(
        samples, **{"window": 12, "channels": CHILLER, "inputs": INPUTS, "rate": 1 / 3600} | options
    )


@functools.cache
def of_year(**options):
    return fit(running(0), **options)


@functools.cache
def of_winter(**options):
    return fit(running(0)[WINTER], **options)


@functools.cache
def of_shifts(**options):
    return streamdet.fit(frame(in_shifts(0)), **{"window": 6, "inputs": INPUTS, "calendar": ZONE} | options)

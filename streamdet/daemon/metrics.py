"""Exporting metrics. Each is declared beside the code that it measures, as a `CounterMetric` or a `gauge`."""

import math
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamdet.common.counters import DECLARED, Counts

VERSION = version("streamdet")
TOTALS: Counts = {}
"""This process's counts. Only one thread at a time may add to a series; for most, the serving loop."""

_GAUGES = CollectorRegistry()


def gauge(name: str, description: str, labels: Iterable[str] = ()) -> Gauge:
    """A gauge of the daemon. With `set_function` it is read at each scrape, on a thread of the HTTP port."""
    return Gauge(name, description, labels, namespace="streamdet", registry=_GAUGES)


gauge("build_info", "The release.", ["version"]).labels(VERSION).set(1)
ProcessCollector(namespace="streamdet", registry=_GAUGES)


def family(name: str, description: str, labels: str, series: Iterable[tuple[Any, ...]]) -> Metric:
    """A metric for one scrape. Each series is its labels' values and then its own, which must be finite."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    made = kind(f"streamdet_{name}", description, labels=labels.split())
    for *label_values, value in series:
        if value is not None and math.isfinite(value):
            made.add_metric(label_values, value)
    return made


class _Scrape(list[Metric]):
    def collect(self) -> Iterator[Metric]:
        # A copy is of one moment, so that counters which add up to another still do.
        totals = TOTALS.copy()
        for counter in DECLARED:
            series = ((value, totals.get(key, 0)) for value, key in counter.keys.items())
            yield family(f"{counter.name}_total", counter.description, counter.label, series)
        yield from (*_GAUGES.collect(), *self)


def exposition(others: Iterable[Metric]) -> bytes:
    """Prometheus's text for every declared metric, and for `others`, whose series come and go."""
    return generate_latest(_Scrape(others))

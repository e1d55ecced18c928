"""Exporting metrics. Each is declared beside the code that it measures, as a `CounterMetric` or a `gauge`."""

from collections.abc import Iterable, Iterator
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, Metric

from streamdet.common.counters import DECLARED, Counts

TOTALS: Counts = {}
"""This process's counts. Only one thread at a time may add to a series; for most, the serving loop."""

_GAUGES = CollectorRegistry()


def gauge(name: str, description: str, labels: Iterable[str] = ()) -> Gauge:
    """A gauge of the daemon. With `set_function` it is read at each scrape, on a thread of the HTTP port."""
    return Gauge(name, description, labels, namespace="streamdet", registry=_GAUGES)


gauge("build_info", "The release.", ["version"]).labels(version("streamdet")).set(1)
ProcessCollector(namespace="streamdet", registry=_GAUGES)


class _Scrape:
    def __init__(self, others: Iterable[Metric]) -> None:
        self._others = others

    def collect(self) -> Iterator[Metric]:
        # A copy is of one moment, so that counters which add up to another still do.
        totals = TOTALS.copy()
        for counter in DECLARED:
            labels = [counter.label] if counter.label else []
            family = CounterMetricFamily(f"streamdet_{counter.name}", counter.description, labels=labels)
            for value, key in counter.keys.items():
                family.add_metric([value] if labels else [], totals.get(key, 0))
            yield family
        yield from _GAUGES.collect()
        yield from self._others


def exposition(others: Iterable[Metric]) -> bytes:
    """Prometheus's text for every declared metric, and for `others`, whose series come and go."""
    return generate_latest(_Scrape(others))

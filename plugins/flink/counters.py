"""The daemon's counters, and two of the operator's own, as Flink metrics."""

from typing import Any

from streamdet.common.counters import DECLARED, CounterMetric, Counts

RESTORES = CounterMetric("restores", "Streams rebuilt from Flink's state.")
DAMAGED_SNAPSHOTS = CounterMetric("damaged_snapshots", "Streams that had to start afresh.")


class FlinkCounters:
    """Count into `pending`, and `flush` it to Flink, where each call is dear."""

    def __init__(self, metrics: Any) -> None:
        self.pending: Counts = {}
        group = metrics.add_group("streamdet")
        self._counters = {
            key: (group.add_group(counter.label, value) if counter.label else group).counter(counter.name)
            for counter in DECLARED
            for value, key in counter.keys.items()
        }

    def flush(self) -> None:
        for key, amount in self.pending.items():
            self._counters[key].inc(amount)
        self.pending.clear()

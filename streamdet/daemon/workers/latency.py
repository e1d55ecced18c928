"""The histogram of how long messages take."""

import bisect
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily, Metric

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0)


class Latency:
    """Takes a whole batch in one step, where the Prometheus client's own would take each message in turn."""

    def __init__(self) -> None:
        self._counts = [0] * (len(_BUCKETS) + 1)
        self._total = 0.0

    def observe(self, seconds: float, messages: int) -> None:
        self._counts[bisect.bisect_left(_BUCKETS, seconds)] += messages
        self._total += seconds * messages

    def metric(self) -> Metric:
        bounds = [*map(str, _BUCKETS), "+Inf"]
        return HistogramMetricFamily(
            "streamdet_latency_seconds",
            "From reading a message to publishing its decisions.",
            buckets=list(zip(bounds, accumulate(self._counts), strict=True)),
            sum_value=self._total,
        )

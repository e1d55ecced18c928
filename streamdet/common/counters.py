"""Counters, each declared once beside the code that counts it. The daemon exports all that are declared.

Counts are plain integers in a dictionary: that is cheap, and a worker can send them in its reply.
"""

from collections.abc import Iterable

Counts = dict[str, int]
"""Amounts by series, under the keys that `CounterMetric.add` makes."""

DECLARED: list["CounterMetric"] = []


class CounterMetric:
    """A counter, with a label if it has `values`.

    Every series is exported from the start, at 0, as a rate misses the first step of one that appears later.
    """

    def __init__(self, name: str, description: str, label: str = "", values: Iterable[str] = ()) -> None:
        self.name, self.description, self.label = name, description, label
        self.keys = {value: f"{name}:{value}" for value in values} or {"": name}
        """The key of each series in `Counts`, by its label's value."""
        DECLARED.append(self)

    def add(self, counts: Counts, value: str = "", amount: int = 1) -> None:
        """Add to the series of the label's `value`. A value that was not declared raises `KeyError`."""
        key = self.keys[value]
        counts[key] = counts.get(key, 0) + amount

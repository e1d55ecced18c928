"""One simulated recording, and a way to spell it as different loggers would."""

import numpy as np

ROWS = 300
SAMPLES = np.round(np.random.default_rng(0).normal([0, 1, 9], 2, (ROWS, 3)), 3)


def spelt(row="{t:.2f},{x},{y},{z}", head="time,x,y,z\n", samples=SAMPLES, times=None, **fields):
    """The text of a 50 Hz recording. Each keyword is a field of `row`, as a function of the time."""
    times = np.arange(len(samples)) / 50 if times is None else times
    lines = [
        row.format(i=i, t=t, ms=round(t * 1000), x=x, y=y, z=z, **{k: f(t) for k, f in fields.items()})
        for i, (t, (x, y, z)) in enumerate(zip(times.tolist(), samples.tolist(), strict=True))
    ]
    return head + "\n".join(lines) + "\n"


def with_line(text, place, line):
    lines = text.split("\n")
    return "\n".join([*lines[:place], line, *lines[place:]])

"""Alarms under default settings: their number, severity and findings.

python -m benchmarks.alarms DATA
"""

import argparse
from pathlib import Path

import numpy as np

import streamdet
from benchmarks.simulated import creeping_machine, duty_cycle, variable_machine
from benchmarks.timing import table


def raised(detector, samples):
    return [alarm for each in detector.push(samples) for alarm in each.alarms if alarm.state == "raised"]


def wearout(folder):
    for path in sorted((folder / "wearout").glob("*.npz")):
        captures = np.load(path)["captures"] * 0.002
        first = max(20, len(captures) // 10)
        detector, events = streamdet.fit(captures[:first], window=2560, rate=25_600).detector(), []
        for index, capture in enumerate(captures[first:], first + 1):
            detector.gap()
            events += [(index, alarm.severity) for alarm in raised(detector, capture)]
        danger = next((index for index, severity in events if severity == "danger"), None)
        when = (
            f"danger at capture {danger} of {len(captures)} ({danger / len(captures):.0%})"
            if danger
            else "no danger"
        )
        yield f"wearout, {path.stem}", f"{when}; {len(events)} raised"


def bearing(folder):
    def signal(name):
        return np.load(folder / "bearing" / f"1797_{name}.npz")["x"][:, :1].astype(np.float64)

    model = streamdet.fit(signal("normal_12k"), window=4096, rate=12_000)
    for name in ("or_7", "or_21", "ir_7", "ir_14", "ir_21"):
        findings = raised(model.detector(), signal(name))[0].findings[:5]
        rates = [f"{each.frequency:.0f} Hz" for each in findings if each.kind == "impacts"]
        yield f"bearing, {name}", f"impacts at {' and '.join(rates)}" if rates else "no impacts"


def plant(folder):
    baseline = np.load(folder / "plant" / "baseline.npz")
    model = streamdet.fit(baseline["x"], window=10, channels=baseline["channels"].tolist())
    for number in (4, 6, 14):
        alarm = raised(model.detector(), np.load(folder / "plant" / f"fault_{number:02}.npz")["x"])[0]
        yield f"plant, fault {number}", ", ".join(each.channel for each in alarm.findings[:3])


def temperature(folder):
    """An event is caught by an alarm that is raised within its marked window."""
    for name in ("machine", "ambient"):
        values, marked = np.loadtxt(
            folder / "temperature" / f"{name}.csv", delimiter=",", skiprows=1, usecols=(1, 2)
        ).T
        events = np.flatnonzero(np.diff([0, *marked[2000:], 0])).reshape(-1, 2)
        found = raised(streamdet.fit(values[:2000], window="auto").detector(), values[2000:])
        within = np.array([[start < alarm.end <= end for start, end in events] for alarm in found]).reshape(
            -1, len(events)
        )
        others = {alarm.raised_at for alarm in found} - {
            found[at].raised_at for at in np.flatnonzero(within.any(axis=1))
        }
        yield (
            f"temperature, {name}",
            f"{within.any(axis=0).sum()} of {len(events)} events; {len(others)} other alarms",
        )
        if name == "machine":
            found = raised(streamdet.fit(values[:2000]).detector(), values[2000:])
            caught = any(0 <= alarm.end - values[2000:].argmin() <= 200 for alarm in found)
            yield (
                "temperature, machine, window 100",
                f"the fall to 2° raises {'an' if caught else 'no'} alarm",
            )


def simulated(folder):
    healthy, delays, single, varying = [], [], [], []
    for seed in range(10):
        random = np.random.default_rng(seed)
        model = streamdet.fit(creeping_machine(random, 30_000))
        healthy.append(len(raised(model.detector(), creeping_machine(random, 360_000))))
        windows = np.arange(6000) // 100
        found = raised(model.detector(), creeping_machine(random, 6000, imbalance=0.4 * (windows % 3 == 0)))
        delays.append(found[0].end // 100 if found else np.inf)
        single.append(
            bool(raised(model.detector(), creeping_machine(random, 6000, imbalance=29.0 * (windows == 9))))
        )
        normal, later = (
            variable_machine(random, duty_cycle(random, 180_000, 100, 5), rpm=seed % 2) for _ in range(2)
        )
        varying.append(len(raised(streamdet.fit(normal).detector(), later)))
    yield "simulated, a healthy hour", f"at most {max(healthy)} alarms; {sum(healthy)} on ten machines"
    yield "simulated, a fault in every third window", f"an alarm within {max(delays)} windows"
    yield "simulated, one window at 30 times the imbalance", f"an alarm on {sum(single)} of ten machines"
    yield (
        "simulated, half an hour of starts, stops and speeds",
        f"at most {max(varying)} alarms; {sum(varying)} on ten machines",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/quality.md describes")
    folder = parser.parse_args().data
    table(
        "Alarms",
        ("Set", "Result"),
        [row for each in (wearout, bearing, plant, temperature, simulated) for row in each(folder)],
    )


if __name__ == "__main__":
    main()

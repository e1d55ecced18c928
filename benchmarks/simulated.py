"""Simulated signals for benchmarks and tests."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
from scipy.signal import lfilter


def autoregressive(random, count, phi, channels=3):
    """AR(1) with unit variance, already in its steady state."""
    noise = random.normal(size=(count + 1000, channels))
    return lfilter([np.sqrt(1 - phi**2)], [1, -phi], noise, axis=0)[1000:]


def creeping_machine(random, count, speed=0.0, level=0.0, offset=0.0, noise=0.3, imbalance=0.0):
    """Three axes of a shaft tone and an overtone.

    Over the `count` samples the tones' frequency and amplitude grow by the shares `speed` and `level`, and
    the offset by `offset`. `imbalance`, a number or one per sample, adds to the shaft tone's amplitude of 1.
    """
    progress = np.arange(count)[:, None] / count
    angle = 2 * np.pi * 0.03 * count * progress * (1 + speed * progress / 2)
    axis, gain = np.arange(3), 1 + level * progress
    shaft = (gain + np.reshape(imbalance, (-1, 1))) * np.sin(angle + axis)
    overtone = 0.5 * gain * np.sin(3.1 * angle + 2 * axis)
    return shaft + overtone + offset * progress + noise * random.normal(size=(count, 3))


def duty_cycle(random, count, rate, holding=60):
    """The speed of a machine that stops, starts and moves between 55 and 115%, as a share of its rating.

    It holds each speed for up to `holding` seconds.
    """
    times, speeds = [0.0], [random.uniform(0.55, 1.15)]
    while times[-1] < count / rate:
        stopping = speeds[-1] > 0 and random.random() < 0.15
        target = 0.0 if stopping else random.uniform(0.55, 1.15)
        ramp = random.uniform(3, 8) if stopping or not speeds[-1] else random.uniform(5, 40)
        times += [times[-1] + (random.uniform(0.2, 1) * holding if speeds[-1] else random.uniform(10, 60))]
        times += [times[-1] + ramp]
        speeds += [speeds[-1], target]
    return np.interp(np.arange(count) / rate, times, speeds)


def variable_machine(random, speed, imbalance=1.0, rpm=False):
    """Three axes of a machine at `speed`, with a resonance at 90% of its rating, and perhaps its rpm.

    The shaft tone grows with the square of the speed, and `imbalance` multiplies it.
    """
    angle = np.cumsum(2 * np.pi * 0.12 * speed * (1 + 0.01 * random.normal(size=len(speed))))[:, None]
    ratio, axis = speed[:, None] / 0.9, np.arange(3)
    resonance = 1 / np.hypot(1 - ratio**2, 0.3 * ratio)
    shaft = np.reshape(imbalance, (-1, 1)) * ratio**2 * resonance * [0.5, 0.4, 0.1] * np.sin(angle + axis)
    vanes = 0.2 * ratio * np.sin(3 * angle + 2 * axis)
    samples = shaft + vanes + (0.02 + 0.1 * ratio) * random.normal(size=(len(speed), 3)) + [0, 0, 9.81]
    tachometer = 1500 * speed * (1 + 0.002 * random.normal(size=len(speed)))
    return np.column_stack([samples, tachometer]) if rpm else samples


RACES = {"outer race": 3.585, "inner race": 5.415}


def rotor(random, rpm, rate, imbalance=1.0, misalignment=1.0, defect=None):
    """A bearing housing's acceleration in m/s², and a tachometer, at the speed `rpm` of each sample.

    The velocity has a tone at the shaft's speed, of 1.5 mm/s RMS at 1,500 rpm and in proportion to the speed,
    and a third of that at twice the speed. Impacts at the order `defect` ring at 35% of the sample rate.
    """
    turns, speed = np.cumsum(rpm / 60 / rate), 2 * np.pi * rpm / 60
    peak = np.sqrt(2) * 1e-6 * rpm * speed
    tones = imbalance * np.sin(2 * np.pi * turns) + misalignment * 2 / 3 * np.sin(4 * np.pi * turns + 1)
    knocks = np.diff(np.floor(turns * (defect or 0)), prepend=0) * random.uniform(3, 4, len(rpm))
    ringing = lfilter([1], [1, -2 * 0.8 * np.cos(0.7 * np.pi), 0.8**2], knocks)
    acceleration = 9.81 + peak * tones + ringing + 0.05 * random.normal(size=len(rpm))
    return np.column_stack([acceleration, rpm * (1 + 0.001 * random.normal(size=len(rpm)))])


def process(random, setpoints):
    """Four related process values that follow `setpoints`, with correlated noise of deviation 1."""
    noise = autoregressive(random, len(setpoints), 0.5, 4)
    noise[:, 1] = 0.8 * noise[:, 0] + 0.6 * noise[:, 1]
    return np.outer(setpoints, [1.0, 0.6, -0.3, 0.0]) + np.array([0, 20, 60, 35]) + noise


CHILLER = ("load (kW)", "outdoor (°C)", "power (kW)")


def year(step=3600):
    """The Unix times of 52 weeks from Monday, the first of January 2024."""
    return 1704067200.0 + step * np.arange(364 * 86400 // step)


def shifts(times, zone, days=5):
    """Whether each time lies between 06:00 and 20:00, on the first so many days of a week in that zone."""
    moments = [datetime.fromtimestamp(time, ZoneInfo(zone)) for time in times]
    return np.array([6 <= each.hour < 20 and each.weekday() < days for each in moments])


def weather(random, times):
    """A temperate year's outdoor temperature in °C at these Unix times, which are an hour apart or less."""
    days, step = times / 86400, times[1] - times[0]
    fronts = autoregressive(random, len(times), np.exp(-step / (3 * 86400)), 1)[:, 0]
    return (
        11 - 10 * np.cos(2 * np.pi * (days - 15) / 365.25) - 4 * np.cos(2 * np.pi * (days - 0.1)) + 3 * fronts
    )


def chiller(random, times, running=True, loss=0.0):
    """Its cooling load in kW, the outdoor temperature, and its power in kW.

    The load follows the weather and the work. The efficiency falls with the temperature and at part load,
    and `loss` takes a share of it away. Where it is not `running`, it has no load and draws 4 kW.
    """
    outdoor = weather(random, times)
    work, error = autoregressive(random, len(times), 0.8, 2).T
    load = running * np.maximum(60, 260 + 16 * np.logaddexp(0, (outdoor - 10) / 3) * 3 + 55 * work)
    efficiency = (6.4 - 0.09 * np.maximum(outdoor, 5)) * (1 - 0.5 * (load / 800 - 0.75) ** 2) * (1 - loss)
    power = 4 + load / efficiency * (1 + 0.01 * error)
    readings = np.column_stack([load, outdoor, power]) * (
        1 + [0.01, 0, 0.01] * random.normal(size=(len(times), 3))
    )
    return readings + [0, 0.1, 0] * random.normal(size=(len(times), 3))

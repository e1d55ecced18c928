"""Simulated machines that work in cycles. Each function gives one cycle, and its keywords are faults."""

import numpy as np

RATE = 100
PRESS = ("force (kN)", "ram (mm)")
PRODUCTS = ((100, 2.0, 0.30), (160, 2.4, 0.38), (70, 1.7, 0.24))  # force in kN, seconds, share at contact
STROKE_FAULTS = {
    "10% more force": {"force": 1.1},
    "no second stage": {"second": 0.0},
    "early contact": {"early": 0.04},
    "15% slower": {"slower": 1.15},
    "no part": {"force": 0.0},
}
SHOT_FAULTS = {
    "a short shot": {"fill": 0.9},
    "a leaking valve": {"leak": 0.12},
    "a cold melt": {"cold": 6.0},
    "a slow dosing": {"dosing": 1.3},
}
MOVE_FAULTS = {
    "20% more friction": {"friction": 1.2},
    "a dropped part": {"payload": 0.0},
    "a collision": {"bump": 2.0},
    "chatter": {"chatter": 0.3},
}


def stroke(random, product, rate=RATE, scatter=0.015, force=1.0, second=1.0, early=0.0, slower=1.0):
    """A press: its force, in a forming stage and then a coining stage, and the ram's travel.

    Force, duration and the moment of contact vary from part to part, the first two by the share `scatter`.
    """
    peak, seconds, contact = PRODUCTS[product]
    peak, seconds = np.array([peak * force, seconds * slower]) * (1 + scatter * random.normal(size=2))
    along = np.linspace(0, 1, round(seconds * rate))
    contact += scatter / 4 * random.normal() - early
    forming = np.interp(along, [contact, contact + 0.08, 0.7, 0.8], [0, 0.55, 0.6, 0])
    coining = 0.4 * second * np.exp(-(((along - 0.6) / 0.05) ** 2))
    curves = np.column_stack([peak * (forming + coining), 50 * np.sin(np.pi * along) ** 2])
    return curves + [0.8, 0.05] * random.normal(size=curves.shape)


def press(random, strokes, rate=RATE):
    """The `strokes` as one stream, with 0.5 to 3 seconds of idling before each and at the end."""
    idle = (
        [0.8, 0.05] * random.normal(size=(random.integers(rate // 2, 3 * rate), 2)) for _ in [*strokes, 0]
    )
    return np.concatenate([next(idle), *(part for each in strokes for part in (each, next(idle)))])


def shot(random, product, fill=1.0, leak=0.0, cold=0.0, dosing=1.0):
    """A moulding machine: the cavity's pressure, the screw's position and the melt's temperature."""
    dose, hold, pressure = ((40, 3.0, 420), (62, 4.5, 510), (40, 3.0, 340))[product]
    melt = 230 - cold + 0.7 * random.normal()
    pressure *= (1 + 0.004 * (melt - 230) + 0.01 * random.normal()) * fill**2
    ends = np.cumsum([0, dose / 40, hold, 1.0, dose / 20 * dosing * (1 + 0.02 * random.normal()), 2.0])
    seconds, cushion = np.arange(0, ends[-1], 1 / RATE), dose * (1 - 0.85 * fill)
    cavity = pressure * np.interp(seconds, ends, [0, 1, 0.7 - leak, 0.2, 0, 0])
    screw = np.interp(seconds, ends, [dose, cushion, cushion - dose * (0.03 + leak), cushion, dose, dose])
    curves = np.column_stack([cavity, screw, melt + np.interp(seconds, ends, [0, 3, 1, 0, 1, 0])])
    return np.round(curves + [2, 0.03, 0.1] * random.normal(size=curves.shape), 1)


def move(random, product, friction=1.0, payload=1.0, bump=0.0, chatter=0.0):
    """A robot that picks and places: the currents of three joints."""
    seconds = np.arange(round((4, 5, 4.5)[product] * RATE) + random.integers(-2, 3)) / RATE
    along = (seconds / seconds[-1])[:, None]
    phase = 2 * np.pi * along * [1, 2, 3] + product * np.array([0.5, 1.0, 2.0])
    drag = 1.5 * friction * (1 + 0.03 * random.normal()) * np.tanh(8 * np.sin(phase))
    load = payload * (1 + 0.02 * random.normal()) * (abs(along - 0.5) < 0.25) * [0.2, 1.0, 0.6]
    knock = bump * np.exp(-(((along - random.uniform(0.1, 0.9)) / 0.005) ** 2)) * [0, 1, 0]
    shaking = chatter * np.sin(2 * np.pi * 23 * seconds[:, None]) * [0, 0, 1]
    return 3 * np.cos(phase) + drag + load + knock + shaking + 0.05 * random.normal(size=phase.shape)

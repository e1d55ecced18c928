"""Inputs and the calendar: learning what they explain, so that the rest of fitting sees only the residuals.

`growing` grows a tree of planes, and `trees` puts it into the sensors' units. `learning` decides which
outputs it explains, and repeats that without the `departures`. `hints` has advice for users.
"""

"""The names of decisions and of kinds of alarm, as events, metrics and reports spell them."""

from typing import Literal, get_args

DecisionName = Literal["H0", "H1", "invalid"]
DECISIONS: tuple[DecisionName, ...] = get_args(DecisionName)
UNFAMILIAR = "unfamiliar"
"""The reason of a window, and of a notice, where an input lies too far beyond what was recorded."""
REASONS = ("missing", "frozen", "unknown_symbol", "clipped", "repeating", "clipped", UNFAMILIAR)
"""Why a channel or a window cannot be judged, in the order of the faults in `engine.sensors`."""

AlarmKind = Literal["change", "sensor"]
ALARM_KINDS: tuple[AlarmKind, ...] = get_args(AlarmKind)

Severity = Literal["notice", "warning", "danger"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
NEW_FINDINGS = "new_findings"
"""The reason of a change alarm that is raised again, no worse, because something else has changed too."""
LATE = "late"
"""The reason of an alarm about data that came too late for its stream's own windows."""

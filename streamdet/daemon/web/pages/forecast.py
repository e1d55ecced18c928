"""A machine's outlook in words: how fast its health is rising, and when it may reach danger."""

from xml.etree.ElementTree import Element

from streamdet.daemon.web.pages.parts import Machine, duration, moment
from streamdet.engine.alarm_rule import DANGER
from streamdet.report.charts.markup import tag
from streamdet.signals import units

CAUTION = "A machine without a forecast can still fail soon."
_PERIODS = {"a minute": "1min", "an hour": "1h", "a day": "1d", "a month": "30d"}
_LEAST_RISE = 0.02  # in the period that is named


def _rate(rise: float) -> str:
    """
    >>> _rate(0.05 / 86400), _rate(0.123 / 60), _rate(0.001 / 86400)
    ('0.05 a day', '0.12 a minute', '0.03 a month')
    """
    amounts = {words: rise * units.seconds(period) for words, period in _PERIODS.items()}
    words = next((words for words, amount in amounts.items() if amount >= _LEAST_RISE), "a month")
    return f"{amounts[words]:.2g} {words}"


def forecast(machine: Machine) -> list[Element]:
    if (found := machine.status.outlook) is None:
        return []
    width = found.latest - found.earliest
    style = "day" if width > 3 * 86400 else "minute" if width > 300 else "full"
    dates = moment(found.earliest, style), " and ", moment(found.latest, style)
    soonest, latest = (duration(time - machine.trend_end) for time in (found.earliest, found.latest))
    rising = tag("b", f"Rising by {_rate(found.rise)}.")
    words = rising, " If that goes on, it reaches danger between ", *dates, f" (in {soonest} to {latest})."
    return [tag("p", *words, class_="outlook")]


def forecast_or_caution(machine: Machine) -> list[Element]:
    """Beside an alarm, saying nothing would read as having time."""
    status = machine.status
    if status.outlook or not (status.state == "H1" and status.alarms and (status.health or 0) < DANGER):
        return forecast(machine)
    return [tag("p", f"Its trend does not bear a forecast out. {CAUTION}", class_="faint")]

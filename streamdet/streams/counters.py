"""What is counted of messages and their results, by the daemon and by Flink alike."""

from typing import get_args

from streamdet.common.counters import CounterMetric, Counts
from streamdet.common.decisions import ALARM_KINDS, DECISIONS, NEW_FINDINGS, SEVERITIES
from streamdet.streams.outcome import Disposition, MessageOutcome
from streamdet.wire.codec import Message, RejectionReason
from streamdet.wire.events import AlarmEvent

RECEIVED = CounterMetric("received", "Messages read from senders and sources.")
MESSAGES = CounterMetric(
    "messages", "Good messages, by what became of them.", "outcome", get_args(Disposition)
)
REJECTED = CounterMetric("rejected", "Messages refused, by cause.", "reason", get_args(RejectionReason))
SAMPLES = CounterMetric("samples", "Samples accepted.")
MISSING_SAMPLES = CounterMetric("missing_samples", "Accepted samples that had a missing value.")
UNJUDGED_SAMPLES = CounterMetric("unjudged_samples", "Accepted samples given up before they were judged.")
LATE_SAMPLES = CounterMetric("late_samples", "Samples and readings too late for their stream's windows.")
UNUSED_READINGS = CounterMetric("unused_readings", "Values for `hold` that are in no sample.")
GAPS = CounterMetric("gaps", "Breaks in streams, which no window spans.")
LOST_MESSAGES = CounterMetric("lost_messages", "Messages that never came, by their sequence numbers.")
SENDER_RESTARTS = CounterMetric("sender_restarts", "Times that a stream's sender began again.")
WINDOWS = CounterMetric("decisions", "Windows decided.", "decision", DECISIONS)
ALARMS = CounterMetric("alarms", "Alarms raised.", "kind", ALARM_KINDS)
WORSENED = CounterMetric("worsened_alarms", "Open alarms that got worse.", "severity", SEVERITIES[1:])
EVICTIONS = CounterMetric("evictions", "Streams forgotten.")

# One wild `seq` must not overflow a 64-bit counter.
_MAX_LOST = 2**32


def count_outcome(counts: Counts, message: Message, outcome: MessageOutcome) -> None:
    """Count what `message` did. Its events and its refusal are counted where they are passed on."""
    if outcome.disposition != "refused" and not outcome.waited:
        MESSAGES.add(counts, outcome.disposition)
    if outcome.error and outcome.waited and message.samples is not None:
        UNJUDGED_SAMPLES.add(counts, amount=len(message.samples))
    if outcome.samples is not None:
        SAMPLES.add(counts, amount=len(outcome.samples))
    if outcome.unused:
        UNUSED_READINGS.add(counts, amount=outcome.unused)
    if outcome.late:
        LATE_SAMPLES.add(counts, amount=outcome.late)
    if outcome.missing:
        MISSING_SAMPLES.add(counts, amount=outcome.missing)
    if outcome.gap:
        GAPS.add(counts)
    if outcome.restart:
        SENDER_RESTARTS.add(counts)
    if outcome.lost:
        LOST_MESSAGES.add(counts, amount=min(outcome.lost, _MAX_LOST))


def count_alarm(counts: Counts, alarm: AlarmEvent) -> None:
    """An alarm counts as raised once, however often it gets worse."""
    if alarm.is_new:
        ALARMS.add(counts, alarm.kind)
    elif alarm.worsened and alarm.reason != NEW_FINDINGS:
        WORSENED.add(counts, alarm.severity)

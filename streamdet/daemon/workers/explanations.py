"""Each reason for which a stream is stale, in words for the log and the live page."""

from streamdet.wire.events import StaleReason

EXPLANATIONS: dict[StaleReason, str] = {
    "silent": "its messages have stopped",
    "never_sent": "the config names it, but it has never sent a sample",
    "duplicates": "its messages repeat earlier ones: a sender that starts its `seq` again needs a new `run`",
    "late": "its messages are dated before those that it has had",
    "lost_messages": "messages are lost, so no window fills",
    "restarts": "its sender keeps starting again, or two senders use its name",
    "gaps": "gaps break every window",
    "empty": "its messages hold no samples",
    "channels": "its messages have the wrong channels",
    "rate": "its samples come at another rate than the model's",
    "refused": "its messages are refused: the log says why",
    "missing": "a channel has no values, so its baseline cannot begin",
    "slow": "too few samples come to fill a window in time",
    "idle": "samples come, but its trigger has cut no cycle for longer than is usual",
    "fit_failed": "its model cannot be fitted: the log says why",
    "model_damaged": "its learned model is damaged, and cannot be fitted again: the log says why",
    "worker_stalled": "the process that judges it does not answer",
}

"""How long a silence has left. A device's wall clock jumps when it finds a time server, so uptime counts."""

import functools
import hashlib
import time
from pathlib import Path

from msgspec.structs import replace

from streamdet.daemon.storage.records import Action, SilenceTimer

_SAVE_SECONDS = 600  # After a reboot that loses the time of day, a silence may last this much longer.
_STEP_SECONDS = 5  # The wall clock is taken to have been set when it has moved by this much.


@functools.cache
def _boot() -> str:
    return hashlib.sha256(Path("/proc/sys/kernel/random/boot_id").read_bytes()).hexdigest()[:16]


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def start_timer(seconds: float) -> SilenceTimer:
    return SilenceTimer(_boot(), _uptime() + seconds, seconds)


def bring_up_to_date(silence: Action, timer: SilenceTimer | None) -> tuple[Action, SilenceTimer]:
    """The same two, unless they should be stored anew. The silence is over if the timer has nothing left."""
    assert silence.until
    now = time.time()
    if timer is None or timer.boot != _boot():
        # Only the wall clock knows how long the device was off, and it may be far behind.
        timer = start_timer(min(silence.until - now, timer.left if timer else silence.until - silence.time))
    left = timer.ends - _uptime()
    if left <= 0 or timer.left - left > _SAVE_SECONDS:
        timer = replace(timer, left=left)
    if abs(step := now + left - silence.until) > _STEP_SECONDS:
        silence = replace(silence, time=silence.time + step, until=silence.until + step)
    return silence, timer

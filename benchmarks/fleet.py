"""Teaching a simulated fleet as a reliability engineer would, through MQTT, the real daemon and its commands.

python -m benchmarks.fleet [--seed N]

Twenty pumps send a capture an hour for four months, and each learns its own baseline. In the second month ten
begin to run faster for a part of each day, and nobody acts. In the third, each day's first notice is accepted
as normal. In the last week of the fourth, those ten have 1.5 times their imbalance while they run faster.
A further pump has three times the imbalance from its first day. It needs mosquitto.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.simulated import variable_machine
from benchmarks.timing import table
from streamdet.daemon.control_socket import Request, ask
from streamdet.daemon.journal import read_events
from tests.client.commands import finished
from tests.daemon.gateways import MqttGateway
from tests.daemon.harness import Daemon, wait_for

SAMPLES, RATE, HOUR, MONTH = 256, 1000, 3600, 30
RULE = 'stale_after = "1d"\n[[streams]]\nlearn = "{captures} captures"\n'


class Pump:
    def __init__(self, random, name, changes, imbalance=1.0):
        self.random, self.name, self.changes = random, name, changes
        self.speed, self.faster = random.uniform(0.58, 0.62), random.uniform(1.04, 1.25)
        self.imbalance = imbalance * random.uniform(0.85, 1.15)
        self.hours = random.integers(6, 14) + np.arange(random.integers(3, 7))

    def capture(self, at, hour, is_changed, is_faulty):
        is_fast = self.changes and is_changed and hour in self.hours
        speed = self.speed * (self.faster if is_fast else 1) * (1 + 0.004 * self.random.normal())
        imbalance = self.imbalance * (1.5 if is_fast and is_faulty else 1)
        samples = variable_machine(self.random, np.full(SAMPLES, speed), imbalance).round(4)
        return msgspec.json.encode(
            {"time": at, "rate": RATE, **dict(zip("xyz", samples.T.tolist(), strict=True))}
        )


class Fleet:
    def __init__(self, daemon, gateway, pumps, days):
        self.daemon, self.gateway, self.pumps = daemon, gateway, pumps
        self.now, self.sent = time.time() // HOUR * HOUR - (days + 1) * 24 * HOUR, 0

    def run(self, days, is_changed=False, is_faulty=False):
        """The alarms that these days raise."""
        since, hours = self.now, range(24 * days)
        for pump in self.pumps:
            self.gateway.send(
                pump.name, [pump.capture(since + HOUR * h, h % 24, is_changed, is_faulty) for h in hours]
            )
        self.now, self.sent = since + HOUR * len(hours), self.sent + len(hours) * len(self.pumps)

        def is_judged():
            streams = self.daemon.status()["streams"]
            is_learning = any(each["state"] == "learning" for each in streams)
            return not is_learning and sum(each["samples"] for each in streams) == SAMPLES * self.sent

        wait_for(is_judged, "the daemon to judge the captures")
        ask(self.daemon.state, Request("save_history", "new"))  # It answers once all so far is stored.
        return [each for each in read_events(self.daemon.state, since=since) if each.is_new]


def trial(folder, seed=0, count=20, month=MONTH):
    """The false alarms of each stage, each pump's lessons, the faults caught, and who stands out."""
    random = np.random.default_rng(seed)
    pumps = [Pump(random, f"pump{number}", number % 2 == 0) for number in range(count)]
    pumps.append(Pump(random, "new", False, imbalance=3))
    with MqttGateway(folder) as gateway:
        config = RULE.format(captures=24 * month // 2) + gateway.config()
        with Daemon(folder, config=config) as daemon:
            gateway.wait()
            fleet, lessons, week = Fleet(daemon, gateway, pumps, 4 * month), Counter(), max(2, month // 4)
            alarms = {
                "before the change": fleet.run(month),
                "untaught": fleet.run(month, True),
                "while taught": [],
            }
            for _ in range(month):
                alarms["while taught"] += (today := fleet.run(1, True))
                for alarm in {each.stream: each for each in reversed(today)}.values():
                    finished("accept", alarm.id, "--normal", "faster", "--yes", "--state", daemon.state)
                    lessons[alarm.stream] += 1
            alarms["after"] = fleet.run(month - week, True)
            faults = fleet.run(week, True, True)
            changed = [each.name for each in pumps if each.changes]
            days = Counter(each.stream for each in faults if each.stream in changed)
            return {
                "false alarms": {stage: len(found) for stage, found in alarms.items()},
                "lessons": [lessons[each.name] for each in pumps],
                "faulty days with an alarm": [f"{days[name]}/{week}" for name in changed],
                "standing out": daemon.status()["standing_out"],
                "state folder, MB": round(sum(f.stat().st_size for f in daemon.state.rglob("*")) / 1e6, 1),
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as folder:
        found = trial(Path(folder), parser.parse_args().seed)
    table(
        "A simulated fleet", ("What", "Measured"), ((key, json.dumps(value)) for key, value in found.items())
    )


if __name__ == "__main__":
    main()

"""A real daemon's metrics, with a machine unwatched in each way, fire the shipped rules in promtool."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamdet.wire import Message, encode
from tests.client.commands import ROOT
from tests.daemon.harness import Daemon, wait_for
from tests.daemon.signals import WINDOW, normal, small_model

CONFIG = """
stale_after = "300ms"
streams = [
    { match = "never_sent", model = "model.sdm" },
    { match = "missing*", learn = 4000 },
    { match = "healthy*", model = "model.sdm", stale_after = "1h" },
    { model = "model.sdm" },
]
"""
HALF = WINDOW // 2
FAULTS = {
    "duplicates": lambda turn: {"samples": normal(WINDOW, turn), "run": "r", "seq": 0},
    "restarts": lambda turn: {"samples": normal(HALF, turn), "run": "ab"[turn % 2], "seq": turn // 2},
    "empty": lambda turn: {"samples": normal(0)},
    "lost_messages": lambda turn: {"samples": normal(HALF, turn), "seq": 2 * turn},
    "channels": lambda turn: {"samples": normal(HALF).T, "run": "r", "seq": turn, "first": 0},
    "gaps": lambda turn: {"samples": normal(HALF, turn), "time": 60.0 * turn},
    "rate": lambda turn: {"samples": normal(100, turn), "time": 2.0 * turn},
    "missing": lambda turn: {"samples": normal(HALF, turn) * [1, 1, np.nan]},
}


@pytest.mark.skipif(not shutil.which("promtool"), reason="prometheus is not installed")
def test_each_unwatched_machine_fires_an_alert_that_names_it(tmp_path):
    small_model().save(tmp_path / "model.sdm")
    expected, turns = {name: name for name in [*FAULTS, "silent", "never_sent"]}, iter(range(10**6))
    with Daemon(tmp_path, config=CONFIG) as daemon:
        push = daemon.socket()
        for name in ("healthy", "silent"):
            push.send(encode(Message(name, normal(WINDOW))))

        def scrape_with_every_fault():
            turn = next(turns)
            for name, fault in FAULTS.items():
                push.send(encode(Message(name, **fault(turn))))
            families = text_string_to_metric_families(daemon.get("/metrics"))
            samples = [sample for family in families for sample in family.samples]
            stale = [one.labels for one in samples if one.name == "streamdet_stream_stale_reason"]
            return {labels["stream"]: labels["reason"] for labels in stale} == expected and samples

        samples = wait_for(scrape_with_every_fault, "every reason to show")
    series = [
        {
            "series": one.name
            + "{"
            + ",".join(f'{key}="{value}"' for key, value in one.labels.items())
            + "}",
            "values": f"{one.value:f}x5",
        }
        for one in samples
    ]
    firing = {
        "expr": 'count by (stream) (ALERTS{alertname="StreamdetStreamStale", alertstate="firing"})',
        "eval_time": "3m",
        "exp_samples": [{"labels": f'{{stream="{name}"}}', "value": 1} for name in expected],
    }
    test = {
        "rule_files": [str(ROOT / "deploy" / "prometheus" / "streamdet.rules.yml")],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [firing]}],
    }
    (tmp_path / "test.yml").write_text(json.dumps(test))
    result = subprocess.run(
        ["promtool", "test", "rules", tmp_path / "test.yml"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr

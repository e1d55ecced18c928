"""The shipped scrape config, rules and dashboard, against a real Prometheus that scrapes a real daemon."""

import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from types import SimpleNamespace

import pytest

from streamdet.client.simulation import pump
from tests.client.commands import ROOT, pump_file, server
from tests.daemon.harness import Daemon, free_port, wait_for

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="prometheus is not installed")
SHIPPED = ROOT / "deploy" / "prometheus"
DASHBOARD = json.loads((ROOT / "deploy" / "grafana" / "dashboard.json").read_text())


def promtool(*arguments, **options):
    result = subprocess.run(["promtool", *arguments], cwd=SHIPPED, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("stack"), f"127.0.0.1:{free_port()}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    hook = (
        f'[[sinks]]\nplugin = "webhook"\noptions = {{ url = "http://127.0.0.1:{free_port()}", retries = 0 }}'
    )

    def api(path, **query):
        with direct.open(f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(query)}") as response:
            return json.load(response)["data"]

    def query(expression):
        for variable, value in (("$__rate_interval", "5m"), ("$instance", ".+"), ("$stream", ".+")):
            expression = expression.replace(variable, value)
        return api("query", query=expression)["result"]

    with Daemon(folder, pump_file(folder), hook) as daemon, daemon.sender() as sender:
        shutil.copy(SHIPPED / "streamdet.rules.yml", folder)
        # As through a tunnel, it reaches the port under a name that the daemon would refuse to a browser.
        (folder / "prometheus.yml").write_text(
            (SHIPPED / "prometheus.yml").read_text().replace("15s", "500ms")
            + f"    proxy_url: {daemon.url}\n"
        )
        (folder / "streamdet.targets.yml").write_text('- targets: ["plant.invalid:9464"]')
        options = f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"
        with server("prometheus", *options, f"--web.listen-address={address}", log=folder / "log"):
            sender.send('pump"\\1', pump(500, 1))
            wait_for(lambda: "ready to receive web requests" in (folder / "log").read_text())
            wait_for(lambda: query("streamdet_stream_alarm == 0"), "the first scrape")
            daemon.socket().send(b"nonsense")
            sender.send('pump"\\1', pump(500, 2, imbalance=1))
            wait_for(lambda: query("streamdet_stream_alarm == 1"), "the alarm")
            yield SimpleNamespace(daemon=daemon, api=api, query=query)


def test_promtool_passes_the_config_and_a_test_of_every_rule():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "streamdet.rules.test.yml", "iso20816.rules.test.yml")
    tested = (SHIPPED / "streamdet.rules.test.yml").read_text()
    assert set(re.findall(r"alert: (\w+)", (SHIPPED / "streamdet.rules.yml").read_text())) == set(
        re.findall(r'alertname="(\w+)"', tested)
    )


def test_promtool_passes_the_daemons_metrics(stack):
    promtool("check", "metrics", input=stack.daemon.get("/metrics"))


def test_the_rules_use_series_that_exist_and_fire_on_what_happened(stack):
    expected = {"StreamdetAlarm", "StreamdetAlarmRaised", "StreamdetRejecting", "StreamdetPluginFailing"}

    def firing():
        return {
            alert["labels"]["alertname"]
            for alert in stack.api("alerts")["alerts"]
            if alert["state"] == "firing"
        }

    wait_for(lambda: firing() == expected, f"{expected} to fire")
    for group in stack.api("rules")["groups"]:
        for rule in group["rules"]:
            assert not rule.get("lastError")
            for selector in re.findall(r"\b(?:streamdet_\w+|up\b)(?:\{.*?\})?", rule["query"]):
                assert stack.query(selector), selector


@pytest.mark.parametrize("panel", DASHBOARD["panels"], ids=lambda panel: panel["title"])
def test_every_dashboard_query_has_an_answer(stack, panel):
    for target in panel["targets"]:
        series = stack.query(target["expr"])
        assert series, target["expr"]
        assert all(one["value"][1] != "NaN" for one in series)
        assert set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])) <= set(series[0]["metric"])


def test_the_dashboards_variables_have_values(stack):
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert stack.query(selector)[0]["metric"][label]

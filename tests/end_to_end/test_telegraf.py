"""The Telegraf recipe, on simulated lines in the shapes that Telegraf's source gives its inputs."""

import base64
import tomllib
from pathlib import Path

import numpy as np
import pytest

from streamdet.daemon.journal import read_events
from tests.daemon.harness import Daemon, wait_for
from tests.end_to_end.recipes import block
from tests.end_to_end.test_recipes import follow
from tests.plugins.test_http import Port, listening

TELEGRAF = tomllib.loads(block("telegraf.md", "conf"))
GOOD = "The operation succeeded. StatusGood (0x0)"
BAD = "There has been a failure in the sensor. StatusBadSensorFailure (0x808C0000)"


def lines(step, random, is_failed=False):
    """One interval. A failed node repeats its last value."""
    (modbus,), (opcua,) = TELEGRAF["inputs"].values()
    (request,), time = modbus["request"], (1706792400 + 10 * step) * 10**9
    fields = ",".join(f"{each['name']}={random.normal(50):.3f}" for each in request["fields"])
    tags = f"machine={request['tags']['machine']},name={modbus['name']},slave_id=1,type=holding_register"
    yield f"modbus,host=edge,{tags} {fields} {time}"
    for place, node in enumerate(opcua["nodes"]):
        value, quality = (50, BAD) if is_failed and not place else (random.normal(50), GOOD)
        tags = rf"id=ns\={node['namespace']};s\={node['identifier']},machine={opcua['tags']['machine']}"
        yield f'opcua,host=edge,{tags} Quality="{quality}",{node["name"]}={value:.3f} {time}'
    yield f"cpu,cpu=cpu-total,host=edge usage_idle=98.5,usage_user=1 {time}"


def test_the_dry_run_shows_each_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plant.toml").write_text(block("telegraf.md", "toml"))
    Path("lines.txt").write_text("\n".join(lines(0, np.random.default_rng(0), is_failed=True)))
    shown = " ".join(follow("telegraf.md")[0].split())
    assert (
        "stream pump2, under the rule 'pump*' time 2024-02-01 13:00:00.000+00:00 channel 'flow' is missing"
        in shown
    )
    assert "passed over 'Quality' (quality)" in shown
    assert "'cpu' lacks the tag 'machine'" in shown


def test_both_pumps_learn_and_a_failed_node_raises_a_sensor_alarm(tmp_path):
    port, random = Port(), np.random.default_rng(0)
    config = block("telegraf.md", "toml").replace("8186", str(port.number)).replace('"7d"', '"2h"')
    with Daemon(tmp_path, config=config) as daemon:
        wait_for(port.is_open)
        for first in range(0, 1000, 100):
            batch = [line for step in range(first, first + 100) for line in lines(step, random, step >= 850)]
            assert port.post("/api/v2/write?bucket=any&org=any", "\n".join(batch))[0] == 204
        (alarm,) = wait_for(lambda: read_events(daemon.state))
        assert (alarm.stream, alarm.reason, alarm.channels) == ("pump2", "missing", ("flow",))
        assert (daemon.metric("http_source_passed_over_total"), daemon.metric("rejected_total")) == (1000, 0)
        for path, body in (("/api/v2/write", "modbus,machine=fan1 x=1"), ("/samples/fan1", '{"x": 1}')):
            status, message = port.post(path, body)
            assert (status, "no rule matches the stream 'fan1'" in message) == (400, True)


@pytest.mark.parametrize(
    ("path", "headers", "time"),
    [
        ("/write?db=a", {"Authorization": "Basic " + base64.b64encode(b"me:SECRET").decode()}, 10**9),
        ("/write?db=a&u=me&p=SECRET&precision=ms", {}, 1000),
        ("/api/v3/write_lp?db=a", {"Authorization": "Bearer SECRET"}, 10**9),
        ("/api/v3/write_lp?db=a", {"Authorization": "Bearer SECRET"}, 1),
        ("/api/v3/write_lp?db=a&precision=microsecond", {"Authorization": "Bearer SECRET"}, 10**6),
    ],
)
def test_clients_of_versions_1_and_3_keep_their_data(tmp_path, path, headers, time):
    (tmp_path / "token").write_text("SECRET\n")
    with listening(token_file=str(tmp_path / "token")) as port:
        query = "/query?" + path.partition("?")[2]
        assert port.post(query, 'q=CREATE+DATABASE+"a"', headers) == (200, None)
        assert port.post(path, f"pump x=1 {1706792400 * time}", headers)[0] == 204
        for wrong in (
            {},
            {"Authorization": "Basic " + base64.b64encode(b"SECRET:no").decode()},
            {"Authorization": "Basic é"},
        ):
            assert port.post(path.replace("SECRET", "no"), "pump x=2", wrong)[0] == 401
    assert [(each.time, each.samples.item()) for each in port.messages] == [(1706792400, 1)]

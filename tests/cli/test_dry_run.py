import re

from tests.end_to_end.recipes import block
from tests.machine import run

CONFIG = """
[[streams]]
match = "fan*"
learn = 1000
[[sources]]
plugin = "mqtt"
options = { topic = "{stream}/+/{tag}/state" }
"""


def shown(folder, payload, *options):
    (folder / "payload").write_text(payload)
    return run("send", folder / "payload", "--dry-run", *options).stdout


def test_it_prints_what_the_manual_shows(tmp_path):
    command, _, expected = block("records.md", "console").partition("\n")
    assert shown(tmp_path, re.search("'(.*)'", command)[1]) == expected


def test_json_lines_are_shown_one_by_one_under_the_commands_options(tmp_path):
    lines = '{"at": 1706792400, "x": 1, "quality": 0}\n{"at": 1706792401, "x": 2, "quality": 1}\n'
    output = shown(tmp_path, lines, "--good", "0", "--time", "at")
    assert re.findall(r"13:00:0\d|'x' is \w+", output) == [
        "13:00:00",
        "'x' is 1",
        "13:00:01",
        "'x' is missing",
    ]


def test_a_topic_names_the_stream_and_the_channel(tmp_path):
    (config := tmp_path / "config.toml").write_text(CONFIG)
    output = shown(tmp_path, "ON", "--config", config, "--topic", "old oven/switch/heater/state")
    assert "old_oven, which no rule matches" in output
    assert "'heater' is 1" in output

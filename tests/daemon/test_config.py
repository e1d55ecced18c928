import re
from pathlib import Path

import pytest

from streamdet.daemon.config.reading import read_config
from streamdet.daemon.config.schema import Config, ConfigTable, SinkConfig
from streamdet.daemon.learning.files import learned_path
from streamdet.daemon.loading import describe, load_config
from streamdet.daemon.storage.folder import state_folder
from streamdet.errors import StreamdetError

RULE = '\n[[streams]]\nmodel = "model.sdm"\n'
MANUAL = Path(__file__).parents[2] / "docs" / "configuration.md"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no model to serve"),
        ("workers = ", "not TOML in UTF-8: .*end of document"),
        ("wokers = 2", "unknown key 'wokers': did you mean 'workers'"),
        ("workers = 0", "workers: Expected `int` >= 1"),
        ("[limits]\nstreams = 'many'", "limits.streams: Expected `int`"),
        ("[streams]\nmodel = 'a'", r"\[\[streams\]\]"),
        ("[[streams]]\nmodle = 'a'", r"streams\[0\]: unknown key 'modle': did you mean 'model'"),
        ("[[streams]]\nmatch = 'a'", r"streams\[0\]: give either `model`"),
        ("[[streams]]\nmodel = 'absent.sdm'", "absent.sdm: No such file"),
        ("[[streams]]\nmodel = 'config.toml'", "config.toml is not a streamdet model"),
        ("[[streams]]\nlearn = '5 captures'", r"streams\[0\]: .* less than ten windows"),
        ("[[streams]]\nlearn = 9", "ten windows"),
        ("[[streams]]\nlearn = 500\nfit = {window = 100}", "ten windows"),
        ("[[streams]]\nlearn = 5000\nfit = {features = 'spectra'}", r"streams\[0\].fit: .*spectra"),
        ("state = 'off'\n[[streams]]\nlearn = 5000", "state cannot be"),
        ("stale_after = 'soon'", "stale_after: 'soon' is not a duration"),
        ("ingest = '5555'", "ingest: '5555' is not an endpoint"),
        ("ingest = 'tcp://127.0.0.1:5556'", "its own endpoint"),
        ("metrics = 'localhost'", "metrics: 'localhost' is not an address"),
        ("publish = 'tcp://*:5556'" + RULE, "publish: .* open to anyone"),
        ("ingest = 'tcp://127.0.0.1.example:5555'" + RULE, "ingest: .* open to anyone"),
        ("limits = 3", "limits: this must be a table"),
        ("[[sinks]]\nname = 'a'", r"sinks\[0\]: the key 'plugin' is missing"),
        ("[[streams]]\nlearn = 5000\nfit = {widow = 9}", r"streams\[0\].fit: .*did you mean 'window'"),
        ("[[streams]]\nmodel = 'a'\nstale_after = '1ms'", r"streams\[0\].stale_after: must be 10ms"),
        ("[security]\nkey = 'a.key'", "security: give both"),
        ("[security]\nkey = 'a.key'\nallowed = ['b.pub']" + RULE, "security: .*a.key: No such file"),
        ("[[sinks]]\nplugin = 'pigeon'" + RULE, r"sinks\[0\] .*'pigeon' is not among the installed"),
        ("[[sinks]]\nplugin = 'a'\n[[sinks]]\nplugin = 'a'", "`name` of its own"),
    ],
)
def test_a_bad_config_is_refused_with_its_key(model_file, text, message):
    (path := model_file.with_name("config.toml")).write_text(text)
    with pytest.raises(StreamdetError, match=message):
        load_config(read_config(path))


@pytest.mark.parametrize(
    ("rule", "baseline"),
    [
        ("learn = 5000", "5,000 samples"),
        ("learn = '10min'\nfit = {rate = 50}", "30,000 samples (10 min)"),
        ("learn = '10min'", "10 min"),
        ("learn = '7d'\nbursts = true\nfit = {rate = 25600}", "7 d"),
        ("learn = '60 captures'", "60 captures"),
    ],
)
def test_a_check_gives_the_length_of_each_kind_of_baseline(tmp_path, rule, baseline):
    (path := tmp_path / "config.toml").write_text(f"[[streams]]\n{rule}")
    assert describe(load_config(read_config(path))).endswith(f"* -> learned from its first {baseline}")


def test_paths_follow_the_file_and_options_override_it(tmp_path):
    (path := tmp_path / "config.toml").write_text("\ufeffworkers = 2\nstate = 'kept'" + RULE, newline="\r\n")
    config = read_config(path, Path("last.sdm"), workers=3, ingest=None)
    assert (config.workers, config.state) == (3, str(tmp_path / "kept"))
    assert [rule.model for rule in config.streams] == [
        str(tmp_path / "model.sdm"),
        str(Path.cwd() / "last.sdm"),
    ]
    assert read_config(path, state="here").state == str(Path.cwd() / "here")


def test_an_open_endpoint_is_allowed_on_request(model_file):
    setup = load_config(read_config(None, model_file, insecure=True, ingest="tcp://*:5555"))
    assert setup.access.secret is None


def test_each_daemon_and_stream_has_its_own_place(tmp_path):
    ingests = ["tcp://127.0.0.1:5555", "tcp://127.0.0.1:6555", "ipc:///a/in", "ipc:///b/in"]
    assert len({state_folder(None, ingest) for ingest in ingests}) == 4
    paths = {learned_path(tmp_path, name) for name in ("../x", "___x", "/x", "é" * 128, "X", "x")}
    assert len({str(path).lower() for path in paths}) == 6
    assert {path.parent for path in paths} == {tmp_path / "models"}


def test_the_manual_has_every_key_and_its_examples_parse(tmp_path):
    manual = MANUAL.read_text()
    for table in (*ConfigTable.__subclasses__(), SinkConfig):
        assert [key for key in table.__struct_fields__ if not re.search(rf"`\[*{key}\]*`", manual)] == []
    for example in re.findall(r"```toml\n(.*?)```", manual, re.DOTALL):
        (tmp_path / "config.toml").write_text(example)
        assert read_config(tmp_path / "config.toml") != Config()


def test_only_some_keys_need_a_restart():
    changed = Config(publish="ipc:///out", workers=2, stale_after="1h", log_format="json")
    assert Config().changes_needing_restart(changed) == ["publish", "workers"]

import signal

import numpy as np
import pytest
import zmq

from streamdet.client.recorder import Recorder
from streamdet.client.simulation import pump
from streamdet.errors import InputError
from streamdet.recordings import read
from streamdet.wire import SamplesEvent, Sender
from tests.client.commands import Started, at, nowhere, pump_file
from tests.daemon.harness import Daemon

SAMPLES = pump(3000, 1)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("record")
    config = '[[streams]]\nmatch = "new"\nlearn = 4000\nfit = { rate = 50, channels = ["x", "y", "z"] }'
    with Daemon(folder, pump_file(folder), config=config) as running:
        yield running


def test_beside_a_daemon_it_records_exactly_with_gaps_names_and_rate(daemon, tmp_path):
    output = tmp_path / "pump.csv"
    with Started(tmp_path, "record", "pump1", "-o", output, "--samples", "2900", *at(daemon)) as record:
        record.says("recording from the daemon")
        with daemon.sender() as sender:
            sender.send("pump10", SAMPLES[:500])
            sender.send("pump1", SAMPLES[:1000])
            sender.gap("pump1")
            sender.send("pump1", SAMPLES[1000:])
        record.ends()
        assert daemon.metric("stream_decisions_total", stream="pump1") == 30
    recording = read(output)
    assert [array.tolist() for array in recording.arrays] == [
        SAMPLES[:1000].tolist(),
        SAMPLES[1000:2900].tolist(),
    ]
    assert (recording.layout.channels, recording.layout.rate) == (
        ("x", "y", "z"),
        pytest.approx(50, rel=1e-3),
    )
    assert "in 2 stretches" in record.stdout


def test_a_stream_that_is_still_learning_is_recorded_with_its_names_and_rate(daemon, tmp_path):
    output = tmp_path / "pump.csv"
    with Started(tmp_path, "record", "new", "-o", output, "--samples", "500", *at(daemon)) as record:
        record.says("recording from the daemon")
        daemon.sender().send("new", SAMPLES[:500])
        record.ends()
    layout = read(output).layout
    assert (layout.channels, layout.rate) == (("x", "y", "z"), pytest.approx(50, rel=1e-3))


def test_without_a_daemon_it_acknowledges_checks_and_keeps_names_harmless(tmp_path):
    flawed = np.column_stack([SAMPLES[:, 0].clip(-0.3, 0.3), np.ones(3000), SAMPLES[:, 2]])
    folder = tmp_path / "deep" / "takes"
    with (
        nowhere() as place,
        Started(tmp_path, "record", "-o", folder, "--channels", "=1+1,y,z", *at(place)) as record,
        zmq.Context.instance().socket(zmq.PUSH) as plain,
    ):
        record.says("in the place of a daemon")
        plain.connect(place.ingest)
        plain.send(b"{nonsense")
        for seq in (0, 0, 2):
            plain.send_json({"stream": "plain", "run": "a", "seq": seq, "samples": [[seq, 2, 3]]})
        with Sender(place.ingest, place.publish) as sender:
            sender.send("../x", flawed)
        assert np.array_equal(read(folder / "%2E.%2Fx.csv").arrays[0], flawed), "acknowledged, so on disk"
        record.process.send_signal(signal.SIGINT)
        record.ends()
    assert [path.name for path in folder.parent.iterdir()] == ["takes"]
    assert (folder / "plain.csv").read_text().splitlines() == [
        "streamdet_segment_v1,'=1+1,y,z",
        "0,0.0,2.0,3.0",
        "1,2.0,2.0,3.0",
    ]
    assert "messages refused: 1" in record.stderr
    for finding in ("'=1+1' looks clipped", "'y' never changes", "The baseline is short"):
        assert finding in record.stdout


def test_a_timed_recording_keeps_all_that_came_before_its_end(daemon, tmp_path):
    output = tmp_path / "pump.csv"
    with Started(tmp_path, "record", "-o", output, "--for", "0s", *at(daemon)) as record:
        record.says("recording from the daemon")
        record.process.send_signal(signal.SIGSTOP)
        with daemon.sender() as sender:
            sender.send("timed", SAMPLES)
        record.process.send_signal(signal.SIGCONT)
        record.ends()
    assert np.array_equal(read(output).arrays[0], SAMPLES)


def event(stream, start):
    return SamplesEvent(stream, start, False, 0.0, None, None, (10, 3), "<f8", SAMPLES[:10].tobytes())


def test_missed_events_become_gaps_and_other_streams_are_counted(tmp_path):
    recorder = Recorder(tmp_path / "a.csv")
    for stream, start in (("a", 0), ("a", 10), ("b", 0), ("a", 50)):
        recorder.add(event(stream, start))
    recorder.close()
    assert [len(array) for array in read(tmp_path / "a.csv").arrays] == [20, 10]
    further, missed = recorder.tally.sentences()
    assert "further streams" in further
    assert "missed, marked as gaps: 30" in missed


def test_no_recording_is_overwritten(tmp_path):
    (tmp_path / "a.csv").write_text("mine")
    with pytest.raises(InputError, match="never overwritten"):
        Recorder(tmp_path / "a.csv")
    recorder = Recorder(tmp_path)
    recorder.add(event("a", 0))
    recorder.close()
    assert (tmp_path / "a.csv").read_text() == "mine"
    assert recorder.files["a"].path.name == "a-2.csv"

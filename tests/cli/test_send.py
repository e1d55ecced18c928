import os
import pty
import signal
import subprocess
import time
import tty

import numpy as np
import pytest

import streamdet
from streamdet.client.pacing import Pacer
from streamdet.client.simulation import pump
from streamdet.errors import InputError
from streamdet.wire import DeliveryError, keys
from tests.client.commands import Started, at, nowhere, pump_file, pump_model
from tests.daemon.harness import Daemon, collect, wait_for
from tests.daemon.signals import verdicts
from tests.machine import run, save

SAMPLES = pump(600, 1)
EXPECTED = [verdict[1:] for verdict in verdicts(pump_model().detector().push(SAMPLES))]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("send")
    with Daemon(folder, pump_file(folder)) as running:
        yield running


def decisions(daemon, stream, *arguments, count=6):
    subscriber = daemon.subscriber(streams=[stream], topics=["decision"])
    result = run("send", *arguments, *at(daemon))
    return [subscriber.receive(30) for _ in range(count)], result.stderr


def test_a_file_gives_the_librarys_decisions_with_its_name_gaps_and_dates(daemon, tmp_path):
    times = 1.7e9 + np.arange(600) / 50 + 3600 * (np.arange(600) >= 250)
    events, said = decisions(daemon, "pump_1", save(tmp_path / "pump 1.csv", SAMPLES, times=times), count=5)
    expected = [*pump_model().detector().push(SAMPLES[:250]), *pump_model().detector().push(SAMPLES[250:])]
    assert [event.end for event in events] == [100, 200, 350, 450, 550]
    assert [event.statistic for event in events] == [decision.statistic for decision in expected]
    assert [event.time for event in events] == pytest.approx(times[[99, 199, 349, 449, 549]], abs=0.01)
    assert "sent 600 samples (12 s) in 2 stretches as pump_1" in said


def test_columns_go_in_the_order_of_the_daemons_model(daemon, tmp_path):
    events, _ = decisions(daemon, "turned", save(tmp_path / "turned.csv", SAMPLES[:, [2, 0, 1]], None, "ZXY"))
    assert [verdict[1:] for verdict in verdicts(events)] == EXPECTED
    assert events[0].end == 100


def test_a_model_of_a_file_without_a_header_takes_any_names_by_position(tmp_path):
    streamdet.fit(pump(3000, 0), window=100, channels=["column 2", "column 3", "column 4"]).save(
        tmp_path / "m.sdm"
    )
    with Daemon(tmp_path, tmp_path / "m.sdm") as daemon:
        events, _ = decisions(daemon, "a", save(tmp_path / "a.csv", SAMPLES))
    expected = streamdet.load(tmp_path / "m.sdm").detector().push(SAMPLES)
    assert [event.statistic for event in events] == [decision.statistic for decision in expected]


def test_other_names_need_columns(daemon, tmp_path):
    path = save(tmp_path / "other.csv", SAMPLES[:, ::-1], None, ("up", "side", "front"))
    with pytest.raises(DeliveryError, match="give --columns"):
        run("send", path, *at(daemon))
    events, _ = decisions(daemon, "other", path, "--columns", "front,side,up")
    assert [verdict[1:] for verdict in verdicts(events)] == EXPECTED


def test_another_rate_is_refused_with_the_remedy(daemon, tmp_path):
    path = save(tmp_path / "slow.csv", SAMPLES, times=np.arange(600) / 10)
    with pytest.raises(DeliveryError, match=r"10 Hz, not at the expected 50 Hz.*give --rate"):
        run("send", path, *at(daemon))


def test_a_wider_file_gives_the_models_channels(daemon, tmp_path):
    path = save(tmp_path / "wide.csv", np.column_stack([pump(600, 2)[:, 0], SAMPLES]), None, "wxyz")
    for stream, options in {"wide": (), "picked": ("--model", pump_file(tmp_path))}.items():
        events, _ = decisions(daemon, stream, path, "--stream", stream, *options)
        assert [verdict[1:] for verdict in verdicts(events)] == EXPECTED


def test_real_time_takes_the_models_rate_and_changes_no_decision(daemon, tmp_path):
    np.savetxt(tmp_path / "paced.csv", SAMPLES, delimiter=",")
    events, said = decisions(daemon, "paced", tmp_path / "paced.csv", "--speed", "100")
    assert [verdict[1:] for verdict in verdicts(events)] == EXPECTED
    assert "(12 s)" in said


def test_the_pacer_never_runs_ahead():
    began, count = time.monotonic(), 0
    for piece in Pacer(3000).pieces(SAMPLES):
        count += len(piece)
        assert time.monotonic() - began >= count / 3000
    assert count == 600


def test_a_live_pipe_is_decided_as_it_comes_and_sigterm_loses_nothing(daemon, tmp_path):
    subscriber = daemon.subscriber(streams=["stdin"], topics=["decision"])
    with Started(tmp_path, "send", "-", *at(daemon), stdin=subprocess.PIPE) as send:
        np.savetxt(send.process.stdin, SAMPLES[:200], delimiter=",")
        send.process.stdin.flush()
        collect(subscriber, lambda event: event.end == 200)
        send.process.send_signal(signal.SIGTERM)
        send.ends(130)
        assert "all acknowledged" in send.stderr


@pytest.mark.parametrize(
    "greeting", [b"", b"\xff\xfe boot\r\nMPU ready\r\nz,x,y\r\n"], ids=["unplugged", "reset"]
)
def test_a_serial_port_is_read_across_a_reconnection(daemon, tmp_path, greeting):
    pytest.importorskip("serial")
    link, stream = tmp_path / "ttyUSB0", f"serial{len(greeting)}"
    subscriber = daemon.subscriber(streams=[stream], topics=["decision"])

    def plug_in():
        device, port = pty.openpty()
        tty.setraw(port)
        link.unlink(missing_ok=True)
        link.symlink_to(os.ttyname(port))
        os.close(port)
        return os.fdopen(device, "wb")

    def talk(device, connection, start, samples, until):
        with device:
            wait_for(lambda: send.stderr.count("115200 baud") == connection)
            time.sleep(0.6)  # A device that talks at once is taken to be in the middle of a line.
            device.write(start)
            np.savetxt(device, samples[:, [2, 0, 1]], delimiter=",", newline="\r\n")
            device.write(b"9.8,0.1,0.")
            device.flush()
            events = collect(subscriber, lambda event: event.end == until)
            link.unlink()
            return events

    first = plug_in()
    with Started(tmp_path, "send", link, "--baud", 115200, "--stream", stream, *at(daemon)) as send:
        events = talk(first, 1, b"z,x,y\r\n", SAMPLES[:300], 300)
        send.says("waiting for it to come back")
        events += talk(plug_in(), 2, greeting, SAMPLES[300:], 600)
        wait_for(lambda: send.stderr.count("to come back") == 2)
        send.process.send_signal(signal.SIGTERM)
        send.ends(130)
    assert [verdict[1:] for verdict in verdicts(events)] == EXPECTED
    assert "sent 600 samples in 2 stretches" in send.stderr
    assert f"cut off or garbled, skipped: {3 if greeting else 2}" in send.stderr


def test_a_file_is_no_serial_port(tmp_path):
    pytest.importorskip("serial")
    path = save(tmp_path / "a.csv", SAMPLES)
    with nowhere() as place, pytest.raises(InputError, match="cannot be opened as a serial port"):
        run("send", path, "--baud", 9600, *at(place))


def test_with_no_daemon_it_says_why_it_waits_and_gives_up(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr("streamdet.client.address._QUIET_SECONDS", 0.05)
    monkeypatch.setattr("streamdet.cli._terminal.say", said.append)
    with nowhere() as place, pytest.raises(DeliveryError, match="no daemon answered"):
        run("send", save(tmp_path / "a.csv", SAMPLES), "--wait", "0.1s", *at(place))
    [waiting] = said
    assert waiting.startswith(f"waiting for a daemon at {place.publish}")


def test_keys_a_refused_stream_and_a_daemon_that_dies(tmp_path):
    for name in ("daemon", "sensor"):
        keys.generate(tmp_path / name)
    config = '[[streams]]\nmatch = "a"\nmodel = "pump.sdm"\n'
    config += '[security]\nkey = "daemon.key"\nallowed = ["sensor.pub"]'
    pump_file(tmp_path)
    path = save(tmp_path / "a.csv", SAMPLES)
    with Daemon(tmp_path, config=config, tcp=True) as daemon:
        options = *at(daemon), "--key", tmp_path / "sensor.key", "--server-key", tmp_path / "daemon.pub"
        with pytest.raises(DeliveryError, match="refused samples of b"):
            run("send", path, "--stream", "b", *options)
        with Started(
            tmp_path, "send", "-", "--stream", "a", "--wait", "2s", *options, stdin=subprocess.PIPE
        ) as send:
            np.savetxt(send.process.stdin, SAMPLES, delimiter=",")
            send.process.stdin.flush()
            daemon.wait_for_metric("samples_total", 600)
            daemon.kill()
            np.savetxt(send.process.stdin, SAMPLES, delimiter=",")
            send.process.stdin.close()
            send.ends(1)
            assert "may not have arrived" in send.stderr

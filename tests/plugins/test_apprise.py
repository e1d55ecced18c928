"""Apprise against receivers on loopback. Services with a fixed address have it replaced by the receiver's."""

import json
from contextvars import copy_context

import pytest
from apprise.plugins import discord, pagerduty, slack
from msgspec.structs import replace
from streamdet_plugins.apprise import AppriseSink

from streamdet.client.simulation import pump
from streamdet.daemon.config.reading import read_config
from streamdet.daemon.control_socket import Request, ask
from streamdet.daemon.loading import load_config
from streamdet.daemon.plugins import PAGES_URL, EventRejectedError
from tests.client.commands import ROOT, pump_file
from tests.daemon.harness import Daemon, free_port, wait_for
from tests.daemon.test_notifications import ALARM, LINK, PAGES
from tests.plugins.mail import mail_server, text_of
from tests.plugins.test_webhook import episode, serving

MARKUP = replace(ALARM, stream="<b>@all*[a](b)&=?utf-8?q?x?=", label="worn\r\nBcc: someone")
INVISIBLE = "\N{ZERO WIDTH SPACE}"


@pytest.fixture
def receiver():
    with serving() as server:
        server.judge, server.address = lambda body: 200, f"127.0.0.1:{server.server_port}"
        yield server


def bodies(server):
    return [json.loads(body) for *_, body in server.requests]


def titles(server):
    return [body["title"] for body in bodies(server)]


def send(url, *events, **options):
    context, sink = copy_context(), AppriseSink(url=url, **options)
    context.run(PAGES_URL.set, PAGES)
    for event in events:
        context.run(sink.send, event)


def sink(name, url, options=""):
    return f'[[sinks]]\nplugin = "apprise"\nname = "{name}"\noptions = {{ url = "{url}"{options} }}\n'


def mail_url(inbox):
    return f"mailto://127.0.0.1:{inbox.port}?from=streamdet@example.com&to=fitter@example.com"


def test_a_failing_service_loses_no_alarm_and_a_working_one_gets_each_once(tmp_path, receiver):
    receiver.judge = lambda body: 503
    with mail_server() as inbox:
        config = sink("mail", mail_url(inbox)) + sink("chat", f"json://{receiver.address}/SECRET")
        with Daemon(tmp_path, pump_file(tmp_path), config) as daemon:
            episode(daemon.sender(), "pump19")
            daemon.wait_for_metric("plugin_events_total", 2, plugin="mail", outcome="delivered")
            daemon.wait_for_metric("plugin_events_total", 2, plugin="chat", outcome="failed")
            assert "error=503" in daemon.logs("sink_failed")[0]["message"]
            receiver.judge = lambda body: 200
            daemon.wait_for_metric("plugin_events_total", 2, plugin="chat", outcome="delivered")
            assert "SECRET" not in daemon.log_path.read_text() + daemon.get("/metrics") + daemon.get("/")
            assert not daemon.logs("apprise")
            alarm = daemon.status()["alarms"][-1]
    severity, link = alarm["severity"], f"{daemon.url}/alarm?id={alarm['id']}"
    expected = [
        (f"pump19: alarm raised ({severity})", f"{alarm['findings'][0]['text']}\n{link}"),
        (f"pump19: alarm cleared (was {severity})", f"the signal is normal again\n{link}"),
    ]
    assert [(mail["Subject"], text_of(mail)) for mail in inbox.mails] == expected
    assert [(body["title"], body["message"]) for body in bodies(receiver)[-2:]] == expected


def test_a_silent_machine_is_reported_once_even_after_an_outage_but_not_while_silenced(tmp_path, receiver):
    def config(stale_after):
        return f'stale_after = "{stale_after}"\n' + sink("chat", f"json://{receiver.address}")

    with Daemon(tmp_path, pump_file(tmp_path), config("1h")) as daemon:
        sender = daemon.sender()
        for name in ("serviced", "fan&1"):
            sender.send(name, pump(100, 1))
        sender.flush()
        ask(daemon.state, Request("silence", "serviced", duration="1h"))
        receiver.answers.append(503)
        daemon.config.write_text(config("100ms"))
        assert daemon.reload()
        wait_for(lambda: len(receiver.requests) == 2 and daemon.metric("streams", state="stale") == 2)
        daemon.subscriber()  # This has every state published again.
        wait_for(lambda: daemon.metric("plugin_queued") == 0)
        assert titles(receiver) == ["fan&1 is not being watched"] * 2
        ask(daemon.state, Request("silence", "serviced", undo=True))
        wait_for(lambda: "serviced is not being watched" in titles(receiver))
        daemon.config.write_text(config("1h"))
        assert daemon.reload()
        sender.send("fan&1", pump(100, 2))
        wait_for(lambda: "fan&1 is being watched" in titles(receiver))
    assert titles(receiver).count("fan&1 is not being watched") == 2
    assert bodies(receiver)[1]["message"] == f"its messages have stopped\n{daemon.url}/stream?name=fan%261"


def test_a_state_that_is_always_rejected_holds_up_no_alarm(tmp_path, receiver):
    receiver.judge = lambda body: 400 if b"absent" in body else 200
    config = '[[streams]]\nmatch = "absent"\nmodel = "pump.sdm"\n' + sink(
        "chat", f"json://{receiver.address}"
    )
    with Daemon(tmp_path, pump_file(tmp_path), config) as daemon:
        daemon.wait_for_metric("plugin_events_total", 1, outcome="dropped")
        episode(daemon.sender(), "pump19")
        daemon.wait_for_metric("plugin_events_total", 2, outcome="delivered")
    assert "cleared" in titles(receiver)[-1]


@pytest.mark.parametrize(
    ("least", "types"),
    [
        ("notice", ["info", "success", "warning", "failure", "success"]),
        ("danger", ["failure", "success"]),
    ],
)
def test_severities_are_mapped_and_those_below_the_least_are_left_out(receiver, least, types):
    steps = ["raised notice", "cleared notice", "raised warning", "raised danger", "cleared danger"]
    events = [replace(ALARM, state=state, severity=severity) for state, severity in map(str.split, steps)]
    send(f"json://{receiver.address}", *events, least_severity=least)
    assert [body["type"] for body in bodies(receiver)] == types


def test_pagerduty_gets_one_incident_for_each_alarm_which_its_clear_resolves(receiver, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", receiver.url)
    worse = replace(ALARM, severity="danger", end=900)
    events = ALARM, worse, replace(worse, state="cleared"), replace(ALARM, id="another")
    send("pagerduty://key@token?action=map", *events)
    raised, worsened, cleared, other = bodies(receiver)
    assert raised["dedup_key"] == worsened["dedup_key"] == cleared["dedup_key"] != other["dedup_key"]
    assert [body["event_action"] for body in (raised, worsened, cleared)] == ["trigger", "trigger", "resolve"]
    assert [body["payload"]["severity"] for body in (raised, worsened)] == ["warning", "critical"]
    assert worsened["payload"]["summary"].endswith(f"pump19: alarm worsened (danger)\ny is higher\n{LINK}")


@pytest.mark.parametrize("form", ["text", "html"])
def test_names_stay_text_in_a_mail(form):
    with mail_server() as inbox:
        send(f"{mail_url(inbox)}&format={form}", MARKUP, replace(MARKUP, label="<i>"))
    first, second = inbox.mails
    assert first["Subject"].replace(INVISIBLE, "") == f"{MARKUP.stream}: alarm raised (warning)"
    assert "worn\\r\\nBcc:" in text_of(first)
    assert ("&lt;i&gt;" if form == "html" else "<i>") in text_of(second)


def test_names_stay_text_in_slack(receiver, monkeypatch):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", f"http://{receiver.address}")
    receiver.answers.append("ok")
    send("slack://T1/B2/C3", replace(MARKUP, label="<!channel>"))
    (body,) = bodies(receiver)
    assert not body["mrkdwn"]
    assert body["attachments"][0]["title"].startswith("&lt;b&gt;")
    assert body["attachments"][0]["text"] == f"y is higher; it looks like &lt;!channel&gt;\n{LINK}"


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("mmost://{}/token", "text"),
        ("discord://1/token", "content"),
        ("json://{}?format=markdown", "message"),
    ],
)
def test_names_stay_text_in_markdown_and_the_link_stays_whole(receiver, monkeypatch, url, key):
    monkeypatch.setattr(discord.NotifyDiscord, "notify_url", f"http://{receiver.address}")
    send(url.format(receiver.address), MARKUP)
    text = bodies(receiver)[0][key]
    assert text.startswith(rf"\<b\>@{INVISIBLE}all\*\[a\]{INVISIBLE}\(b\)")
    assert text.endswith(f"\n\n[Open the page]({LINK})")


@pytest.mark.parametrize(("status", "is_rejected"), [(400, True), (429, False), (302, False)])
def test_only_a_status_about_the_event_can_have_it_given_up(receiver, status, is_rejected):
    receiver.answers.append(status)
    with pytest.raises(ConnectionError, match=f"error={status}") as failure:
        send(f"json://{receiver.address}?optional=yes&retry=3", ALARM)
    assert isinstance(failure.value, EventRejectedError) == is_rejected
    assert len(receiver.requests) == 1


def test_a_key_that_apprise_puts_into_its_complaint_is_left_out(monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(ConnectionError, match=r"Connection error .* to …") as failure:
        send("pagerduty://key@SECRET?action=map", ALARM)
    assert "secret" not in str(failure.value).lower()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either `url`, or `url_file`"),
        ({"url": "pigeon://SECRET"}, "Apprise cannot use it"),
        ({"url": "slack://SECRET"}, "Apprise cannot use it"),
        ({"url": "json://127.0.0.1/SECRET json://127.0.0.1/b"}, "a sink of its own"),
        ({"url": "mailto://me:SECRET@127.0.0.1?from=a@example.com&to=b@example.com,c@example.com"}, "own"),
        ({"url": "mailto://me:SECRET@127.0.0.1?from=a@example.com&cc=b@example.com"}, "a sink of its own"),
        ({"url": "pagerduty://SECRET@SECRET"}, "action=map"),
        ({"url": "json://127.0.0.1/SECRET", "least_severity": "critical"}, "least_severity"),
    ],
)
def test_bad_options_are_refused_without_showing_the_url(options, message):
    with pytest.raises(ValueError, match=message) as refusal:
        AppriseSink(**options)
    assert "SECRET" not in str(refusal.value)


def test_the_url_may_be_in_a_file(tmp_path, receiver):
    (tmp_path / "url").write_text(f"json://{receiver.address}/SECRET\n")
    send(None, ALARM, url_file=str(tmp_path / "url"))
    assert receiver.requests[0][0] == "/SECRET"


def test_the_sample_config_is_good():
    assert len(load_config(read_config(ROOT / "plugins" / "apprise" / "sample.toml")).plugins) == 2

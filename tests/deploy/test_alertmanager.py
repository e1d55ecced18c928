"""From a real daemon's alarm, through the shipped rules and Alertmanager config, to a mail."""

import re
import shutil

import pytest

from streamdet.client.simulation import pump
from tests.client.commands import ROOT, pump_file, server
from tests.daemon.harness import Daemon, free_port, wait_for
from tests.plugins.mail import mail_server, text_of

SHIPPED = ROOT / "deploy" / "prometheus"
NAME = 'pump"\\<19>'


def start_prometheus(folder, daemon, alertmanager):
    shutil.copy(SHIPPED / "streamdet.rules.yml", folder)
    config = (SHIPPED / "prometheus.yml").read_text().replace("# alerting:", "alerting:")
    # A scrape has as long as its interval to answer, and one that fails would end the alert.
    config = config.replace("scrape_interval: 15s", "scrape_interval: 2s").replace("15s", "500ms")
    (folder / "prometheus.yml").write_text(config.replace("127.0.0.1:9093", alertmanager))
    (folder / "streamdet.targets.yml").write_text(f'- targets: ["{daemon.url.removeprefix("http://")}"]')
    return server(
        "prometheus",
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address=127.0.0.1:{free_port()}",
        "--rules.alert.resend-delay=1s",
        log=folder / "prometheus.log",
    )


def start_alertmanager(folder, address, mail_port):
    config = (SHIPPED / "alertmanager.yml").read_text().replace("localhost:25", f"127.0.0.1:{mail_port}")
    (folder / "alertmanager.yml").write_text(
        re.sub(r"(group_wait|group_interval): \w+", r"\1: 200ms", config)
    )
    return server(
        "prometheus-alertmanager",
        f"--config.file={folder}/alertmanager.yml",
        f"--storage.path={folder}/alerts",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
        log=folder / "alertmanager.log",
    )


@pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("prometheus-alertmanager")),
    reason="prometheus or prometheus-alertmanager is not installed",
)
def test_the_mail_has_the_machine_the_severity_the_finding_and_a_link_that_opens(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    with (
        mail_server() as inbox,
        Daemon(tmp_path, pump_file(tmp_path)) as daemon,
        start_alertmanager(tmp_path, address, inbox.port),
        start_prometheus(tmp_path, daemon, address),
    ):

        def mail_about(subject):
            return wait_for(lambda: [m for m in inbox.mails if m["Subject"].startswith(subject)], subject)[0]

        sender = daemon.sender()
        sender.send(NAME, pump(500, 1, imbalance=5))
        sender.flush()
        alarm = daemon.status()["streams"][0]["alarm"]
        summary = f"{NAME} has an open alarm (danger): {alarm['findings'][0]['text']}"
        link = text_of(mail_about(summary)).split()[-1]
        assert link == f"{daemon.url}/alarm?id={alarm['id']}"
        assert alarm["findings"][0]["text"] in daemon.get(link.removeprefix(daemon.url))
        sender.send(NAME, pump(1000, 2))
        assert text_of(mail_about(f"Resolved: {NAME} has an open alarm")).startswith("Resolved: ")

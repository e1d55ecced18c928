"""A real SMTP server on loopback."""

import contextlib
import email
import email.policy
from types import SimpleNamespace

from aiosmtpd.controller import Controller

from tests.daemon.harness import PATIENCE, free_port


@contextlib.contextmanager
def mail_server():
    """Its `port`, and the `mails` that it has taken."""
    mails = []

    async def take(server, session, envelope):
        mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    # Without a name of its own, it would ask a name server for one.
    controller = Controller(
        SimpleNamespace(handle_DATA=take),
        "127.0.0.1",
        free_port(),
        server_hostname="localhost",
        ready_timeout=PATIENCE,
    )
    controller.start()
    try:
        yield SimpleNamespace(port=controller.port, mails=mails)
    finally:
        controller.stop()


def text_of(mail):
    return mail.get_body().get_content().replace("\r\n", "\n").strip()

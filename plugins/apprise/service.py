"""One service, reached through Apprise. Its URL is a secret, so no message shows a word of it."""

import logging
import re
from typing import Any

from streamdet.daemon.notifications import Notification
from streamdet.daemon.plugins import REJECTING_STATUSES, EventRejectedError
from streamdet.errors import InputError

from ..credentials import without_secrets

try:
    from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
    from apprise.conversion import text_to_markdown
except ImportError:
    raise InputError("this sink needs Apprise: install streamdet with its apprise extra") from None

_TYPES = {
    "notice": NotifyType.INFO,
    "warning": NotifyType.WARNING,
    "danger": NotifyType.FAILURE,
    None: NotifyType.SUCCESS,
}
# Apprise passes plain text to these as it is, but they read it as Markdown.
_READ_MARKDOWN = ("Discord", "Mattermost")

# These libraries' own lines may hold parts of a URL, such as PagerDuty's key.
logging.getLogger("apprise").propagate = logging.getLogger("urllib3").propagate = False


class Service:
    def __init__(self, url: str) -> None:
        self._secret = url.partition("://")[2]
        self._apprise = Apprise(
            asset=AppriseAsset(
                app_id="streamdet",
                app_desc="streamdet",
                image_url_mask="",  # Apprise's icons would be fetched from its web site.
                http_redirects=False,  # A redirect to a login page would pass for a delivery.
                async_mode=False,
            )
        )
        if not self._apprise.add(url):
            raise InputError("url: Apprise cannot use it. `apprise --dry-run -vv -b test URL` says why")
        service: Any = self._apprise[0]
        # The daemon tries again by itself, and for that it must learn of each failure.
        service.retry, service.optional = 0, False
        has_copies = getattr(service, "cc", None) or getattr(service, "bcc", None)
        if len(self._apprise) > 1 or len(service) > 1 or has_copies:
            raise InputError(
                "url: give each service and each recipient a sink of its own, or one that fails "
                "would make the others get the same alarm again and again"
            )
        self._name = str(service.service_name)
        self._has_incidents = "map" in service.template_args.get("action", {}).get("values", ())
        if self._has_incidents and service.action != "map":
            raise InputError(f"url: give it `action=map`, so that a clear ends its incident in {self._name}")
        takes_markdown = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
        self._format = NotifyFormat.MARKDOWN if takes_markdown else NotifyFormat.TEXT
        self._reads_markdown = takes_markdown or self._name in _READ_MARKDOWN

    def notify(self, news: Notification) -> None:
        title, body = self._title_and_body(news)
        with self._apprise.notify(body, title, _TYPES[news.severity], body_format=self._format) as result:
            if result:
                return
            complaint = " ".join(entry.message for entry in result.logs()) or result.status.name.lower()
        # Apprise gives an HTTP status only in its log lines.
        status = re.search(r"error=(\d+)", complaint)
        failure = EventRejectedError if status and int(status[1]) in REJECTING_STATUSES else ConnectionError
        raise failure(f"{self._name} did not take it: {without_secrets(complaint, [self._secret])}")

    def _title_and_body(self, news: Notification) -> tuple[str, str]:
        # For a paging service, Apprise finds the incident to update or end by the title.
        title = news.incident if self._has_incidents else ""
        if self._reads_markdown:
            # Left to Apprise, a title would not be escaped, and the link would be broken by its escapes.
            parts = list(map(text_to_markdown, (news.title, news.detail)))
            parts.append(f"[Open the page]({news.link})" if news.link else "")
            return title, "\n\n".join(filter(None, parts))
        if self._has_incidents:
            return title, "\n".join(news.lines)
        return news.title, "\n".join(news.lines[1:]) or news.title

"""Events as HTTP requests."""

from .sink import WebhookSink

__all__ = ["WebhookSink"]

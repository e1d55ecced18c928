"""Notifications by chat, mail and paging services."""

from .sink import AppriseSink

__all__ = ["AppriseSink"]

"""Samples posted over HTTP, as JSON or as InfluxDB line protocol."""

from .source import HttpSource

__all__ = ["HttpSource"]

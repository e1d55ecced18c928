"""Samples from an MQTT broker, and events to one."""

from .sink import MqttSink
from .source import MqttSource

__all__ = ["MqttSink", "MqttSource"]

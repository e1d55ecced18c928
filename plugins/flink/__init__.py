"""streamdet as an operator for Apache Flink. It needs `apache-flink`, in an environment of its own."""

from .operator import detect

__all__ = ["detect"]

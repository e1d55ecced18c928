"""Where a daemon listens unless it is told otherwise."""

INGEST = "tcp://127.0.0.1:5555"
PUBLISH = "tcp://127.0.0.1:5556"
METRICS = "127.0.0.1:9464"

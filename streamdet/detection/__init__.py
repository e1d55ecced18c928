"""The `Detector`: its decisions, its alarms and their findings, and its snapshot."""

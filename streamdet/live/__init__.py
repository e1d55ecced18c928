"""Working with live streams from outside the daemon: sending, watching, recording, teaching, and the demo."""

"""What the commands do from outside the daemon: sending, watching, recording, teaching, and the demo."""

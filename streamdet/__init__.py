"""Change detection for sensor streams that keeps its false-alarm rate."""

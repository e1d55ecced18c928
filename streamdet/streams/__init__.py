"""One stream's order, decisions, clips and baseline, free of I/O and clocks, for the daemon and Flink."""

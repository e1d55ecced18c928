"""Samples and their channels, names, units and times. Files and messages follow the same rules."""

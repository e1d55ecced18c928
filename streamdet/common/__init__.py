"""What every part uses: array types, counters, the names of decisions, and safe files and text."""

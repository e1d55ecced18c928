"""Replaying recordings through a model: scores, tables and the report."""

"""Integrations that ship with streamdet, one per folder, found by entry points."""

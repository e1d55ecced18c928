"""Charts as SVG elements, for the live page and for the report of `evaluate` alike."""

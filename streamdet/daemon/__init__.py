"""The daemon. `server` runs it; `stream` is the logic of one stream, which needs nothing else from here."""

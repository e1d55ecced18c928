"""The HTTP port. `server` answers with a `scrape`, the `status` document, or one of the `pages`."""

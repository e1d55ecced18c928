"""The HTTP port: `server` answers requests with what the `reporter` gathers, and with the pages of `site`."""

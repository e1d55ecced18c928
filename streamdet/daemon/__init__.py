"""The daemon. `server` puts its parts together; docs/architecture.md follows a message through them."""

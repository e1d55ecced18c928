"""The state folder: its place and lock, the records in its database, and writing them off the loop."""

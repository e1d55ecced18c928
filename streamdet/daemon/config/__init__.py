"""The daemon's config. `schema` declares the keys, and `reading` reads and checks whatever is declared."""

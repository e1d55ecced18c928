"""How messages get in and events get out: the ZeroMQ sockets, who may use them, and sources and sinks."""

"""The ipc:// ingest socket, whose bytes are passed on to ZeroMQ so that a sender that hangs up loses none.

libzmq stops reading a connection whose queue is full. If the peer of a Unix socket closes meanwhile, libzmq
takes that for an error and discards what the kernel still holds (zeromq/libzmq#4660). The relay reads each
sender to its end, and then only shuts down its own writing, which libzmq meets after the last message.
"""

import contextlib
import select
import socket
from pathlib import Path

from streamdet.daemon.loop import Loop
from streamdet.daemon.transport.connections import is_affordable

_CHUNK_BYTES = 1 << 18


class _Link:
    """One sender's connection, and the one to ZeroMQ that stands for it."""

    def __init__(self, sender: socket.socket, inner: socket.socket) -> None:
        self.sender, self.inner = sender, inner
        self.unsent = b""
        """While there is any, the sender is not read, and so is held back."""


class Relay:
    """Listens at `path`, for the ZeroMQ socket at `inner_path`."""

    def __init__(self, path: Path, inner_path: Path, backlog: int, loop: Loop) -> None:
        self._inner_path = str(inner_path)
        self._links: dict[int, _Link] = {}
        """By the descriptors of both their sockets."""
        self._ungreeted: set[_Link] = set()
        """Those that ZeroMQ may have yet to accept."""
        self._listener = socket.socket(socket.AF_UNIX)
        try:
            path.unlink(missing_ok=True)
            self._listener.bind(str(path))
        except OSError:
            self._listener.close()
            raise
        self._listener.listen(backlog)
        self._listener.setblocking(False)
        # One descriptor for the loop to watch, however many senders there are.
        self._epoll = select.epoll()
        self._epoll.register(self._listener, select.EPOLLIN)
        loop.watch(self._epoll.fileno(), self._serve)

    @property
    def busy(self) -> bool:
        """Some bytes have not reached ZeroMQ yet."""
        return bool(self._epoll.poll(0)) or any(link.unsent for link in self._links.values())

    def _serve(self) -> None:
        for descriptor, events in self._epoll.poll(0):
            if (link := self._links.get(descriptor)) is None:
                if descriptor == self._listener.fileno():
                    self._accept()
                continue
            try:
                if descriptor == link.sender.fileno():
                    self._read_sender(link)
                elif events == select.EPOLLOUT:
                    self._write(link, link.unsent)
                else:
                    self._read_inner(link)
            except BlockingIOError:
                pass
            except OSError:
                self._drop(link)

    def _accept(self) -> None:
        """A sender that cannot be taken, as when no file can be opened, connects again by itself."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as on_failure:
            sender = on_failure.enter_context(self._listener.accept()[0])
            inner = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            # libzmq aborts the process if it cannot open a file for an ipc connection.
            if not is_affordable(inner.fileno() + 2 * (len(self._ungreeted) + 1)):
                return
            inner.setblocking(False)
            inner.connect(self._inner_path)
            sender.setblocking(False)
            on_failure.pop_all()
            self._ungreeted.add(link := _Link(sender, inner))
            for end in (sender, inner):
                self._links[end.fileno()] = link
                self._epoll.register(end, select.EPOLLIN)

    def _read_sender(self, link: _Link) -> None:
        try:
            data = link.sender.recv(_CHUNK_BYTES)
        except ConnectionResetError:
            data = b""
        if data:
            self._write(link, data)
        else:
            self._epoll.unregister(link.sender)
            link.inner.shutdown(socket.SHUT_WR)

    def _write(self, link: _Link, data: bytes) -> None:
        was_paused = bool(link.unsent)
        try:
            link.unsent = data[link.inner.send(data) :]
        except BlockingIOError:
            link.unsent = data
        if link.unsent and not was_paused:
            self._epoll.unregister(link.sender)
            self._epoll.modify(link.inner, select.EPOLLIN | select.EPOLLOUT)
        elif was_paused and not link.unsent:
            self._epoll.register(link.sender, select.EPOLLIN)
            self._epoll.modify(link.inner, select.EPOLLIN)

    def _read_inner(self, link: _Link) -> None:
        """ZeroMQ tells a sender only its short handshake, and then that it has read all and hangs up."""
        if data := link.inner.recv(_CHUNK_BYTES):
            self._ungreeted.discard(link)
            with contextlib.suppress(OSError):
                link.sender.send(data)
        else:
            self._drop(link)

    def _drop(self, link: _Link) -> None:
        self._ungreeted.discard(link)
        for end in (link.sender, link.inner):
            del self._links[end.fileno()]
            # A child process that is just starting still holds the socket, so closing would not do this.
            with contextlib.suppress(FileNotFoundError):
                self._epoll.unregister(end)
            end.close()

    def close(self) -> None:
        for link in set(self._links.values()):
            self._drop(link)
        self._epoll.close()
        self._listener.close()

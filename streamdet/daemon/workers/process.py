"""A worker process: it executes the commands that come over a socket, and ends when that closes."""

import gc
import signal
from typing import Union

from streamdet.daemon.children import answer_parent
from streamdet.daemon.workers.commands import Command, Gradual
from streamdet.daemon.workers.table import StreamTable


def main() -> None:
    # A service manager signals every process at once, but the main process still needs a last checkpoint.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    table = StreamTable()
    gc.freeze()
    answer_parent(Union[*Command.__subclasses__(), *Gradual.__subclasses__()], table.execute)


if __name__ == "__main__":
    main()

"""The taught models of a state folder, as the daemon reads them. `streamdet accept` writes them."""

import logging
from pathlib import Path

from streamdet.daemon.loading import read_model
from streamdet.daemon.logs import log
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.storage.database import STORAGE_ERRORS
from streamdet.daemon.storage.lessons import Index, index_path, read_index
from streamdet.errors import StreamdetError


class TaughtModels:
    """Where one is damaged, its streams go without their lessons, which hides no fault."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._seen: tuple[int, int] | None = None
        self.index = Index()
        self.files: dict[str, dict[str, str]] = {}
        """As `Index.models`, but only those that are loaded."""
        self.contents: dict[str, bytes] = {}
        """By file."""

    def refresh(self) -> bool:
        """Read the index if it has been replaced, and say whether it has."""
        if self._folder is None:
            return False
        try:
            path = index_path(self._folder)
            seen = (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None
            if seen == self._seen:
                return False
            self._seen = seen
            self.index = read_index(self._folder)
        except (StreamdetError, OSError) as error:
            self.index = Index()
            _report(error)
        return True

    def load(self, fingerprints: set[str]) -> None:
        """Load the taught models that were made from the models with these fingerprints."""
        files, contents = dict[str, dict[str, str]](), {}
        for fingerprint in fingerprints & self.index.models.keys():
            assert self._folder
            for stream, name in self.index.models[fingerprint].items():
                try:
                    path = index_path(self._folder).with_name(name)
                    contents[name] = self.contents.get(name) or read_model(path).content
                    files.setdefault(fingerprint, {})[stream] = name
                except StreamdetError as error:
                    _report(error, stream)
        self.files, self.contents = files, contents


def _report(error: Exception, stream: str = "") -> None:
    STORAGE_ERRORS.add(TOTALS, "damaged")
    log(logging.ERROR, "lessons_damaged", f"{error}; serving without those lessons", stream=stream or None)

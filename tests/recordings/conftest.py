import pytest

from streamdet.recordings import ReadOptions, read


@pytest.fixture
def read_text(tmp_path):
    """Save text or bytes as a file, and read it."""

    def save_and_read(content, like=None, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, ReadOptions(**options), like)

    return save_and_read

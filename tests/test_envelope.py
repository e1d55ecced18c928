import pytest

from streamdet.common.envelope import Envelope, sha256
from streamdet.errors import StorageError

every_layout = pytest.mark.parametrize(
    "layout",
    [
        {},
        {"checksum_last": True},
        {"format_bytes": 0},
        {"checksum": sha256, "magic": b"M", "format_bytes": 2},
    ],
)


@every_layout
def test_no_changed_or_lost_byte_goes_unnoticed(layout):
    envelope = Envelope(readers={1: bytes.decode}, **layout)
    sealed = envelope.seal(b"bearing", key=b"pump1")
    assert envelope.open(sealed, "it", key=b"pump1") == "bearing"
    flipped = [sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :] for at in range(len(sealed))]
    for damaged in [*flipped, *(sealed[:length] for length in range(len(sealed)))]:
        with pytest.raises(StorageError, match=r"^it (is damaged|has format)"):
            envelope.open(damaged, "it", key=b"pump1")
    with pytest.raises(StorageError, match="checksum"):
        envelope.open(sealed, "it", key=b"pump2")


def test_each_format_has_its_reader_and_a_newer_one_is_refused():
    old, new = Envelope(readers={1: bytes.decode}), Envelope(readers={1: bytes.decode, 2: int})
    assert [new.open(writer.seal(b"7"), "it") for writer in (old, new)] == ["7", 7]
    with pytest.raises(StorageError, match="format 2, from a newer streamdet"):
        old.open(new.seal(b"7"), "it")
    with pytest.raises(StorageError, match="it is damaged: invalid literal"):
        new.open(new.seal(b"seven"), "it")

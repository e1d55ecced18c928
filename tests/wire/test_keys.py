import pytest
import zmq

from streamdet.errors import InputError
from streamdet.wire.keys import Keys, generate


def test_a_pair_is_private_matches_and_is_never_overwritten(tmp_path):
    secret, public = generate(tmp_path / "pump.1")
    keys = Keys.load(secret, public)
    assert secret.stat().st_mode & 0o777 == 0o600
    assert zmq.curve_public(keys.secret) == keys.server
    assert keys.secret.decode() not in repr(keys)
    with pytest.raises(InputError, match="never overwritten"):
        generate(tmp_path / "pump.1")


def test_wrong_files_are_refused(tmp_path):
    secret, public = generate(tmp_path / "a")
    with pytest.raises(InputError, match="is a public key"):
        Keys.load(public, public)
    with pytest.raises(InputError, match="is a secret key"):
        Keys.load(secret, secret)
    for content in (b"", b"hello", b"\xff" * 40, b"#" * 40):
        public.write_bytes(content)
        with pytest.raises(InputError, match="does not hold a key"):
            Keys.load(secret, public)
    secret.chmod(0o644)
    with pytest.raises(InputError, match="chmod 600"):
        Keys.load(secret, public)

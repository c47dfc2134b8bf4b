import stat

import pytest

from edgeid.serialization.atomic import open_atomic_writer, write_atomically


def test_write_replaces_file_with_private_mode(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    write_atomically(path, b"new")
    assert path.read_bytes() == b"new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_interrupted_write_keeps_old_content_and_no_temporary_file(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), open_atomic_writer(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_write_error_names_target_path(tmp_path):
    with pytest.raises(FileNotFoundError) as raised:
        write_atomically(path := tmp_path / "missing" / "file", b"")
    assert raised.value.filename == str(path)

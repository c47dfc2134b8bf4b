import pytest

from edgeid.errors import EdgeidError
from edgeid.serialization.output_paths import validate_output_file


@pytest.mark.parametrize("content", [b"", b"study,exhibit", "study,é".encode("utf-8-sig")])
def test_empty_file_or_file_of_same_type_may_be_replaced(tmp_path, content):
    (tmp_path / "output").write_bytes(content)
    validate_output_file(tmp_path / "output", b"study,", "a table")


def test_other_file_types_are_refused(tmp_path):
    (tmp_path / "take.wav").write_bytes(b"RIFF")
    (tmp_path / "link").symlink_to(tmp_path / "take.wav")
    for path in (tmp_path, *tmp_path.iterdir()):
        with pytest.raises(EdgeidError, match="exists and is not a table"):
            validate_output_file(path, b"study,", "a table")

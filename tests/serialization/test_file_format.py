import pytest

from edgeid.errors import EdgeidError
from edgeid.serialization.file_format import FileFormat, NewerFormatError, return_unchanged


def make_format(readers):
    return FileFormat(b"SAMPLE", "a sample", "write it again", readers)


VERSION_1 = make_format({1: (int, return_unchanged)})
VERSION_2 = make_format({1: (int, str), 2: (str, return_unchanged)})


def test_deserialize_migrates_older_version():
    assert VERSION_2.deserialize(VERSION_1.serialize(7), "file") == "7"


def test_deserialize_rejects_newer_version():
    with pytest.raises(NewerFormatError, match="version 2, expected at most 1"):
        VERSION_1.deserialize(VERSION_2.serialize("7"), "file")


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (b"", "is not a sample"),
        (VERSION_1.serialize(7)[:-1], "truncated"),
        (VERSION_1.serialize("text"), "malformed"),
    ],
    ids=["empty", "truncated", "wrong_type"],
)
def test_deserialize_rejects_invalid_data(data, expected_message):
    with pytest.raises(EdgeidError, match=expected_message) as raised:
        VERSION_1.deserialize(data, "file")
    assert (raised.value.code, raised.value.hint) == ("invalid_file", "write it again")

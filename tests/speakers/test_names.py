import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from edgeid.errors import EdgeidError
from edgeid.speakers.names import (
    clean_name,
    decode_directory_name,
    encode_directory_name,
    get_name_key,
)


def test_clean_name_normalizes_whitespace_and_accents():
    assert clean_name(" Zoe\u0308\u200b \t Obi ") == "Zoë Obi"


@pytest.mark.parametrize("text", ["", " ", "\u200d", "a\0b", "\ud800", "x" * 61], ids=ascii)
def test_clean_name_rejects_invalid_text(text):
    with pytest.raises(EdgeidError) as raised:
        clean_name(text)
    assert raised.value.code == "invalid_name"


def test_name_key_ignores_case_and_joiners_but_not_accents():
    assert get_name_key("ZO\u200dË") == get_name_key("zoë") != get_name_key("zoe")


@given(st.text("a./\\%2F_@", min_size=1))
@example("..")
def test_directory_name_round_trips_as_one_visible_path_component(name):
    directory_name = encode_directory_name(name)
    assert "/" not in directory_name
    assert not directory_name.startswith(".")
    assert decode_directory_name(directory_name) == name

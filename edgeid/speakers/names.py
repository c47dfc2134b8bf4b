"""Speaker names: normalization, comparison, and encoding as directory names."""

import re
import unicodedata
from urllib.parse import unquote

from edgeid.errors import EdgeidError

MAX_NAME_LENGTH = 60  # at four bytes per character, this still fits in a directory name
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")  # controls and surrogates
# Zero-width spaces, soft hyphens and bidirectional marks, which pasted text often contains.
_FORMAT_CHARS = re.compile(r"[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
# Joiners and variation selectors affect Persian, Indic scripts and emoji, but are not compared.
_JOINERS = re.compile(r"[\u034f\u180e\u200c\u200d\ufe00-\ufe0f]")


def clean_name(text: str) -> str:
    """Return the stored form of `text`: NFC, because macOS file names decompose accents."""
    name = _normalize_text(_FORMAT_CHARS.sub("", text))
    if _UNPRINTABLE.search(name) or not strip_invisible(name) or len(name) > MAX_NAME_LENGTH:
        raise EdgeidError(
            f"{text[:80]!r} cannot be a name: expected 1 to {MAX_NAME_LENGTH} printable characters",
            hint="choose another name",
            code="invalid_name",
        )
    return name


def get_name_key(name: str) -> str:
    """Return the key by which names are compared. Zoë, zoë and ZOË have the same key."""
    return strip_invisible(clean_name(name)).casefold()


def strip_invisible(text: str) -> str:
    return _normalize_text(_JOINERS.sub("", _FORMAT_CHARS.sub("", text)))


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def encode_directory_name(name: str) -> str:
    """Percent-encode only path separators, `%`, and a prefix that would hide the directory."""
    return re.sub(r"[/\\%]|\A[._@]", lambda match: f"%{ord(match[0]):02X}", name)


def decode_directory_name(directory_name: str) -> str:
    return re.sub(r"%(2F|5C|25|2E|5F|40)", lambda match: unquote(match[0]), directory_name)

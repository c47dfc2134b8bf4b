"""Checks an output path, so that a command fails before its work and replaces only its own type."""

import os
from codecs import BOM_UTF8
from pathlib import Path

from edgeid.errors import EdgeidError
from edgeid.serialization.paths import is_directory, is_regular_file, path_exists


def validate_output_file(path: Path, signature: bytes, description: str) -> None:
    """Raise unless `path` can be written, and is new, empty, or starts with `signature`.

    `description` is the output's file type, with its article: "an edgeid bundle".
    """
    if not path_exists(path):
        _require_writable_directory(path.parent, path)
        return
    if is_regular_file(path):
        with path.open("rb") as file:
            header = file.read(len(BOM_UTF8 + signature))
        if not header or header.removeprefix(BOM_UTF8).startswith(signature):
            _require_writable_directory(path.parent, path)
            return
    raise EdgeidError(
        f"cannot write {path}: it exists and is not {description}",
        hint="choose another output path, or move it away",
        code="output_exists",
    )


def validate_output_directory(path: Path) -> None:
    """Raise unless `path` is a writable directory, or can be created with its parents."""
    ancestor = next(filter(path_exists, [path, *path.parents]), path)
    _require_writable_directory(ancestor, path)


def _require_writable_directory(directory: Path, output_path: Path) -> None:
    if not is_directory(directory):
        cause = "is not a directory" if path_exists(directory) else "does not exist"
    elif not os.access(directory, os.W_OK):
        cause = "is not writable"
    else:
        return
    raise EdgeidError(
        f"cannot write {output_path}: {'it' if directory == output_path else directory} {cause}",
        hint="choose an output path in an existing, writable directory",
        code="invalid_argument",
    )

"""Tells a home or a workshop who is speaking. docs/python.md describes the names below."""

from importlib import import_module
from typing import TYPE_CHECKING

from edgeid.version import __version__ as __version__

if TYPE_CHECKING:
    from edgeid.api import Recognizer, Stream
    from edgeid.diarization.pipeline import Labelling
    from edgeid.errors import EdgeidError
    from edgeid.streaming.events import Event, Identity

__all__ = ["EdgeidError", "Event", "Identity", "Labelling", "Recognizer", "Stream"]


def __getattr__(name: str) -> object:
    # The command must limit BLAS to one thread before numpy loads, so nothing loads it here.
    if name not in __all__:
        raise AttributeError(f"module 'edgeid' has no attribute {name!r}")
    return getattr(import_module("edgeid.api"), name)

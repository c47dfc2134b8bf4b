"""Records how a model was made."""

import hashlib
import subprocess
from pathlib import Path

import msgspec

from edgeid.scoring.model import TrainingRun
from edgeid.serialization.paths import path_exists
from edgeid.version import __version__
from edgeid_trainer.recipe import Recipe

_CHECKOUT = Path(__file__).parents[3]


def describe_run(recipe: Recipe, teacher_onnx: bytes | None = None) -> TrainingRun:
    teacher_sha256 = hashlib.sha256(teacher_onnx).hexdigest() if teacher_onnx else None
    recipe_json = msgspec.json.encode(recipe).decode()
    return TrainingRun(__version__, _find_commit(), recipe_json, teacher_sha256)


def _find_commit() -> str | None:
    """Return the commit of the running code, with "-dirty" if it has uncommitted changes."""
    if not path_exists(_CHECKOUT / ".git"):
        return None
    command = "git describe --always --dirty --abbrev=12 --exclude='*'"
    result = subprocess.run(command, shell=True, cwd=_CHECKOUT, capture_output=True, text=True)
    return result.stdout.strip() or None

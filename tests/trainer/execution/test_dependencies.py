import pytest

from edgeid_trainer.execution.dependencies import SourceSnapshot

SOURCES = {
    "app.__init__": "import app.unrelated",
    "app.stage": "import numpy\nfrom app.dsp import RATE, filters\ndef run():\n    import app.lazy",
    "app.dsp.__init__": "RATE = 16_000",
    "app.dsp.filters": "from .windows import hann",
    "app.dsp.windows": "import app.stage\ndef hann():\n    return 1",
    "app.lazy": "",
    "app.unrelated": "",
}


def hash_stage(overrides=None):
    sources = {name: code.encode() for name, code in (SOURCES | (overrides or {})).items()}
    return SourceSnapshot(sources).hash_dependencies("app.stage")


@pytest.mark.parametrize("module", SOURCES)
def test_hash_changes_only_when_dependency_is_edited(module):
    is_dependency = module not in ("app.__init__", "app.unrelated")
    edited_hash = hash_stage({module: SOURCES[module] + "\nLIMIT = 2"})
    assert (edited_hash != hash_stage()) == is_dependency


def test_hash_ignores_comments_docstrings_and_layout():
    code = '"""Module."""\nimport app.stage  # comment\n\ndef hann( ):\n  """Window."""\n  return 1'
    assert hash_stage({"app.dsp.windows": code}) == hash_stage()


def test_snapshot_ignores_later_edits(tmp_path):
    (package := tmp_path / "app").mkdir()
    (package / "stage.py").write_text("LIMIT = 1")
    first, second = (SourceSnapshot.from_packages([package]) for _ in range(2))
    original_hash = first.hash_dependencies("app.stage")
    (package / "stage.py").write_text("LIMIT = 2")
    assert second.hash_dependencies("app.stage") == original_hash
    assert SourceSnapshot.from_packages([package]).hash_dependencies("app.stage") != original_hash

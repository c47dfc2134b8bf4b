import os
from contextlib import redirect_stdout

import pytest
import soundfile

from edgeid.cli.label import label_files
from edgeid.cli.main import build_parser
from tests.support.corpus import RATE


@pytest.fixture
def label_into(tmp_path, monkeypatch):
    """Return a function that labels a silent file twice, with standard output on a descriptor."""
    monkeypatch.setenv("EDGEID_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.delenv("EDGEID_CONFIG", raising=False)
    soundfile.write(path := str(tmp_path / "é.wav"), [0.0] * RATE, RATE)

    def run_label(descriptor):
        with open(descriptor, "w", encoding="utf-8") as output, redirect_stdout(output):
            label_files(build_parser().parse_args(["label", "--format", "csv", path, path]))

    return run_label


def test_csv_has_byte_order_mark_only_at_the_start_of_a_file(label_into, tmp_path):
    header = "file,start,end,seconds,speaker\n"
    for _ in range(2):
        label_into(os.open(tmp_path / "out.csv", os.O_CREAT | os.O_WRONLY | os.O_APPEND))
    assert (tmp_path / "out.csv").read_text("utf-8") == "\ufeff" + 2 * header

    read_descriptor, write_descriptor = os.pipe()
    label_into(write_descriptor)
    with open(read_descriptor, encoding="utf-8") as pipe:
        assert pipe.read() == header

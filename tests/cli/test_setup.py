import pytest

from edgeid.cli.main import build_parser
from edgeid.cli.setup import run_setup
from edgeid.config.settings import load_settings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_setup_edits_the_settings_file_in_place(tmp_path, monkeypatch, encoding):
    text = "device: hall # Zoë's\nmqtt:\n  url: mqtt://127.0.0.1:1\n  home_assistant: off\n"
    (target := tmp_path / "dotfile.yaml").write_text(text, encoding)
    target.chmod(0o640)
    (tmp_path / "settings.yaml").symlink_to(target)
    monkeypatch.setenv("EDGEID_CONFIG", str(tmp_path / "settings.yaml"))
    monkeypatch.setenv("EDGEID_DATA_DIR", str(tmp_path / "data"))
    flags = "--yes --no-test --model none --device study --broker 127.0.0.1:2"
    run_setup(build_parser().parse_args(["setup", *flags.split()]))
    expected = text.replace("hall", "study").replace("mqtt://127.0.0.1:1", "mqtt://127.0.0.1:2")
    assert target.read_text(encoding) == expected
    assert target.stat().st_mode & 0o777 == 0o640
    assert load_settings().device == "study"

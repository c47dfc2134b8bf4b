"""The manual's links, commands, settings and code."""

import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from edgeid.cli import main
from edgeid.config.settings import Settings
from edgeid.config.yaml_file import read_yaml
from edgeid_trainer.cli import main as trainer_main
from edgeid_trainer.recipe import Recipe
from tests.support.processes import Daemon, kill_process, wait_until

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def find_code_blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def find_anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_commands_and_settings_are_valid(page, tmp_path):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in find_anchors(target)), (file, anchor)
    parsers = {"edgeid": main.build_parser(), "edgeid-train": trainer_main.build_parser()}
    for command in re.findall(r"^edgeid.*", "".join(find_code_blocks(page, "sh")), re.MULTILINE):
        program, *arguments = shlex.split(command, comments=True)
        parsers[program].parse_args(arguments)
    for text in (text for text in find_code_blocks(page, "yaml") if not text.startswith("- alias")):
        (tmp_path / "example.yaml").write_text(text)
        read_yaml(tmp_path / "example.yaml", Recipe if page.stem == "training" else Settings)


def test_install_command_names_supported_python_version():
    """It may lag behind .python-version, so that moving to a newer Python changes one file."""
    [version] = re.findall(r"uv tool install --python (\S+)", (ROOT / "README.md").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert Version(version) in SpecifierSet(project["requires-python"])
    assert Version(version) <= Version((ROOT / ".python-version").read_text())


def test_documented_subscriber_prints_each_turn_once(enrolled_device, broker, save_clip):
    broker.start()
    enrolled_device.write_settings(mqtt={"url": broker.url})
    [code] = find_code_blocks(ROOT / "docs/mqtt.md", "python")
    subscriber = Daemon([sys.executable, "-c", code.replace("1883", str(broker.port))], None)
    enrolled_device.callback(kill_process, subscriber.process)
    wait_until(
        lambda: (
            enrolled_device("run", "--publish", "--input", save_clip("Ada")) and subscriber.lines
        )
    )
    enrolled_device("run", "--publish", "--input", save_clip("Ben"))
    wait_until(lambda: "Ben is speaking\n" in subscriber.lines)
    subscriber.stop()
    assert subscriber.lines[-2:] == ["Ada is speaking\n", "Ben is speaking\n"]

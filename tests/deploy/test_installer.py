"""The scripts in deploy/, with stubs for the system's programs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.shell import write_script

ROOT = Path(__file__).parents[2]
DEVELOPMENT_VERSION = (ROOT / ".python-version").read_text().strip()

# `-m venv DIR` creates stubs for the programs in a virtual environment.
PYTHON_STUB = """
[ "$1" != --version ] || exec echo "Python {version}"
mkdir -p "$3/bin" && cp "$STUBS"/venv/* "$3/bin" && echo "$0" >"$3/base_python"
"""
UV_STUB = """
for version; do :; done
python=$UV_PYTHON_INSTALL_DIR/python$version
[ "$2" != find ] || exec echo "$python"
mkdir "$UV_PYTHON_INSTALL_DIR" && cp "$STUBS/python" "$python"
"""


class MockSystem:
    """A directory that a copy of install.sh treats as the root of a booted system."""

    def __init__(self, directory, python_version, codename="bookworm", word_size=64):
        self.root, self.stubs = directory / "root", directory / "stubs"
        self.install_directory = self.root / "opt/edgeid"
        self.command_log = directory / "commands.log"
        self.command_log.touch()
        for path in ("etc/systemd/system", "run/systemd/system", "usr/local/bin"):
            (self.root / path).mkdir(parents=True)
        (self.root / "etc/os-release").write_text(f"VERSION_CODENAME={codename}\n")
        if python_version:
            self.set_python_version(python_version)
        log_command = f'echo "$(basename "$0") $*" >>{self.command_log}'
        stubs = dict.fromkeys(("apt-get", "systemctl", "venv/pip"), log_command) | {
            "id": "echo 0",
            "getconf": f"echo {word_size}",
            # The user `edgeid` does not exist here.
            "install": f"exec {shutil.which('install')} $(echo $* | sed 's/-[og] edgeid//g')",
            "python": PYTHON_STUB.format(version=DEVELOPMENT_VERSION),
            "venv/uv": UV_STUB,
            "venv/python": "true",
            "venv/edgeid": "true",
        }
        for name, body in stubs.items():
            write_script(self.stubs / name, body)
        self._installer = self._copy_source(directory / "source")

    def _copy_source(self, source_directory):
        for name in ("deploy", "systemd"):
            shutil.copytree(ROOT / name, source_directory / name)
        for name in ("pyproject.toml", ".python-version"):
            shutil.copy(ROOT / name, source_directory)
        for script in (source_directory / "deploy/install.sh", source_directory / "deploy/edgeid"):
            system_path = r"(?<![\w}])(?=/(?:etc|opt|run|usr|var)/)"
            script.write_text(re.sub(system_path, str(self.root), script.read_text()))
        return source_directory / "deploy/install.sh"

    def set_python_version(self, version):
        write_script(self.root / "usr/bin/python3", PYTHON_STUB.format(version=version))

    def run_installer(self, *arguments):
        self.command_log.write_text("")
        environment = {"PATH": f"{self.stubs}:{os.defpath}", "STUBS": self.stubs}
        return subprocess.run(
            ["/bin/sh", self._installer, *arguments],
            env=environment,
            capture_output=True,
            text=True,
        )

    def get_base_python(self):
        return Path((self.install_directory / "current/base_python").read_text().strip())

    def list_files(self):
        return sorted(self.root.rglob("*"))


@pytest.mark.parametrize("word_size", [32, 64])
def test_installer_uses_supported_system_python(tmp_path, word_size):
    system = MockSystem(tmp_path, "3.13.5", "trixie", word_size)
    assert system.run_installer().returncode == 0
    assert system.get_base_python() == system.root / "usr/bin/python3"
    assert ("--no-deps" in system.command_log.read_text()) == (word_size == 32)


def test_installer_accepts_system_where_apt_provides_supported_python(tmp_path):
    system = MockSystem(tmp_path, None, "trixie")
    write_script(system.stubs / "apt-cache", "echo '  Candidate: 3.13.5-1'")
    write_script(
        system.stubs / "apt-get", f'install -D "$STUBS/python" {system.root}/usr/bin/python3'
    )
    assert system.run_installer().returncode == 0
    assert system.get_base_python() == system.root / "usr/bin/python3"


def test_installer_downloads_python_on_64_bit_bookworm(tmp_path):
    system = MockSystem(tmp_path, "3.11.2")
    assert system.run_installer().returncode == 0
    assert system.get_base_python().is_relative_to(system.install_directory)
    assert system.get_base_python().name == f"python{DEVELOPMENT_VERSION}"


@pytest.mark.parametrize(
    ("python_version", "codename", "word_size"),
    [("3.11.2", "bookworm", 32), ("3.9.2", "bullseye", 64)],
)
def test_installer_exits_without_changes_on_unsupported_system(
    tmp_path, python_version, codename, word_size
):
    system = MockSystem(tmp_path, python_version, codename, word_size)
    original_files = system.list_files()
    result = system.run_installer()
    assert result.returncode == 1
    [error_line] = result.stderr.splitlines()
    assert python_version in error_line
    assert system.command_log.read_text() == ""
    assert system.list_files() == original_files


@pytest.mark.parametrize("failing_program", ["uv", "pip", "edgeid"])
def test_failed_upgrade_keeps_previous_version_running(tmp_path, failing_program):
    system = MockSystem(tmp_path, "3.11.2")
    assert system.run_installer().returncode == 0
    original_files = system.list_files()
    write_script(system.stubs / "venv" / failing_program, "exit 1")
    assert system.run_installer().returncode == 1
    assert system.list_files() == original_files
    assert "systemctl" not in system.command_log.read_text()


def test_upgrade_deletes_downloaded_python_once_system_python_is_supported(tmp_path):
    system = MockSystem(tmp_path, "3.11.2")
    system.run_installer()
    downloaded_python = system.get_base_python()
    system.set_python_version("3.13.5")
    assert system.run_installer().returncode == 0
    assert downloaded_python not in system.list_files()
    assert system.command_log.read_text().endswith("systemctl start edgeid\n")


def test_uninstall_deletes_downloaded_python_and_keeps_data(tmp_path):
    system = MockSystem(tmp_path, "3.11.2")
    assert system.run_installer().returncode == 0
    state_path = system.root / "var/lib/edgeid/state"
    state_path.touch()
    assert system.run_installer("--uninstall").returncode == 0
    assert system.install_directory not in system.list_files()
    assert state_path in system.list_files()


def test_32_bit_requirements_exclude_64_bit_only_packages():
    script = ROOT / "deploy/requirements_32_bit.py"
    requirements = subprocess.check_output([sys.executable, script], text=True)
    package_names = set(re.findall(r"^[\w-]+", requirements, re.MULTILINE))
    assert {"av", "numpy", "sounddevice", "paho-mqtt"} <= package_names
    assert not package_names & {"huggingface-hub", "onnx", "onnxruntime", "amqtt"}


def test_wrapper_preserves_download_variables_through_sudo(tmp_path):
    write_script(tmp_path / "id", "echo 1000")
    write_script(tmp_path / "sudo", 'echo "$1"')
    command = ["/bin/sh", ROOT / "deploy/edgeid", "model", "add", "campplus"]
    output = subprocess.check_output(command, env={"PATH": tmp_path}, text=True)
    option, variables = output.split("=")
    assert option == "--preserve-env"
    assert {"HF_ENDPOINT", "https_proxy", "HTTPS_PROXY", "no_proxy"} <= set(variables.split(","))

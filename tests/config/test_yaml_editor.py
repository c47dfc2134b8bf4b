from itertools import product
from pathlib import Path

import pytest
from msgspec.structs import replace

from edgeid import EdgeidError
from edgeid.config.settings import MicrophoneSettings, MqttSettings, Settings
from edgeid.config.yaml_editor import update_yaml
from edgeid.config.yaml_file import parse_yaml

PATH = Path("/etc/edgeid/settings.yaml")
COMMENTED_FILE = """\
# The hall.
mqtt:   # the hub
    url:      'mqtt://old'   # its address
    username: me
    # Rotated yearly.
    password: hunter2  # secret
    home_assistant: no

device: 007
microphone:
#   name: USB
min_confidence: .95
---
"""
LAYOUTS = [
    "",
    "{}",
    "# no newline",
    COMMENTED_FILE,
    "\ufeff" + COMMENTED_FILE.replace("\n", "\r\n"),
    "\ufeffmqtt:\n  url: mqtt://h\ndevice:",
    (Path(__file__).parents[2] / "deploy/settings.yaml").read_text(),
    "---\n  device: # unset\n  mqtt: null # none\n  microphone: ~\n...\n",
    "microphone:\n  name: >-\n    USB\n    Audio\n\n# next\nmqtt:\n  url: mqtt://h",
    "microphone: {name: a, channel: 1} # one\nmqtt: {username: me, url: 'mqtt://h'} # two\n",
    '{\n  "mqtt": {"url": "mqtt://h"}, # one\n  "microphone": null # two\n}\n',
    "mqtt: {\n  url: mqtt://h, # one\n  username: me # two\n}\nmicrophone: {}",
]


def update(text, **changes):
    return update_yaml(text, PATH, replace(parse_yaml(text, PATH, Settings), **changes))


def test_update_changes_only_the_lines_that_differ():
    mqtt = MqttSettings("mqtt://new", "me", password_file=Path("/p"), home_assistant=False)
    expected = (
        COMMENTED_FILE.replace("'mqtt://old'", "mqtt://new")
        .replace("password: hunter2  ", "")
        .replace("no\n", "no\n    password_file: /p\n")
        .replace("microphone:\n", "microphone:\n  channel: 2\n")
        .replace("---", "trusted_key_file: /k\n---")
    )
    changes = {"microphone": MicrophoneSettings(channel=2), "trusted_key_file": Path("/k")}
    assert update(COMMENTED_FILE, mqtt=mqtt, **changes) == expected


@pytest.mark.parametrize("text", LAYOUTS, ids=range(len(LAYOUTS)))
def test_update_keeps_comments_and_line_endings_in_any_layout(text):
    assert update(text) == text
    comments = [line[line.index("#") :] for line in text.splitlines() if "#" in line]
    brokers = [None, MqttSettings("mqtt://[::1]"), MqttSettings("mqtt://h", "*a, 'b' #c")]
    for mqtt, name in product(brokers, [None, "null", "Zoë: (hw:1,0)"]):
        target = Settings("no", mqtt=mqtt, microphone=MicrophoneSettings(name=name))
        new_text = update_yaml(text, PATH, target)
        assert parse_yaml(new_text, PATH, Settings) == target
        assert all(comment in new_text for comment in comments)
        assert new_text.count("\r\n") == (new_text.count("\n") if "\r" in text else 0)


def test_update_refuses_to_change_other_keys_through_an_anchor():
    text = "device: &room hall\nmicrophone:\n  name: *room\n"
    with pytest.raises(EdgeidError, match="was not changed"):
        update(text, device="study")

import msgspec
import pytest
import yaml

from edgeid import EdgeidError
from edgeid.config.settings import PageSettings, Satellite, Settings, load_settings
from edgeid.config.yaml_file import read_yaml

SATELLITE_PREFIX = "satellites:\n  speech_to_text: tcp://h:1\n  ports:\n    hall: "


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "settings.yaml").write_text(text, encoding)
        return read_yaml(tmp_path / "settings.yaml", Settings)

    return write_and_load


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("devise: a", "line 1: unknown key 'devise'; did you mean 'device'"),
        ("mqtt:\n  url: mqtt://h\n  pasword: x", "line 3: unknown key 'mqtt.pasword'.*'password'"),
        ("url: mqtt://h", "indented under 'mqtt'"),
        ("device: a/b", "'device'.*letters"),
        ("device: a\ndevice: b", "twice"),
        ("satellites:\n  ports:\n    a: 1\n    a: 2", "line 4: key 'a' appears twice"),
        (
            SATELLITE_PREFIX + "{port: 2, alow: enrolled}",
            "line 4: .*'satellites.ports.hall.alow'.*'allow'",
        ),
        (
            SATELLITE_PREFIX + "{port: 2, allow: Ada}",
            "'satellites.ports.hall.allow'.*a list of names",
        ),
        (SATELLITE_PREFIX + "{port: 2, allow: []}", "a list of names"),
        (SATELLITE_PREFIX + "{port: 2, allow: ['']}", "'satellites.ports.hall.allow' has no value"),
        (SATELLITE_PREFIX + "{allow: enrolled}", "needs the key 'port'"),
        (SATELLITE_PREFIX + "{port: 2, when_unsure: block}", "while allow is anyone"),
        (SATELLITE_PREFIX + "{port: 2, allow: enrolled, when_failed: yes}", "one of block, pass"),
        (SATELLITE_PREFIX + "{port: 2, template: '{name} spoke'}", "template must contain"),
        (SATELLITE_PREFIX + "{port: 2, template: '{speaker}: {text}'}", "template must contain"),
        (SATELLITE_PREFIX + "{port: 2}\n    study: 2", "duplicate"),
        (SATELLITE_PREFIX + "2\n  allow: enrolled", "indented under a name in 'ports'"),
        ("page:\n  enabled: 2024-13-45", "true or false"),
        ("device: &a {b: *a}", "the value of 'device' is not valid"),
        pytest.param("device: " + "[" * 5000, "too deeply", id="deep"),
        pytest.param("#" * 200_000, "over 100 kB", id="large"),
        ("min_confidence: 80", "'min_confidence'.*0.5"),
        ("microphone:\n  channel: left", "'microphone.channel'.*whole number"),
        ("mqtt: mqtt://h", "'url: ...'"),
        ("mqtt:\n  url: http://h", "'mqtt.url'.*mqtts://"),
        ("mqtt:\n  url: mqtt://h:99999", "'mqtt'.*port must be from 1"),
        ("mqtt:\n  username: me", "needs the key 'url'"),
        ("mqtt:\n  url: mqtt://h\n  ca_file: ca.pem", "use mqtts://"),
        ("mqtt:\n\turl: mqtt://h", "line 2.*spaces"),
        ("mqtt:\n  url: mqtt://h:0", "port must be from 1"),
        ("satellites: {speech_to_text: 'tcp://h:99999', ports: {a: 1}}", "port must be from 1"),
        (SATELLITE_PREFIX + "1\n    study: 70000", "line 5: .*ports.study'.* from 1 to 65535"),
        (SATELLITE_PREFIX + "\n      allow:\n      - Ada\n        - Ben", "line 6: a list item"),
        ("device: a\n---\nengine: fused", "line 3: a second document"),
        ("device: 'a\n\nengine: fused\n", "line 1: the YAML syntax"),
        ("device: a\n\0", "line 2: found a control character"),
        ("min_confidence: nan", "from 0.5"),
        ("microphone: {name: [a]}", "'microphone.name' is not valid; use text"),
        ("trusted_key_file: {a: b}", "'trusted_key_file' is not valid; use text"),
    ],
)
def test_invalid_settings_report_cause_and_hint(load, text, expected):
    with pytest.raises(EdgeidError, match=expected):
        load(text)


@pytest.mark.parametrize("text", ["007", "no", "1e3", "2024-01-02"])
def test_string_values_are_not_implicitly_typed(load, text):
    settings = load(f"device: {text}\nmqtt:\n  url: mqtt://h\n  username: me\n  password: {text}")
    assert settings.device == settings.mqtt.password == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_are_accepted(load, encoding):
    assert load("device: hall\r\nmqtt:\r\n", encoding) == Settings(device="hall")


def test_unreadable_settings_file_is_named_as_such(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEID_CONFIG", str(tmp_path))
    with pytest.raises(EdgeidError, match=f"cannot read the settings file {tmp_path}: Is a dir"):
        load_settings()


def test_paths_are_relative_to_the_file(load, tmp_path):
    mqtt = load("mqtt:\n  url: mqtts://h\n  ca_file: ca.pem").mqtt
    assert (mqtt.ca_file, mqtt.port) == (tmp_path / "ca.pem", 8883)


def test_satellite_port_or_mapping_round_trips(load):
    settings = load(
        SATELLITE_PREFIX + "2\n    study: {port: 3, allow: [007, no], cut_other_voices: on}"
    )
    assert settings.satellites.by_name == {
        "hall": Satellite(2),
        "study": Satellite(3, ["007", "no"], cut_other_voices=True),
    }
    assert load(yaml.safe_dump(msgspec.to_builtins(settings))) == settings


@pytest.mark.parametrize("value", ["", "  # - Ada", " null", " ~", " ''", " []", " {}", " [~]"])
@pytest.mark.parametrize(
    "keys",
    [
        "min_confidence",
        "trusted_key_file",
        "microphone.enabled",
        "mqtt.password",
        "mqtt.password_file",
        "mqtt.ca_file",
        "mqtt.home_assistant",
        "page.host",
        "page.cert_file",
        "satellites.host",
        "satellites.ports.hall.allow",
        "satellites.ports.hall.when_unsure",
        "satellites.ports.hall.cut_other_voices",
    ],
)
def test_empty_guard_is_an_error(load, keys, value):
    lines = [f"{'  ' * depth}{key}:" for depth, key in enumerate(keys.split("."))]
    with pytest.raises(EdgeidError, match=f"'{keys}' (has no value|is not valid)"):
        load("\n".join(lines) + value)


def test_empty_sections_and_harmless_keys_take_their_defaults(load):
    assert load("device:\nengine:\nmicrophone:\n  name:\nmqtt:\n  # url: a\npage:") == Settings()


@pytest.mark.parametrize(
    "line",
    [
        *(f"password: {prefix}Winter" for prefix in ("!secret ", "!!", "!a!", *"!&*@%`#|>[{'\"")),
        *(f"password: {value}" for value in ("&a Winter", "[Winter]", "{Winter}", "Winter: 1")),
        *(f"password: {value}" for value in ('"\\Winter"', '"Winter\\0"', "“Winter”")),
        "password:Winter",
        "password=Winter: 1",
        "url: mqtt://me:Winter@h",
        "url: mqtt://me:Winter",
        "url: mqtt://h?password=Winter",
        "{url: 'mqtt://h', password:Winter}",
        "{url: 'mqtt://h', password: a,Winter}",
    ],
)
def test_misread_password_is_refused_and_not_echoed(load, line):
    other_lines = "" if "url" in line else "  url: mqtt://h\n  username: me\n"
    with pytest.raises(EdgeidError) as raised:
        load(f"mqtt:\n{other_lines}  {line}\n")
    assert "Winter" not in str(raised.value).partition("settings.yaml")[2]


@pytest.mark.parametrize("password", ["!Winter", "&Winter", "*Winter", "#1 \xa0", "“a”", "null"])
def test_quoted_password_is_read_verbatim(load, password):
    text = f"mqtt:\n  url: mqtt://h\n  username: me\n  password: '{password}'"
    assert load(text).mqtt.password == password


@pytest.mark.parametrize(
    "text",
    [
        "min_confidence: .95\nengine: fused\npage: {port: 80}\n---\n",
        "---\nmin_confidence: +95e-2\nengine: Fused\npage: {port: 080}\n...\n",
        "min_confidence:\t'0.95'\t\n\t\nengine:\xa0fused\xa0\npage:\n\xa0\xa0port: 80.0",
        "min_confidence: !!float 0.95\nengine: >\n  fused\npage:\n  <<: {port: 80}",
    ],
)
def test_equivalent_spellings_give_the_same_settings(load, text):
    assert load(text) == Settings(engine="fused", min_confidence=0.95, page=PageSettings(port=80))


def test_satellites_share_rules_through_anchors(load):
    text = "&rules {port: 2, allow: [&owner Ada]}\n    a: {<<: *rules, port: 3}\n"
    satellites = load(SATELLITE_PREFIX + text + "    b: {port: 4, allow: [*owner]}").satellites
    assert list(satellites.by_name.values()) == [Satellite(port, ["Ada"]) for port in (2, 3, 4)]

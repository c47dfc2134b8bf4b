"""Builds the Home Assistant discovery message for a device and its entities.

A speaker's name appears only in an entity's name and default entity id: never in a topic, a unique
id or a template.
"""

from collections.abc import Iterable

import msgspec

from edgeid.mqtt.topics import build_topic
from edgeid.operations.results import SpeakerInfo
from edgeid.version import __version__

BIRTH_TOPIC = "homeassistant/status"
REGISTRY_FILE_NAME = "home-assistant.json"  # in the data directory; see entity_registry.py

type Entity = dict[str, object]  # an entity with only the "platform" key is a removal
type Entities = dict[str, Entity]  # by id

# By the `Status` field that each one shows.
_DIAGNOSTIC_SENSORS: Entities = {
    "microphone": {"name": "Microphone", "icon": "mdi:microphone-settings"},
    "level_dbfs": {
        "name": "Input level",
        "unit_of_measurement": "dB",
        "state_class": "measurement",
    },
    "load": {
        "name": "Load",
        "unit_of_measurement": "%",
        "state_class": "measurement",
        "value_template": "{{ (100 * value_json.load) | round(1) }}",
    },
    "engine": {"name": "Engine"},
    "bundle": {"name": "Bundle"},
    "voices": {"name": "Voices", "icon": "mdi:account-multiple"},
}
# The first error in a status, or none.
_PROBLEM_EXPRESSION = (
    "((value_json.microphone not in ('ok', 'none') and value_json.microphone)"
    " or value_json.get('bundle_problem') or value_json.engine_problem)"
)


def get_config_topic(device: str) -> str:
    """`device` is a whole topic level, so that a broker's ACL can restrict a client to it."""
    return f"homeassistant/device/{device}/edgeid/config"


def get_speaker_subtopic(satellite: str | None) -> str:
    return f"speaker/{satellite}" if satellite else "speaker"


def build_entities(
    device: str, speakers: Iterable[SpeakerInfo], satellites: Iterable[str]
) -> Entities:
    def build_entity(platform: str, subtopic: str, **options: object) -> Entity:
        return {"platform": platform, "state_topic": build_topic(device, subtopic), **options}

    def build_switch(subtopic: str, status_field: str, icon: str) -> Entity:
        return build_entity(
            "switch",
            "status",
            name=subtopic.title(),
            command_topic=build_topic(device, subtopic),
            value_template=f"{{{{ 'ON' if value_json.{status_field} else 'OFF' }}}}",
            icon=icon,
        )

    entities = {
        "identified": build_entity(
            "event", "identified", name="Identified", event_types=["identified"]
        ),
        "mute": build_switch("mute", "muted", "mdi:microphone-off"),
        "pause": build_switch("pause", "paused", "mdi:pause"),
        "problem": build_entity(
            "binary_sensor",
            "status",
            name="Problem",
            device_class="problem",
            entity_category="diagnostic",
            value_template=f"{{{{ 'ON' if {_PROBLEM_EXPRESSION} else 'OFF' }}}}",
            json_attributes_topic=build_topic(device, "status"),
            json_attributes_template=f"{{{{ dict(cause={_PROBLEM_EXPRESSION}) | tojson }}}}",
        ),
    }
    for satellite in (None, *satellites):
        subtopic = get_speaker_subtopic(satellite)
        entities[subtopic.replace("/", "_")] = build_entity(
            "sensor",
            subtopic,
            name=f"Speaker at {satellite}" if satellite else "Speaker",
            icon="mdi:account-voice",
            value_template="{{ value_json.label }}",
            json_attributes_topic=build_topic(device, subtopic),
        )
    for status_field, options in _DIAGNOSTIC_SENSORS.items():
        defaults = {
            "value_template": f"{{{{ value_json.{status_field} }}}}",
            "entity_category": "diagnostic",
        }
        entities[status_field] = build_entity("sensor", "status", **(defaults | options))
    for speaker in speakers:
        entities[f"person_{speaker.id}"] = build_entity(
            "binary_sensor",
            "heard",
            name=f"{speaker.name} heard recently",
            icon="mdi:ear-hearing",
            value_template=f"{{{{ 'ON' if '{speaker.id}' in value_json else 'OFF' }}}}",
            json_attributes_topic=build_topic(device, "heard"),
            json_attributes_template=(
                f"{{{{ dict(turns=value_json.get('{speaker.id}', [])) | tojson }}}}"
            ),
        )
    return entities


def encode_config(device: str, entities: Entities) -> bytes:
    return msgspec.json.encode(
        {
            "device": {
                "identifiers": [f"edgeid-{device}"],
                "name": f"edgeid {device}",
                "manufacturer": "edgeid",
                "sw_version": __version__,
            },
            "origin": {"name": "edgeid", "sw_version": __version__},
            "availability_topic": build_topic(device, "availability"),
            "components": {
                entity_id: _add_ids(device, entity_id, entity) if len(entity) > 1 else entity
                for entity_id, entity in entities.items()
            },
        }
    )


def _add_ids(device: str, entity_id: str, entity: Entity) -> Entity:
    """Without `default_entity_id`, a new entity's id would start with the device's area.

    Home Assistant slugifies it, and ignores it for an entity that it has already registered.
    """
    object_id = f"edgeid {device} {entity['name']}".replace(" ", "_")
    return entity | {
        "unique_id": f"edgeid-{device}-{entity_id}",
        "default_entity_id": f"{entity['platform']}.{object_id}",
    }

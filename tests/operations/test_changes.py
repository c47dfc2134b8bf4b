import pytest
from msgspec.structs import replace

from edgeid.operations.changes import SpeakerNameMap
from edgeid.operations.results import SpeakerInfo
from edgeid.streaming.events import Event

UNNAMED_EVENT = Event(None, 0.9, None, 1.0, "turn", True, 0, 1, 1, "2026-01-01T00:00:00Z")


def make_speakers(*names):
    return [
        SpeakerInfo(name, 20, "device", True, str(index), False) for index, name in enumerate(names)
    ]


def make_miss(closest):
    return replace(UNNAMED_EVENT, closest=closest, required_confidence=0.95, hint="add_recording")


@pytest.fixture
def name_map() -> SpeakerNameMap:
    """Ada was renamed to Adaeze, Ben is unchanged, and Cat was forgotten."""
    return SpeakerNameMap(make_speakers("Ada", "Ben", "Cat"), {}).track_changes(
        make_speakers("Adaeze", "Ben")
    )


@pytest.mark.parametrize(("name", "expected_name"), [("Ada", "Adaeze"), ("Ben", "Ben")])
def test_update_event_uses_current_name(name_map, name, expected_name):
    assert name_map.update_event(replace(UNNAMED_EVENT, speaker=name)).speaker == expected_name
    assert name_map.update_event(make_miss(name)) == make_miss(expected_name)


def test_update_event_drops_event_of_forgotten_speaker(name_map):
    assert name_map.update_event(replace(UNNAMED_EVENT, speaker="Cat")) is None


def test_update_event_clears_forgotten_closest_speaker(name_map):
    assert (
        name_map.update_event(make_miss("Cat"))
        == name_map.update_event(UNNAMED_EVENT)
        == UNNAMED_EVENT
    )

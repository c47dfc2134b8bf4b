"""Maps previous speaker names to current names after a rename or deletion."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from msgspec.structs import replace

from edgeid.operations.results import SpeakerInfo
from edgeid.streaming.events import Event


class SpeakerNameMap(NamedTuple):
    speakers: Sequence[SpeakerInfo]
    names: dict[str, str]  # the current name, by previous or current name; none if forgotten

    def track_changes(self, speakers: Sequence[SpeakerInfo]) -> Self:
        """Return the map from this list of speakers to `speakers`, matched by id."""
        names_by_id = {speaker.id: speaker.name for speaker in speakers}
        renames = {
            previous.name: names_by_id[previous.id]
            for previous in self.speakers
            if previous.id in names_by_id
        }
        return type(self)(speakers, {name: name for name in names_by_id.values()} | renames)

    def update_event(self, event: Event) -> Event | None:
        """Return `event` with current names, or None if its speaker was forgotten."""
        if event.speaker is not None:
            name = self.names.get(event.speaker)
            return replace(event, speaker=name) if name else None
        if event.closest is None:
            return event
        if name := self.names.get(event.closest):
            return replace(event, closest=name)
        return replace(event, closest=None, required_confidence=None, hint=None)

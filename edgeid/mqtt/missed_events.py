"""The queue of final events that ended while the broker was unreachable."""

from collections import deque

from edgeid.mqtt.errors import BrokerError
from edgeid.operations.changes import SpeakerNameMap
from edgeid.streaming.events import Event
from edgeid.text import format_count

MAX_MISSED_EVENTS = 500
_NO_RESPONSE_ERROR = BrokerError("the broker did not respond", "check mqtt.url", "timeout")


class MissedEvents(deque[Event]):
    """Drops the oldest event when full. It outlives a reload, which therefore loses no events."""

    def __init__(self) -> None:
        super().__init__(maxlen=MAX_MISSED_EVENTS)
        self.lost_count = 0  # events that overflowed this queue, or that the broker rejected
        self.last_error: BrokerError | None = None

    def add_event(self, event: Event) -> None:
        self.lost_count += len(self) == self.maxlen
        self.append(event)

    def raise_if_undelivered(self) -> None:
        if undelivered_count := len(self) + self.lost_count:
            error = self.last_error or _NO_RESPONSE_ERROR
            message = f"{format_count(undelivered_count, 'event')} not delivered: {error.message}"
            raise BrokerError(message, error.hint, error.code)

    def apply_speaker_changes(self, changes: SpeakerNameMap) -> None:
        """Update the names of renamed speakers, and remove every mention of forgotten ones."""
        events = list(filter(None, map(changes.update_event, self)))
        self.clear()
        self.extend(events)

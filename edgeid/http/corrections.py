"""The page's "That wasn't me": known impostors, which the engine must not name.

An impostor has not enrolled, so the embedding is kept only in memory, and expires.
"""

import time

from msgspec import Struct

from edgeid.errors import EdgeidError
from edgeid.operations.changes import SpeakerNameMap
from edgeid.scoring.decision import Decision
from edgeid.scoring.scorer import KnownImpostor

MAX_CORRECTIONS = 50
TTL_SECONDS = 30 * 86_400


class Correction(Struct):
    turn_id: str
    name: str
    age_seconds: float


class Corrections:
    def __init__(self, impostors_by_turn: dict[str, KnownImpostor]) -> None:
        self._impostors_by_turn = impostors_by_turn  # shared with the engines, which read it

    def add_correction(self, turn_id: str, decision: Decision) -> None:
        if not (decision.speaker and decision.embeddings):
            raise EdgeidError(
                "that turn has no final speaker yet",
                hint="wait until it has ended",
                code="turn_not_final",
            )
        if len(self._impostors_by_turn) >= MAX_CORRECTIONS:
            raise EdgeidError(
                f"the limit of {MAX_CORRECTIONS} corrections has been reached",
                hint="undo some under People",
                code="limit_exceeded",
            )
        expiry_time = time.monotonic() + TTL_SECONDS
        self._impostors_by_turn[turn_id] = KnownImpostor(
            decision.speaker, decision.embeddings, expiry_time
        )

    def remove_correction(self, turn_id: str) -> None:
        self._impostors_by_turn.pop(turn_id, None)

    def apply_speaker_changes(self, changes: SpeakerNameMap) -> None:
        """Apply renames, and remove the corrections of deleted speakers."""
        for turn_id, impostor in self._impostors_by_turn.copy().items():
            if new_name := changes.names.get(impostor.name):
                self._impostors_by_turn[turn_id] = impostor._replace(name=new_name)
            else:
                self.remove_correction(turn_id)

    def list_corrections(self) -> list[Correction]:
        current_time = time.monotonic()
        return [
            Correction(turn_id, impostor.name, current_time - (impostor.expires_at - TTL_SECONDS))
            for turn_id, impostor in self._impostors_by_turn.copy().items()
        ]

"""The turn state machine: chunks and pauses in, events out.

The first-pass scorer decides whether a chunk *continues* the open turn, by the continuity LLR or by
the chunk's own LLR for the turn's speaker. A preview is a prefix of a chunk that follows in full.
A fragment is too short to embed, or is the short tail of a full chunk.
`TurnIdentifier` decides when a turn is identified.

    State     Input                      Next      Events
    idle      chunk                      open      the first decision; named, if that has a name
    idle      identified preview         named     the name
    open      continuing chunk, preview  open      none until it is identified, and becomes named
    named     continuing chunk           named     none
    named     uncertain chunk            pending   none; the chunk is buffered
    pending   continuing chunk           named     none; the buffered chunk joins the turn too
    pending   anything else                        the buffered chunk opens a turn, which handles it
    any       other chunk                as idle   the final event, then as when idle
    any       other identified preview   named     the final event, then the name
    any       fragment                   the same  none; it joins the turn unless it follows a gap
    any       pause                      idle      the final event

Invariants
- A name is never retracted within a turn: another speaker opens another turn.
- Each turn ends with exactly one final event.
- Final turns do not overlap, and together they cover every chunk except an isolated fragment.
- The speaker can change within a chunk. Ambiguous speech is assigned to the turn without a name.
- A chunk is embedded only in the systems that its turn needs, and only once in each.
"""

from dataclasses import dataclass, field

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.chunk import MIN_SPEECH_SECONDS, Chunk
from edgeid.dsp.loudness import Loudness
from edgeid.dsp.segmenter import CHUNK_SECONDS, GAP_SECONDS
from edgeid.scoring.decision import Decision
from edgeid.streaming.engine import Engine
from edgeid.streaming.turn_identifier import TurnIdentifier

# These are costs, on a calibrated LLR. A chunk joins the open turn at positive odds, because a
# split costs less than the previous speaker's name. Below the second, even a named turn ends.
SAME_SPEAKER_LLR, OTHER_SPEAKER_LLR = 1.0, -2.5
MIN_IDENTITY_LLR = 2.0  # above it, a chunk continues its speaker's turn whatever its continuity
SINGLE_SPEAKER_LLR = 5.0  # the continuity above which a chunk contains no other speaker
# Priors on continuity, from timing. Speakers tend to change at a gap, and a short chunk that
# directly follows speech is nearly always the end of that speech.
AFTER_GAP_LLR, TAIL_LLR, TAIL_SECONDS = -1.0, 4.0, 0.8


@dataclass(frozen=True, slots=True)
class TurnEvent:
    turn: int
    final: bool
    decision: Decision
    start: int  # sample positions
    end: int
    at: int
    loudness: Loudness = field(default_factory=Loudness)


@dataclass(slots=True)
class _Turn:
    identifier: TurnIdentifier
    start: int
    end: int = 0
    turn_id: int = 0
    confirmed_end: int = 0  # an undetected speaker change may lie after this position
    ends_mid_speech: bool = False  # the last chunk ended only because it reached CHUNK_SECONDS
    pending_chunk: Chunk | None = None
    loudness: Loudness = field(default_factory=Loudness)  # including any preview
    committed_loudness: Loudness = field(default_factory=Loudness)  # of complete chunks

    @property
    def speaker(self) -> str | None:
        return self.identifier.decision.speaker

    def add_chunk(self, chunk: Chunk, *, is_preview: bool = False) -> None:
        self.identifier.add_chunk(chunk, is_preview=is_preview)
        self.loudness = Loudness.from_parts((self.committed_loudness, chunk.loudness))
        if not is_preview:
            self.committed_loudness = self.loudness

    def create_event(self, decision: Decision, at: int, *, final: bool) -> TurnEvent:
        return TurnEvent(self.turn_id, final, decision, self.start, self.end, at, self.loudness)


class TurnMachine:
    """Each handler takes the current sample position `at`, and returns the resulting events."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._turn: _Turn | None = None
        self._turn_count = self._previous_turn_end = 0

    def handle_preview(self, preview: Chunk, at: int) -> list[TurnEvent]:
        turn = self._turn
        if (
            turn
            and not turn.pending_chunk
            and self._is_continuation(turn, preview, self._compute_continuity_llr(turn, preview))
        ):
            if turn.identifier.is_decided:
                return []
            turn.add_chunk(preview, is_preview=True)
            return [self._emit_update(turn, preview, at)] if turn.speaker else []
        new_turn = _Turn(TurnIdentifier(self.engine), preview.start)
        new_turn.add_chunk(preview, is_preview=True)
        if not new_turn.speaker or (turn and turn.speaker == new_turn.speaker):
            return []  # wait for the complete chunk
        return [*self.handle_pause(at), self._open_turn(new_turn, preview, at)]

    def handle_chunk(self, chunk: Chunk, at: int) -> list[TurnEvent]:
        turn = self._turn
        if chunk.seconds < MIN_SPEECH_SECONDS or (turn and _is_tail(turn, chunk)):
            if turn and not turn.pending_chunk and not _is_after_gap(turn, chunk):
                turn.end, turn.ends_mid_speech = chunk.end, False
            return []
        if turn is None:
            return self._start_next_turn(chunk, at)
        if chunk.start < turn.end:  # its preview has already joined the turn
            return self._extend_turn(turn, chunk, at, continuity_llr=0)

        continuity_llr = self._compute_continuity_llr(turn, chunk)
        if self._is_continuation(turn, chunk, continuity_llr):
            turn.pending_chunk = None
            return self._extend_turn(turn, chunk, at, continuity_llr)
        if turn.pending_chunk:
            return self._start_next_turn(turn.pending_chunk, at) + self.handle_chunk(chunk, at)
        if turn.speaker and continuity_llr > OTHER_SPEAKER_LLR:
            turn.pending_chunk = chunk
            return []
        return self._start_next_turn(chunk, at)

    def handle_pause(self, at: int) -> list[TurnEvent]:
        pending_chunk = self._turn.pending_chunk if self._turn else None
        events = self._start_next_turn(pending_chunk, at) if pending_chunk else []
        return [*events, self._close_turn(self._turn, at)] if self._turn else []

    def _compute_continuity_llr(self, turn: _Turn, chunk: Chunk) -> float:
        scorer = self.engine.first_pass_scorer
        embedding = scorer.system.embed_chunk(chunk)
        llr = scorer.compute_continuity_llr(turn.identifier.first_pass_embedding, embedding)
        if _is_after_gap(turn, chunk):
            return llr + AFTER_GAP_LLR
        return llr + TAIL_LLR * (chunk.seconds < TAIL_SECONDS and not turn.pending_chunk)

    def _is_continuation(self, turn: _Turn, chunk: Chunk, continuity_llr: float) -> bool:
        if continuity_llr >= SAME_SPEAKER_LLR:
            return True
        if turn.speaker is None:
            return False
        scorer = self.engine.first_pass_scorer
        llrs = scorer.compute_llrs(scorer.system.embed_chunk(chunk))
        return bool(llrs[scorer.names.index(turn.speaker)] > MIN_IDENTITY_LLR)

    def _start_next_turn(self, chunk: Chunk, at: int) -> list[TurnEvent]:
        """Close any open turn, and open another with `chunk`."""
        old_turn = self._turn
        new_turn = _Turn(TurnIdentifier(self.engine), chunk.start, ends_mid_speech=_is_full(chunk))
        new_turn.add_chunk(chunk)
        if old_turn is None:
            return [self._open_turn(new_turn, chunk, at)]
        if chunk.start - old_turn.end < GAP_SECONDS * SAMPLE_RATE:  # else they changed at the gap
            _move_boundary(old_turn, new_turn, chunk)
        return [self._close_turn(old_turn, at), self._open_turn(new_turn, chunk, at)]

    def _open_turn(self, turn: _Turn, chunk: Chunk, at: int) -> TurnEvent:
        self._turn_count += 1
        self._turn, turn.turn_id = turn, self._turn_count
        turn.start = max(turn.start, self._previous_turn_end)  # an engine switch can split a chunk
        return self._emit_update(turn, chunk, at)

    def _extend_turn(
        self, turn: _Turn, chunk: Chunk, at: int, continuity_llr: float
    ) -> list[TurnEvent]:
        if chunk.seconds >= TAIL_SECONDS:
            end = chunk.end if continuity_llr >= SINGLE_SPEAKER_LLR else _get_midpoint(chunk)
            turn.confirmed_end = max(turn.confirmed_end, end)
        turn.end, turn.ends_mid_speech = chunk.end, _is_full(chunk)
        was_named = turn.speaker is not None
        turn.add_chunk(chunk)
        return [self._emit_update(turn, chunk, at)] if turn.speaker and not was_named else []

    def _emit_update(self, turn: _Turn, chunk: Chunk, at: int) -> TurnEvent:
        turn.end = turn.confirmed_end = chunk.end
        return turn.create_event(turn.identifier.decision, at, final=False)

    def _close_turn(self, turn: _Turn, at: int) -> TurnEvent:
        self._turn, decision = None, turn.identifier.make_final_decision()
        self.engine.update_history(decision, at)
        self._previous_turn_end = turn.end
        return turn.create_event(decision, at, final=True)


def _is_after_gap(turn: _Turn, chunk: Chunk) -> bool:
    return chunk.start - (turn.pending_chunk or turn).end >= GAP_SECONDS * SAMPLE_RATE


def _is_tail(turn: _Turn, chunk: Chunk) -> bool:
    """Return whether `chunk` is the short remainder of speech that filled the last chunk."""
    is_contiguous = turn.ends_mid_speech and not (turn.pending_chunk or _is_after_gap(turn, chunk))
    return is_contiguous and chunk.seconds < TAIL_SECONDS


def _move_boundary(old_turn: _Turn, new_turn: _Turn, first_chunk: Chunk) -> None:
    """Give speech that may be either speaker's to the turn without a name."""
    if old_turn.speaker and not new_turn.speaker and old_turn.confirmed_end < old_turn.end:
        new_turn.start = old_turn.end = old_turn.confirmed_end
    elif (
        new_turn.speaker
        and not old_turn.speaker
        and old_turn.ends_mid_speech
        and _is_full(first_chunk)
    ):
        # Only the length limit placed both boundaries of that chunk.
        new_turn.start = old_turn.end = _get_midpoint(first_chunk)


def _is_full(chunk: Chunk) -> bool:
    return chunk.seconds >= CHUNK_SECONDS


def _get_midpoint(chunk: Chunk) -> int:
    return (chunk.start + chunk.end) // 2

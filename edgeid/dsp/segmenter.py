"""Chooses a stream's chunk boundaries from each frame's VAD decision and level."""

from dataclasses import dataclass
from enum import Enum, auto

from edgeid.dsp.frames import FrontEnd

CHUNK_SECONDS = 2.0
PREVIEW_SECONDS = 1.1  # clean speech can be identified before its first chunk is complete
GAP_SECONDS = 0.32  # speakers change at gaps, so a chunk should not span one
MIN_CHUNK_SECONDS = 0.5  # a gap does not end a chunk with less speech
PAUSE_SECONDS = 0.7  # ends a turn
_MAX_PAUSE_DELAY_SECONDS = 0.4  # lets a chunk be analyzed in two batches, rather than three
MAX_SPAN_SECONDS = 5.0  # keeps sparse sounds from accumulating into a full chunk
# A speaker who talks over a television leaves no gap, but exceeds the recent peak level.
_ONSET_DB = 7
_PEAK_ATTACK_DB_PER_SECOND, _PEAK_DECAY_DB_PER_SECOND = 25, 3
_PEAK_WARMUP_SECONDS = 1.0  # of speech, before the peak level is reliable


class SegmentKind(Enum):
    PREVIEW = auto()  # a prefix of a chunk that will be emitted again in full
    CHUNK = auto()
    PAUSE = auto()


@dataclass(frozen=True, slots=True)
class FrameSegment:
    kind: SegmentKind
    start: int  # frame index
    end: int


class Segmenter:
    def __init__(self, front_end: FrontEnd, *, conversation: bool) -> None:
        """If `conversation` is false, assume one speaker: no previews, gaps or onsets."""
        self._is_conversation = conversation
        self._chunk_frames = front_end.count_frames(CHUNK_SECONDS)
        self._preview_frames = front_end.count_frames(PREVIEW_SECONDS)
        self._gap_frames = front_end.count_frames(GAP_SECONDS)
        self._min_chunk_frames = front_end.count_frames(MIN_CHUNK_SECONDS)
        self._pause_frames = front_end.count_frames(PAUSE_SECONDS)
        self._max_pause_delay_frames = front_end.count_frames(_MAX_PAUSE_DELAY_SECONDS)
        self._max_span_frames = front_end.count_frames(MAX_SPAN_SECONDS)
        self._warmup_frames = front_end.count_frames(_PEAK_WARMUP_SECONDS)
        self._attack_db = _PEAK_ATTACK_DB_PER_SECOND / front_end.count_frames(1)
        self._decay_db = _PEAK_DECAY_DB_PER_SECOND / front_end.count_frames(1)

        self._position = 0  # frames consumed
        self._chunk_start = 0
        self._speech_count = 0  # speech frames in the open chunk
        self._silence_count = self._pause_frames  # frames since the last speech frame
        self._is_preview_pending = False
        self._peak_db = 0.0
        self._peak_frame_count = 0  # speech frames since `_peak_db` was reset

    @property
    def first_required_index(self) -> int:
        """The earliest frame that a future segment can include."""
        return self._chunk_start if self._speech_count else self._position

    def count_frames_until_event(self) -> int:
        """Return the largest batch size that cannot delay a preview or a full chunk.

        After sustained speech, a gap or a pause is noticed up to _MAX_PAUSE_DELAY_SECONDS later.
        """
        can_preview = self._is_preview_pending or not self._speech_count
        target_count = self._preview_frames if can_preview else self._chunk_frames
        frame_count = target_count - self._speech_count
        if self._silence_count < self._pause_frames:
            is_sustained = self._silence_count < self._gap_frames and not self._is_preview_pending
            delay_frames = self._max_pause_delay_frames * is_sustained
            frame_count = min(frame_count, self._pause_frames - self._silence_count + delay_frames)
        return frame_count

    def feed_frames(self, speech_flags: list[bool], levels_db: list[float]) -> list[FrameSegment]:
        segments: list[FrameSegment] = []
        for is_speech, level_db in zip(speech_flags, levels_db, strict=True):
            is_onset = is_speech and self._detect_onset(level_db)
            if is_onset and self._is_conversation and self._speech_count:
                segments.append(self._close_chunk())
            self._position += 1
            if is_speech:
                self._handle_speech(segments)
            else:
                self._handle_silence(segments)
        return segments

    def finish_stream(self) -> list[FrameSegment]:
        frame_count = max(0, self._pause_frames - self._silence_count)
        return self.feed_frames([False] * frame_count, [0] * frame_count)

    def _detect_onset(self, level_db: float) -> bool:
        """Update the peak level, and return whether `level_db` exceeded it by _ONSET_DB."""
        excess_db = level_db - self._peak_db
        is_warm = self._peak_frame_count >= self._warmup_frames
        is_onset = excess_db > _ONSET_DB and is_warm
        if is_onset or self._silence_count >= self._pause_frames:
            self._peak_db, self._peak_frame_count = level_db, 0
        elif excess_db < 0:
            self._peak_db -= self._decay_db
        elif not is_warm or excess_db < self._attack_db:
            self._peak_db = level_db
        else:
            self._peak_db += self._attack_db
        self._peak_frame_count += 1
        return is_onset

    def _handle_speech(self, segments: list[FrameSegment]) -> None:
        if not self._speech_count:
            self._chunk_start = self._position - 1
            is_after_gap = self._silence_count >= self._gap_frames
            self._is_preview_pending = self._is_conversation and is_after_gap
        self._speech_count += 1
        self._silence_count = 0
        is_full = self._speech_count == self._chunk_frames
        if is_full or self._position - self._chunk_start >= self._max_span_frames:
            segments.append(self._close_chunk())
        elif self._is_preview_pending and self._speech_count == self._preview_frames:
            self._is_preview_pending = False
            segments.append(FrameSegment(SegmentKind.PREVIEW, self._chunk_start, self._position))

    def _handle_silence(self, segments: list[FrameSegment]) -> None:
        self._silence_count += 1
        if self._silence_count == self._pause_frames:
            if self._speech_count:
                segments.append(self._close_chunk())
            segments.append(FrameSegment(SegmentKind.PAUSE, self._position, self._position))
        elif (
            self._is_conversation
            and self._silence_count == self._gap_frames
            and self._speech_count >= self._min_chunk_frames
        ):
            segments.append(self._close_chunk())

    def _close_chunk(self) -> FrameSegment:
        self._speech_count = 0
        return FrameSegment(
            SegmentKind.CHUNK, self._chunk_start, self._position - self._silence_count
        )

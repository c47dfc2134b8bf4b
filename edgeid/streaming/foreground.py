"""Finds the sample range of a voice command in audio that also has background speech.

The anchor is the second of audio with the best combination of level and enrolled-speaker LLR. The
range extends from it in each direction, to the maximum of the cumulative evidence. Speech that
overlaps the range is not removed.

The weights were tuned on every second dev speaker, and favor inclusion: a dropped command word
costs more than a retained background word.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.chunk import Chunk, split_at_gaps
from edgeid.dsp.chunker import extract_chunks
from edgeid.dsp.loudness import compute_voiced_energies
from edgeid.dsp.vad import Vad
from edgeid.scoring.embeddings import PooledEmbedding
from edgeid.scoring.scorer import Scorer

_WINDOW_SECONDS, _ANCHOR_WINDOWS = 0.4, 3  # a window is too short to embed, but has its own level
_ANCHOR_LLR_PER_DB = 0.5
_MAX_ABS_LLR = 4  # LLRs are overconfident on overlapped speech
_IDENTITY_WEIGHT = 0.7
_LEVEL_TOLERANCE_DB = 3  # the normal variation of speech below the anchor's level
_PROMINENCE_DB = 6
_INCLUSION_BIAS, _TRUNCATION_PENALTY = 4, 2
_MARGIN_SAMPLES = SAMPLE_RATE // 4


class SampleRange(NamedTuple):
    start: int
    end: int

    def add_margins(self) -> "SampleRange":
        """Widen the range to include weak onsets and offsets, which the VAD may miss."""
        return SampleRange(max(0, self.start - _MARGIN_SAMPLES), self.end + _MARGIN_SAMPLES)


FULL_RANGE = SampleRange(0, 2**40)


class _EnergyWindow(NamedTuple):
    segment_index: int  # of the gap-free segment that contains it
    start: int
    end: int
    power: float


def find_foreground(vad: Vad, scorer: Scorer, blocks: Iterable[Array]) -> SampleRange:
    """Return the command's range. Embedding, the main cost, runs as `blocks` arrive."""
    embeddings: list[PooledEmbedding] = []
    windows: list[_EnergyWindow] = []
    for chunk in extract_chunks(vad, blocks, conversation=True):
        for segment in split_at_gaps(chunk):
            windows += _split_into_windows(segment, len(embeddings), vad.front_end.hop_samples)
            embeddings.append(scorer.system.embed_chunk(segment))
    if len(windows) <= _ANCHOR_WINDOWS or not scorer.names:
        return FULL_RANGE

    anchor, evidence = _score_windows(scorer, embeddings, windows)
    first = anchor - _count_included_windows(evidence[:anchor][::-1])
    last = anchor + _count_included_windows(evidence[anchor + 1 :])
    start = windows[first].start if first else FULL_RANGE.start
    return SampleRange(start, windows[last].end if last < len(windows) - 1 else FULL_RANGE.end)


def _split_into_windows(
    segment: Chunk, segment_index: int, hop_samples: int
) -> Iterator[_EnergyWindow]:
    window_count = max(1, round(segment.seconds / _WINDOW_SECONDS))
    for indices in np.array_split(np.flatnonzero(segment.is_speech), window_count):
        start = segment.start + int(indices[0]) * hop_samples
        end = segment.start + int(indices[-1] + 1) * hop_samples
        power = float(compute_voiced_energies(segment.frames[indices]).mean())
        yield _EnergyWindow(segment_index, start, end, power)


def _score_windows(
    scorer: Scorer, embeddings: list[PooledEmbedding], windows: list[_EnergyWindow]
) -> tuple[int, Array]:
    """Return the anchor window's index, and each window's evidence for the anchor's speaker."""
    segment_indices = [window.segment_index for window in windows]
    powers = np.array([window.power for window in windows])
    levels_db = 10 * np.log10(powers)
    segment_llrs = np.array([scorer.compute_llrs(embedding) for embedding in embeddings])
    llrs = segment_llrs[segment_indices]  # (windows, speakers)
    mean_llrs, mean_db = _compute_moving_mean(llrs), 10 * np.log10(_compute_moving_mean(powers))
    best_index = int(np.argmax(mean_llrs.max(axis=1) + _ANCHOR_LLR_PER_DB * mean_db))
    anchor, speaker_index = best_index + _ANCHOR_WINDOWS // 2, mean_llrs[best_index].argmax()

    anchor_embedding = embeddings[segment_indices[anchor]]
    continuity_llrs = np.array(
        [scorer.compute_continuity_llr(anchor_embedding, embedding) for embedding in embeddings]
    )
    identity_evidence = _IDENTITY_WEIGHT * _clip_llrs(llrs[:, speaker_index])
    speaker_evidence = identity_evidence + _clip_llrs(continuity_llrs[segment_indices])
    # A command's last word can be in a segment whose embedding is mostly the background speaker's.
    segment_levels_db = np.bincount(segment_indices, levels_db) / np.bincount(segment_indices)
    is_prominent = levels_db > segment_levels_db[segment_indices] + _PROMINENCE_DB
    speaker_evidence[is_prominent & (speaker_evidence < 0)] = 0
    # A speaker may lower their voice, so a segment that is theirs sets its own reference level.
    peak_levels_db = np.full(len(embeddings), -np.inf)
    np.maximum.at(peak_levels_db, segment_indices, levels_db)
    drops_db = np.maximum(0, mean_db[best_index] - peak_levels_db[segment_indices])
    reference_db = mean_db[best_index] - drops_db / (1 + np.exp(-speaker_evidence))
    level_evidence = np.minimum(0, levels_db - reference_db + _LEVEL_TOLERANCE_DB)
    return anchor, speaker_evidence + level_evidence + _INCLUSION_BIAS


def _clip_llrs(llrs: Array) -> Array:
    return llrs.clip(-_MAX_ABS_LLR, _MAX_ABS_LLR)


def _compute_moving_mean(values: Array) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(values, _ANCHOR_WINDOWS, axis=0)
    means: Array = windows.mean(axis=-1)
    return means


def _count_included_windows(evidence: Array) -> int:
    """Return the length of the best prefix of `evidence`, which runs outwards from the anchor."""
    totals = np.concatenate(([0], np.cumsum(evidence)))
    totals[:-1] -= _TRUNCATION_PENALTY
    return int(totals.argmax())

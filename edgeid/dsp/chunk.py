"""A chunk of speech, which is the input of every embedder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.bandwidth import Band
from edgeid.dsp.loudness import Loudness
from edgeid.dsp.vad import find_speech_runs

MIN_SPEECH_SECONDS = 0.24  # a chunk with less speech is a fragment, and is not embedded
_SPLIT_GAP_SAMPLES = 0.15 * SAMPLE_RATE


@dataclass(frozen=True, slots=True)
class Chunk:
    samples: Array  # from the first speech frame to the last
    frames: Array  # (frames, columns) of the same samples
    is_speech: Array  # (frames,) bool
    seconds: float  # of speech, excluding gaps
    start: int  # samples from the start of the stream
    end: int
    band: Band = "wide"
    power: float = 0  # of the speech frames, in the front end's units
    preview: "Chunk | None" = None  # a prefix of this chunk that was emitted early
    loudness: Loudness = field(default_factory=Loudness)
    # A cache: each embedder's output by its `id`, and each projection by its embedding space id.
    embeddings: dict[int | str, Any] = field(default_factory=dict)

    @property
    def is_narrowband(self) -> bool:
        return self.band != "wide"


def merge_chunks(chunks: Iterable[Chunk], max_seconds: float) -> Iterator[Chunk]:
    """Concatenate consecutive `chunks` of one speaker and band, up to `max_seconds` of speech."""
    group: list[Chunk] = []
    for chunk in chunks:
        is_too_long = sum(part.seconds for part in group) + chunk.seconds > max_seconds
        if group and (is_too_long or chunk.band != group[0].band):
            yield _concatenate_chunks(group)
            group = []
        group.append(chunk)
    if group:
        yield _concatenate_chunks(group)


def split_at_gaps(chunk: Chunk) -> list[Chunk]:
    """Split `chunk` at each gap in which the speaker could change, and drop the fragments."""
    hop_samples = (chunk.end - chunk.start) // len(chunk.frames)
    runs = find_speech_runs(chunk.is_speech, _SPLIT_GAP_SAMPLES / hop_samples)
    if len(runs) == 1:
        return [chunk]
    parts = []
    for run in runs:
        if len(run) * hop_samples < MIN_SPEECH_SECONDS * SAMPLE_RATE:
            continue
        indices = slice(int(run[0]), int(run[-1]) + 1)
        start, end = indices.start * hop_samples, indices.stop * hop_samples
        parts.append(
            Chunk(
                chunk.samples[start:end],
                chunk.frames[indices],
                chunk.is_speech[indices],
                len(run) * hop_samples / SAMPLE_RATE,
                chunk.start + start,
                chunk.start + end,
            )
        )
    return parts


def _concatenate_chunks(chunks: list[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    return Chunk(
        np.concatenate([chunk.samples for chunk in chunks]),
        np.concatenate([chunk.frames for chunk in chunks]),
        np.concatenate([chunk.is_speech for chunk in chunks]),
        sum(chunk.seconds for chunk in chunks),
        chunks[0].start,
        chunks[-1].end,
        chunks[0].band,
        sum(chunk.power for chunk in chunks) / len(chunks),
    )

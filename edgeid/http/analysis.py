"""Analyzes an uploaded recording: its diarization, features and cumulative scores."""

import bisect
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath

import numpy as np
from msgspec import Struct

from edgeid.audio.files import Warn
from edgeid.bundle.format import Bundle
from edgeid.config.settings import Settings
from edgeid.diarization.formats import BYTE_ORDER_MARK, FORMATS
from edgeid.diarization.pipeline import Labelling, diarize_audio
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array, l2_normalize
from edgeid.dsp.chunk import Chunk
from edgeid.dsp.chunker import Chunker, select_speech_chunks
from edgeid.dsp.features import FeatureSettings, compute_cepstra
from edgeid.dsp.frames import SOURCE_COLUMNS
from edgeid.dsp.segmenter import SegmentKind
from edgeid.errors import EdgeidError
from edgeid.scoring.scorer import Scorer
from edgeid.streaming.engine import choose_engine
from edgeid.streaming.misses import format_miss

MAX_MINUTES = 10
_PADDING_TOLERANCE_SECONDS = 1  # encoders pad a file
_MAX_HEATMAP_COLUMNS = 1200
_MAX_ABSENT_SPEAKERS = 4  # plotted though not named in the recording; more are indistinguishable


class Heatmap(Struct):
    row_count: int
    pixels: bytes  # column-major, from 1 to 255; 0 where there is no speech


class ScorePoint(Struct):
    end: float
    sums: list[float]  # per speaker: the cosine scores of the segment's chunks up to `end`


class Analysis(Struct):
    diarization: Labelling
    warnings: list[str]
    miss_texts: list[str | None]  # for each of `diarization.speakers`
    downloads: dict[str, str]  # by format
    plotted_names: list[str]
    score_points: list[list[ScorePoint]]  # for each of `diarization.segments`
    bands: Heatmap
    cepstra: Heatmap


def analyze_audio(
    bundle: Bundle,
    settings: Settings,
    read_blocks: Callable[[Warn], Iterable[Array]],
    file_name: str,
) -> Analysis:
    """Call `read_blocks` twice, so that the decoded audio is never held in memory."""
    model, engine_choice = bundle.model, choose_engine(bundle.model, settings.engine)
    warnings: list[str] = []
    blocks = _limit_duration(read_blocks(warnings.append), file_name)
    diarization = diarize_audio(
        model, engine_choice, bundle.speakers, blocks, settings.min_confidence
    )
    if not (segments := diarization.segments):
        raise EdgeidError(
            f"{file_name} contains no speech", hint="choose another recording", code="no_speech"
        )

    scorer, hop = (
        Scorer(engine_choice.first_pass_system, bundle.speakers),
        model.front_end.hop_samples,
    )
    feature_settings = FeatureSettings(cepstra=min(30, model.front_end.bands), deltas=16)
    segment_starts = [segment.start * SAMPLE_RATE for segment in segments]
    sums = np.zeros((len(segments), len(scorer.names)))
    partial_sums: list[list[tuple[float, Array]]] = [[] for _ in segments]
    bands, cepstra = {}, {}  # by each chunk's first frame index
    blocks = iter(read_blocks(lambda _: None))  # the first pass has collected the warnings
    for chunk in _extract_chunks(Chunker(model.vad, conversation=True), blocks):
        bands[chunk.start // hop] = chunk.frames[:, :-SOURCE_COLUMNS]
        cepstra[chunk.start // hop] = compute_cepstra(
            chunk.frames, chunk.is_speech, feature_settings
        )
        index = max(0, bisect.bisect(segment_starts, (chunk.start + chunk.end) / 2) - 1)
        sums[index] += scorer.enrollments @ l2_normalize(scorer.system.embed_chunk(chunk).vector)
        partial_sums[index].append(
            (min(chunk.end / SAMPLE_RATE, segments[index].end), sums[index].copy())
        )

    plotted_indices = _select_plotted_speakers(diarization, list(scorer.names), sums)
    frame_count = int(diarization.seconds * SAMPLE_RATE) // hop + 1
    return Analysis(
        diarization=diarization,
        warnings=warnings,
        miss_texts=[format_miss(speaker) for speaker in diarization.speakers],
        downloads=_format_downloads(diarization, file_name),
        plotted_names=[scorer.names[index] for index in plotted_indices],
        score_points=[
            [ScorePoint(end, scores[plotted_indices].round(3).tolist()) for end, scores in points]
            for points in partial_sums
        ],
        bands=_render_heatmap(bands, frame_count, normalize_rows=False),
        cepstra=_render_heatmap(cepstra, frame_count, normalize_rows=True),
    )


def _format_downloads(diarization: Labelling, file_name: str) -> dict[str, str]:
    downloads = {
        name: format_text(diarization, PurePath(file_name).stem if name == "rttm" else file_name)
        for name, format_text in FORMATS.items()
    }
    return downloads | {"csv": BYTE_ORDER_MARK + downloads["csv"]}


def _limit_duration(blocks: Iterable[Array], file_name: str) -> Iterator[Array]:
    sample_count = 0
    for block in blocks:
        sample_count += len(block)
        if sample_count > (60 * MAX_MINUTES + _PADDING_TOLERANCE_SECONDS) * SAMPLE_RATE:
            raise EdgeidError(
                f"{file_name} exceeds the maximum duration of {MAX_MINUTES} minutes",
                hint="choose a shorter recording",
                code="limit_exceeded",
            )
        yield block


def _extract_chunks(chunker: Chunker, blocks: Iterable[Array]) -> Iterator[Chunk]:
    for block in blocks:
        yield from select_speech_chunks(
            [output for output in chunker.feed_samples(block) if output.kind is SegmentKind.CHUNK]
        )
    yield from select_speech_chunks(
        [output for output in chunker.finish_stream() if output.kind is SegmentKind.CHUNK]
    )


def _select_plotted_speakers(diarization: Labelling, names: list[str], sums: Array) -> list[int]:
    """Return the indices in `names` of the named speakers, then of the highest-scoring others."""
    named_indices = [
        names.index(speaker.speaker) for speaker in diarization.speakers if speaker.speaker
    ]
    ranked_indices = np.argsort(-sums.max(axis=0)).tolist()
    absent_indices = [index for index in ranked_indices if index not in named_indices]
    return named_indices + absent_indices[:_MAX_ABSENT_SPEAKERS]


def _render_heatmap(
    features_by_start: dict[int, Array], frame_count: int, *, normalize_rows: bool
) -> Heatmap:
    """Scale (frames, rows) arrays to pixels. `normalize_rows` scales each row separately."""
    values = np.concatenate(list(features_by_start.values()) or [np.zeros((1, 1))])
    low, high = np.percentile(values, (3, 99.5), axis=0 if normalize_rows else None)
    pixels = np.zeros((frame_count, values.shape[1]), np.uint8)
    for start, features in features_by_start.items():
        intensities = (features - low) / (high - low + 1e-6)
        pixels[start : start + len(features)] = 1 + 254 * intensities.clip(0, 1)
    return Heatmap(values.shape[1], pixels[:: frame_count // _MAX_HEATMAP_COLUMNS + 1].tobytes())

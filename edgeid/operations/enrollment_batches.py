"""Enrolls any amount of audio in batches, which bound memory use and the size of each request."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count

import numpy as np
from msgspec.structs import replace

from edgeid.config.settings import get_data_directory
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError, get_error_details
from edgeid.operations.results import EnrollmentResult
from edgeid.speakers.enrollment import MAX_AUDIO_SECONDS, Clip, quantize_samples
from edgeid.text import format_clock_time

_SPLIT_SAMPLES = MAX_AUDIO_SECONDS * SAMPLE_RATE
# Audio is split only if this much follows, because less may be too little to validate on its own.
_MIN_TAIL_SAMPLES = 30 * SAMPLE_RATE


def split_into_clips(sources: Iterable[tuple[str, Iterable[Array]]]) -> Iterator[Clip]:
    """Read (source name, blocks) pairs whole, with a clip for each `MAX_AUDIO_SECONDS` of one."""
    for source_name, blocks in sources:
        for start_seconds, samples in zip(count(0, MAX_AUDIO_SECONDS), _split_blocks(blocks)):
            suffix = f" from {format_clock_time(start_seconds)}" if start_seconds else ""
            yield Clip(source_name + suffix, samples)


def _split_blocks(blocks: Iterable[Array]) -> Iterator[Array]:
    """The boundaries, and so the recording ids, are independent of the block sizes."""
    buffer, sample_count = [np.empty(0, np.float32)], 0
    for block in blocks:
        buffer.append(block)
        sample_count += len(block)
        while sample_count >= _SPLIT_SAMPLES + _MIN_TAIL_SAMPLES:
            samples, sample_count = np.concatenate(buffer), sample_count - _SPLIT_SAMPLES
            buffer = [samples[_SPLIT_SAMPLES:].copy()]
            samples = quantize_samples(samples[:_SPLIT_SAMPLES])
            yield samples
    buffer = [quantize_samples(np.concatenate(buffer))]  # releases the blocks while suspended
    yield from buffer


def enroll_in_batches(
    clips: Iterable[Clip], enroll_batch: Callable[[list[Clip]], EnrollmentResult]
) -> EnrollmentResult:
    """Call `enroll_batch` for each batch of `clips`, and return the combined result."""
    total, shared_clips, no_speech_error = EnrollmentResult("", 0, 0, []), list[Clip](), None
    with _report_progress_on_error(lambda: total):
        for batch in _group_into_batches(clips):
            try:
                total = _combine_results(total, enroll_batch(shared_clips + batch))
            except EdgeidError as error:
                if error.code != "no_speech":
                    raise
                no_speech_error = error.with_traceback(None)
                total.warnings.extend(f"{clip.source_name} contains no speech" for clip in batch)
                continue
            # Sharing a recording with the speaker shows that the next batch continues their export.
            exported_clips = (clip for clip in batch if clip.exported_path)
            shared_clips = sorted(exported_clips, key=lambda clip: len(clip.samples))[:1]
    if no_speech_error and not total.name:
        raise no_speech_error
    return total


def _combine_results(earlier: EnrollmentResult, later: EnrollmentResult) -> EnrollmentResult:
    return replace(
        later,
        added_seconds=earlier.added_seconds + later.added_seconds,
        warnings=list(dict.fromkeys(earlier.warnings + later.warnings)),
        recording_ids=earlier.recording_ids + later.recording_ids,
    )


@contextmanager
def _report_progress_on_error(get_total: Callable[[], EnrollmentResult]) -> Iterator[None]:
    """The earlier batches stay enrolled, so an error must not suggest that nothing changed."""
    try:
        yield
    except (EdgeidError, OSError) as error:
        if not (total := get_total()).recording_ids:
            raise
        code, message, hint = get_error_details(error, get_data_directory())
        error_type = type(error) if isinstance(error, EdgeidError) else EdgeidError
        progress = f"{total.added_seconds:.0f} s of earlier speech were added to {total.name}"
        raise error_type(f"{message} ({progress})", hint, code) from error


def _group_into_batches(clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    """Yield at least one batch. Each but the last has `_SPLIT_SAMPLES` or more."""
    batch: list[Clip] = []
    tail: list[Clip] = []
    for clip in clips:
        (batch if _count_samples(batch) < _SPLIT_SAMPLES else tail).append(clip)
        if _count_samples(tail) >= _MIN_TAIL_SAMPLES:
            yield batch
            batch, tail = tail, []
    yield batch + tail


def _count_samples(clips: list[Clip]) -> int:
    return sum(len(clip.samples) for clip in clips)

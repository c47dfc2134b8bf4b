"""Selects part of a recording, by time range or by diarization label."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from edgeid.diarization.pipeline import Labelling
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError
from edgeid.speakers.names import get_name_key
from edgeid.text import format_clock_time

type TimeRange = tuple[float, float]  # start and end, in seconds

_TIME_PATTERN = r"(?:\d{1,6}(?::[0-5]?\d){0,2}(?:\.\d+)?s?)"
_RANGE_PATTERN = re.compile(rf"({_TIME_PATTERN})?(?:-|–|—|\.\.|to)({_TIME_PATTERN}|end)?")
_BOUNDARY_MARGIN_SECONDS = 0.25  # this close to a speaker change, audio may be either speaker's
_MAX_LISTED_LABELS = 12


def parse_time_ranges(value: str | TimeRange) -> list[TimeRange]:
    """Return sorted, disjoint time ranges from text or from a `(start, end)` pair."""
    if isinstance(value, str):
        return _merge_ranges(_parse_text(value))
    try:
        start, end = map(float, value)
    except (TypeError, ValueError):
        raise EdgeidError(
            f"range must be a string or a pair of numbers, got {value!r:.80}",
            hint="pass (start, end) in seconds",
            code="invalid_argument",
        ) from None
    return _merge_ranges([(start, end)])


def _parse_text(text: str) -> Iterator[TimeRange]:
    """Parse comma-separated ranges such as 65-90, 1:05-1:30, or the open-ended 1:02:03.5-."""
    for part in re.sub(r"\s+(?=\D|$)|(?<=\D)\s+|^\s+", "", text.lower()).split(","):
        match = _RANGE_PATTERN.fullmatch(part)
        if not match or not any(match.groups()):
            raise EdgeidError(
                f"range must have the form START-END, got {text[:80]!r}",
                hint="use a time range such as 1:05-1:30 or 65-90",
                code="invalid_argument",
            )
        start, end = match.groups()
        yield _parse_time(start or "0"), math.inf if end in (None, "end") else _parse_time(end)


def _parse_time(text: str) -> float:
    fields = reversed(text.removesuffix("s").split(":"))
    return sum(float(field) * 60.0**exponent for exponent, field in enumerate(fields))


def _merge_ranges(time_ranges: Iterable[TimeRange]) -> list[TimeRange]:
    """Sort `time_ranges` and merge those that overlap."""
    merged_ranges: list[TimeRange] = []
    for start, end in sorted(time_ranges):
        if not 0 <= start < end:
            raise EdgeidError(
                f"range must satisfy 0 <= start < end, got start={start:g} s and end={end:g} s",
                hint="start at 0 or later, and end after the start",
                code="invalid_argument",
            )
        if merged_ranges and start <= merged_ranges[-1][1]:
            start, previous_end = merged_ranges.pop()
            end = max(previous_end, end)
        merged_ranges.append((start, end))
    return merged_ranges


def compute_label_ranges(diarization: Labelling) -> dict[str, list[TimeRange]]:
    """Return the time ranges of each label, less a margin at each speaker change."""
    segments = diarization.segments
    ranges_by_label: dict[str, list[TimeRange]] = {s.label: [] for s in diarization.speakers}
    for index, segment in enumerate(segments):
        start, end = segment.start, segment.end
        if index:
            start = max(start, segments[index - 1].end + _BOUNDARY_MARGIN_SECONDS)
        if index + 1 < len(segments):
            end = min(end, segments[index + 1].start - _BOUNDARY_MARGIN_SECONDS)
        if start < end:
            ranges_by_label[segment.label].append((start, end))
    return ranges_by_label


def find_label_ranges(
    ranges_by_label: dict[str, list[TimeRange]], label: str, source_name: str
) -> list[TimeRange]:
    for candidate, time_ranges in ranges_by_label.items():
        if get_name_key(candidate) == get_name_key(label):
            return time_ranges
    labels = ", ".join(list(ranges_by_label)[:_MAX_LISTED_LABELS])
    raise EdgeidError(
        f"{source_name} has no speaker with label {label!r}",
        hint=f"choose from {labels}, or label it again" if labels else "label it again",
        code="label_not_found",
    )


def extract_ranges(
    blocks: Iterable[Array], time_ranges: Sequence[TimeRange], source_name: str
) -> Iterator[Array]:
    """Yield the samples within the sorted `time_ranges`, and stop reading after the last."""
    position, range_index = 0, 0
    for block in blocks:
        while range_index < len(time_ranges):
            offsets = np.multiply(time_ranges[range_index], SAMPLE_RATE) - position
            start, end = np.clip(offsets, 0, len(block)).round()
            if start < end:
                yield block[int(start) : int(end)]
            if end == len(block):
                break
            range_index += 1
        else:
            return
        position += len(block)
    if time_ranges and time_ranges[-1][0] * SAMPLE_RATE >= position:
        raise EdgeidError(
            f"range starts at {format_clock_time(time_ranges[-1][0])}, "
            f"but {source_name} ends at {format_clock_time(position / SAMPLE_RATE)}",
            hint="use a range within the recording",
            code="invalid_argument",
        )

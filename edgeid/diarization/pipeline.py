"""The diarization pipeline and its public result types."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from msgspec import Struct

from edgeid.diarization.clustering import BUILT_IN_CONFIG, PRETRAINED_CONFIG
from edgeid.diarization.identification import TurnGroup, identify_clusters
from edgeid.diarization.segments import extract_segments
from edgeid.diarization.speakers import cluster_segments
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.scoring.decision import Reason
from edgeid.scoring.model import Model
from edgeid.scoring.system import System
from edgeid.speakers.names import get_name_key
from edgeid.speakers.speaker_model import SpeakerModel
from edgeid.streaming.engine import EngineChoice
from edgeid.streaming.events import Identity
from edgeid.streaming.misses import Hint

_MAX_MERGE_GAP_SECONDS = 1.0  # one speaker's segments are merged across a shorter gap


class Speaker(Struct, frozen=True):
    label: str  # the enrolled name, or a generated label such as stranger-1
    speaker: str | None  # the enrolled name
    confidence: float
    reason: Reason | None
    seconds: float  # the total duration of their segments
    closest: str | None = None  # as in `Identity`
    required_confidence: float | None = None
    hint: Hint | None = None


class Segment(Struct, frozen=True):
    start: float  # seconds
    end: float
    label: str
    speaker: str | None


class Labelling(Struct, frozen=True):
    """A diarization result: who spoke when."""

    seconds: float  # the duration of the recording
    speakers: list[Speaker]  # by descending `seconds`
    segments: list[Segment]  # in time order


def diarize_audio(
    model: Model,
    choice: EngineChoice,
    speakers: Sequence[SpeakerModel],
    blocks: Iterable[Array],
    min_confidence: float | None = None,
) -> Labelling:
    sample_count = 0

    def count_samples(block: Array) -> Array:
        nonlocal sample_count
        sample_count += len(block)
        return block

    system = choice.rescoring_system
    config = PRETRAINED_CONFIG if system.role == "neural" else BUILT_IN_CONFIG
    subsegment_system = _choose_subsegment_system(model, system)
    segments = extract_segments(model.vad, system, subsegment_system, map(count_samples, blocks))
    groups = identify_clusters(system, speakers, cluster_segments(config, segments), min_confidence)
    return _build_result(list(_assign_labels(groups, speakers)), sample_count)


def _choose_subsegment_system(model: Model, segment_system: System) -> System:
    """Avoid a pretrained network, which is expensive and inaccurate on such short speech."""
    if segment_system.role != "neural":
        return segment_system
    return model.select_runnable_systems().get_system("fused") or model.systems[0]


def _assign_labels(
    groups: Iterable[TurnGroup], speakers: Iterable[SpeakerModel]
) -> Iterator[tuple[str, TurnGroup]]:
    """Yield `groups` with their labels.

    A speaker who was enrolled from this recording still consumes a number, so that enrolling one
    unknown speaker does not renumber the others.
    """
    reserved_keys = {get_name_key(speaker.name) for speaker in speakers}
    candidates = (f"stranger-{number}" for number in count(1))
    unused_labels = (label for label in candidates if get_name_key(label) not in reserved_keys)
    for group in groups:
        if group.turns and not group.decision.speaker:
            yield next(unused_labels), group
            continue
        if group.is_enrollment_source:
            next(unused_labels)
        if group.decision.speaker:
            yield group.decision.speaker, group


def _build_result(labeled_groups: Sequence[tuple[str, TurnGroup]], sample_count: int) -> Labelling:
    segments = _merge_adjacent_segments(
        Segment(turn.start / SAMPLE_RATE, turn.end / SAMPLE_RATE, label, group.decision.speaker)
        for label, group in labeled_groups
        for turn in group.turns
    )
    durations: dict[str, float] = defaultdict(float)
    for segment in segments:
        durations[segment.label] += segment.end - segment.start
    # Where several groups have one label, report the decision of the one with the most turns.
    largest_groups = dict(sorted(labeled_groups, key=lambda pair: len(pair[1].turns)))
    speakers = []
    for label, seconds in sorted(durations.items(), key=lambda item: -item[1]):
        result = Identity.from_decision(largest_groups[label].decision)
        speakers.append(
            Speaker(
                label,
                result.speaker,
                result.confidence,
                result.reason,
                round(seconds, 2),
                result.closest,
                result.required_confidence,
                result.hint,
            )
        )
    return Labelling(round(sample_count / SAMPLE_RATE, 3), speakers, segments)


def _merge_adjacent_segments(segments: Iterable[Segment]) -> list[Segment]:
    merged: list[Segment] = []
    for segment in sorted(segments, key=lambda segment: segment.start):
        if (
            merged
            and merged[-1].label == segment.label
            and segment.start - merged[-1].end < _MAX_MERGE_GAP_SECONDS
        ):
            merged[-1] = Segment(merged[-1].start, segment.end, segment.label, segment.speaker)
        else:
            merged.append(segment)
    return merged

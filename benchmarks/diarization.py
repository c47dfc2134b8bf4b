"""Compare `edgeid label` with agglomerative clustering of sherpa-onnx embeddings.

pip install -r benchmarks/requirements.txt
python -m benchmarks.diarization errors [--model CAMPPLUS.onnx] [--every N]
python -m benchmarks.diarization names [--model CAMPPLUS.onnx] [--every N]
python -m benchmarks.diarization speed

The diarization error rate (DER) is pyannote.metrics', with no collar and with overlaps scored. The
peer gets edgeid's speech regions, in windows of 1.5 s every 0.75 s. Its linkage and threshold are
the best over all the scenes, chosen afterwards.
"""

import argparse
import itertools
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate
from scipy.cluster.hierarchy import fcluster, linkage

from benchmarks import scenes, trials
from benchmarks.embedders import load_sherpa_onnx
from benchmarks.homes import compute_percentage
from benchmarks.meetings import make_meeting_scene
from benchmarks.resource_usage import measure_command
from benchmarks.streaming import enroll_speakers, load_model
from edgeid.diarization.pipeline import diarize_audio
from edgeid.dsp import SAMPLE_RATE
from edgeid.scoring.model import Model
from edgeid.streaming.engine import choose_engine

_WINDOW_SECONDS, _HOP_SECONDS = 1.5, 0.75
_CLUSTERINGS = list(itertools.product(("average", "complete"), np.arange(0.4, 0.91, 0.05)))
_MEETING_COUNT = 12


def generate_conversation_scenes(*, far):
    for members, samples, turns in trials.generate_conversations(far=far):
        yield scenes.Scene("", scenes.get_enrollment_audio(members), samples, turns)


def sample_scenes(make_scene, count, seed, stride):
    return (
        make_scene(index, np.random.default_rng([seed, index])) for index in range(0, count, stride)
    )


def generate_conversation_sets(stride):
    for distance in ("near", "far"):
        yield (
            f"Conversations, {distance}",
            itertools.islice(generate_conversation_scenes(far=distance == "far"), 0, None, stride),
        )
    yield "Meetings", sample_scenes(make_meeting_scene, _MEETING_COUNT, 100, stride)


def generate_home_sets(stride):
    for seed, (kind, (make_scene, count)) in enumerate(scenes.SCENE_FACTORIES.items()):
        yield kind, sample_scenes(make_scene, count, seed, stride)


def diarize_scene(model: Model, engine, scene: scenes.Scene):
    speaker_models = list(enroll_speakers(model, scene.enrollments).values())
    return diarize_audio(
        model, choose_engine(model, engine), speaker_models, [scene.samples]
    ).segments


def build_annotation(spans):
    """Build an `Annotation` from `spans` of (speaker, start, end)."""
    annotation = Annotation()
    for track, (speaker, start, end) in enumerate(spans):
        annotation[Segment(start, end), track] = speaker
    return annotation.support()


def generate_peer_annotations(embed_samples, samples, regions):
    """Yield one annotation per `_CLUSTERINGS` entry, split between adjacent window centers."""
    embeddings, spans = [], []
    for start, end in regions:
        count = max(1, int(np.ceil((end - start - _WINDOW_SECONDS) / _HOP_SECONDS)) + 1)
        starts = np.linspace(start, max(start, end - _WINDOW_SECONDS), count)
        embeddings += [
            embed_samples(
                samples[
                    int(first * SAMPLE_RATE) : int(min(first + _WINDOW_SECONDS, end) * SAMPLE_RATE)
                ]
            )
            for first in starts
        ]
        spans += itertools.pairwise([start, *(starts[1:] + starts[:-1] + _WINDOW_SECONDS) / 2, end])
    for method, threshold in _CLUSTERINGS:
        clusters = fcluster(linkage(embeddings, method, "cosine"), threshold, "distance")
        yield build_annotation(
            (cluster, *span) for cluster, span in zip(clusters, spans, strict=True)
        )


def benchmark_errors(onnx_path, stride):
    model, embed_samples = load_model(onnx_path), load_sherpa_onnx(onnx_path) if onnx_path else None
    metrics = defaultdict(DiarizationErrorRate)
    scene_sets = [*generate_conversation_sets(stride), next(generate_home_sets(stride))]
    engines = ["fused", "neural"] if onnx_path else ["fused"]
    for kind, scene_set in scene_sets:
        for scene in scene_set:
            hypotheses = {
                engine: build_annotation(
                    (segment.label, segment.start, segment.end)
                    for segment in diarize_scene(model, engine, scene)
                )
                for engine in engines
            }
            if embed_samples:
                regions = hypotheses["neural"].get_timeline().support()
                hypotheses |= zip(
                    _CLUSTERINGS,
                    generate_peer_annotations(embed_samples, scene.samples, regions),
                    strict=True,
                )
            reference = build_annotation(scene.turns)
            full_range = Segment(0, len(scene.samples) / SAMPLE_RATE)
            for system, hypothesis in hypotheses.items():
                metrics[kind, system](reference, hypothesis, uem=Timeline([full_range]))
    systems = {f"edgeid {engine}": engine for engine in engines}
    if embed_samples:
        best = min(
            _CLUSTERINGS,
            key=lambda clustering: sum(abs(metrics[kind, clustering]) for kind, _ in scene_sets),
        )
        systems[f"sherpa-onnx, {best[0]} linkage at {best[1]:.2f}"] = best
    rows = [
        [name, *(_format_error_cell(metrics[kind, system]) for kind, _ in scene_sets)]
        for name, system in systems.items()
    ]
    trials.print_table(
        "DER % (of which confusion)", ["System", *(kind for kind, _ in scene_sets)], rows
    )


def _format_error_cell(metric):
    return f"{100 * abs(metric):.1f} ({100 * metric['confusion'] / metric['total']:.1f})"


def get_predicted_name(turn, segments):
    """Return the name that `segments` assign to `turn`, or None.

    An incorrect name counts if it covers over 1 s or over half of the labeled time. The correct
    name must cover over half.
    """
    seconds = defaultdict(float)
    for segment in segments:
        seconds[segment.speaker] += max(
            0, min(segment.end, turn.end) - max(segment.start, turn.start)
        )
    half_seconds = sum(seconds.values()) / 2
    wrong_names = [
        name
        for name in seconds
        if name not in (None, turn.speaker) and seconds[name] > min(1, half_seconds)
    ]
    if wrong_names:
        return wrong_names[0]
    return turn.speaker if seconds[turn.speaker] > half_seconds else None


def benchmark_names(onnx_path, stride):
    model, rows = load_model(onnx_path), []
    for kind, scene_set in itertools.chain(
        generate_conversation_sets(stride), generate_home_sets(stride)
    ):
        members, unknown_results, hours = [], defaultdict(list), 0
        for scene in scene_set:
            segments = diarize_scene(model, None, scene)
            hours += len(scene.samples) / SAMPLE_RATE / 3600
            for turn in scene.turns:
                if kind == "Meetings" and turn.end - turn.start < 1:
                    continue  # a backchannel: the overlapped speaker's name is also correct
                predicted = get_predicted_name(turn, segments)
                if turn.speaker in scene.enrollments:
                    members.append((turn.speaker, predicted))
                else:
                    unknown_results[scene.case].append(bool(predicted))
        false_accepts = list(itertools.chain(*unknown_results.values()))
        rows.append(
            [
                kind,
                compute_percentage(predicted == expected for expected, predicted in members),
                compute_percentage(
                    predicted not in (None, expected) for expected, predicted in members
                ),
                compute_percentage(false_accepts)
                if members
                else f"{sum(false_accepts) / hours:.1f} an hour",
                max(map(compute_percentage, unknown_results.values()))
                if len(unknown_results) > 1
                else "",
            ]
        )
    header = ["Scene", "Named %", "Misnamed %", "Strangers named %", "Worst case %"]
    trials.print_table("With CAM++" if onnx_path else "fused", header, rows)


def benchmark_speed(_onnx_path, _stride):
    """Measure the whole command on conversations of 59 speakers, looped to each duration."""
    conversation = np.concatenate(
        [scene.samples for scene in generate_conversation_scenes(far=False)]
    )
    rows = []
    with tempfile.TemporaryDirectory() as temp_directory:
        path = Path(temp_directory, "conversation.wav")
        environment = os.environ | {"EDGEID_DATA_DIR": temp_directory}
        for name, samples in scenes.get_enrollment_audio(list(trials.load_sessions())[:5]).items():
            soundfile.write(path, samples, SAMPLE_RATE)
            measure_command(sys.executable, "-m", "edgeid", "enroll", name, path, env=environment)
        for minutes in (1, 10, 60, 600):
            with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:
                while remaining_count := minutes * 60 * SAMPLE_RATE - file.frames:
                    file.write(conversation[:remaining_count].clip(-1, 1))
            rows.append(
                [
                    minutes,
                    *measure_command(
                        sys.executable, "-m", "edgeid", "label", path, env=environment
                    ),
                ]
            )
    trials.print_table("edgeid label", ["Minutes", "CPU s", "Wall s", "Peak MB"], rows)


if __name__ == "__main__":
    benchmarks = {"errors": benchmark_errors, "names": benchmark_names, "speed": benchmark_speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--model", type=Path, help="CAM++")
    parser.add_argument("--every", type=int, default=1, help="evaluate only every Nth scene")
    arguments = parser.parse_args()
    benchmarks[arguments.benchmark](arguments.model, arguments.every)

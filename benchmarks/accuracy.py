"""Measure identification rates on near-field and far-field audiobooks, at default settings.

python -m benchmarks.accuracy [--model CAMPPLUS.onnx] [--only stream|limits|pairs|cuts]
"""

import argparse
from itertools import chain, product
from pathlib import Path

import numpy as np

from benchmarks import trials
from benchmarks.streaming import (
    RATE_HEADERS,
    compute_open_set_percentages,
    enroll_speakers,
    evaluate_stream,
    load_model,
)
from edgeid.bundle.format import Bundle
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.chunker import extract_chunks
from edgeid.scoring.model import Model
from edgeid.scoring.scorer import Scorer
from edgeid.streaming.clips import identify_clip
from edgeid.streaming.engine import choose_engine
from edgeid.streaming.foreground import FULL_RANGE, find_foreground


def embed_clips(model: Model, clips, engine=None):
    system = choose_engine(model, engine).rescoring_system
    return [
        (name, system.pool_chunks(extract_chunks(model.vad, [samples]))) for name, samples in clips
    ]


def create_clip_scorer(model: Model, engine=None):
    """Return a function that maps clips to their scores against every enrolled dev speaker."""
    speaker_models = list(enroll_speakers(model, trials.get_enrollment_audio()).values())
    scorer = Scorer(choose_engine(model, engine).rescoring_system, speaker_models)
    return lambda clips: np.array(
        [
            scorer.identify_speaker(embeddings).scores
            for _, embeddings in embed_clips(model, clips, engine)
        ]
    )


def predict_speakers(
    model: Model, speaker_models, embedded_clips, household_size=trials.HOUSEHOLD_SIZE
):
    """Yield (expected, predicted) for each clip and household, scored as by `identify`."""
    for members in trials.split_into_households(list(speaker_models), household_size)[:20]:
        scorer = Scorer(
            choose_engine(model).rescoring_system, [speaker_models[name] for name in members]
        )
        for name, embeddings in embedded_clips:
            yield name if name in members else None, scorer.identify_speaker(embeddings).speaker


def benchmark_limits(model: Model):
    """Measure the false accept rate by household size, enrollment duration and input level."""
    speaker_models = enroll_speakers(model, trials.get_enrollment_audio())
    short_speaker_models = enroll_speakers(model, trials.get_enrollment_audio(10))
    rows = {}

    def add_case(case, *arguments):
        identification_rate, _, false_accept_rate = compute_open_set_percentages(
            list(predict_speakers(model, *arguments))
        )
        rows.setdefault(case, [case]).extend((identification_rate, false_accept_rate))

    for far in (False, True):
        clips = trials.make_test_clips(6, 6, far=far)
        embedded_clips = embed_clips(model, clips)
        for household_size in (1, 2, 5, 50):
            add_case(f"{household_size} enrolled", speaker_models, embedded_clips, household_size)
        add_case("10 s of enrolment", short_speaker_models, embedded_clips)
        for dbfs in (-45, -10):
            add_case(
                f"{dbfs} dBFS",
                speaker_models,
                embed_clips(
                    model, [(name, trials.scale_to_dbfs(samples, dbfs)) for name, samples in clips]
                ),
            )
    header = [f"{distance}: {rate}" for distance in ("Near", "Far") for rate in RATE_HEADERS[::2]]
    trials.print_table("6 s clips", ["Case", *header], list(rows.values()))

    engine = choose_engine(model).create_engine(list(speaker_models.values()))
    segments = [
        segment for sound in trials.load_sounds("nonspeech") for segment in np.array_split(sound, 8)
    ]
    identified_count = sum(
        bool(identify_clip(model.vad, engine, [segment]).speaker) for segment in segments
    )
    print(
        f"\nNon-speech pieces named, with everyone enrolled: {identified_count} of {len(segments)}"
    )


def benchmark_pairs(model: Model):
    """Count identified commands made of an unknown speaker, a pause and an enrolled speaker."""
    speaker_models = enroll_speakers(model, trials.get_enrollment_audio())
    rng = np.random.default_rng(0)
    is_identified = []
    clips = trials.make_test_clips(2.5, 2)
    for members in trials.split_into_households(list(speaker_models)):
        engine = choose_engine(model).create_engine([speaker_models[name] for name in members])
        unknown_clips = [samples for name, samples in clips if name not in members]
        for member_clip in (samples for name, samples in clips if name in members):
            unknown_clip = unknown_clips[rng.integers(len(unknown_clips))][
                : int(rng.uniform(1, 2.5) * SAMPLE_RATE)
            ]
            pause = rng.normal(0, 3e-4, int(rng.uniform(0.3, 1) * SAMPLE_RATE)).astype("f4")
            unknown_clip, member_clip = (
                trials.scale_to_dbfs(samples, -26) for samples in (unknown_clip, member_clip)
            )
            commands = (
                [unknown_clip, pause, member_clip],
                [member_clip[:SAMPLE_RATE], pause, member_clip[SAMPLE_RATE:]],
            )
            is_identified.append(
                [bool(identify_clip(model.vad, engine, command).speaker) for command in commands]
            )
    rows = [[len(is_identified), *(100 * np.mean(is_identified, axis=0)).tolist()]]
    trials.print_table(
        "Commands with a pause", ["Tries", "Two people named %", "One person named %"], rows
    )


def benchmark_cuts(model: Model):
    """Count the lone members' commands that `cut_other_voices` shortens, by one half's level."""
    speaker_models, is_cut = enroll_speakers(model, trials.get_enrollment_audio()), {}
    clips, pause = dict(trials.make_test_clips(3.5, 1)), np.zeros(SAMPLE_RATE // 4, "f4")
    for members in trials.split_into_households(list(speaker_models)):
        engine = choose_engine(model).create_engine([speaker_models[name] for name in members])
        for name, attenuation_db, order in product(members, (0, 6, 12), (1, -1)):
            first, second = np.split(clips[name], 2)
            gains = (1, 10 ** (-attenuation_db / 20))[::order]
            blocks = [gains[0] * first, pause, gains[1] * second]
            actual = find_foreground(model.vad, engine.first_pass_scorer, blocks)
            is_cut.setdefault(attenuation_db, []).append(actual != FULL_RANGE)
    rows = [[db, len(flags), 100 * np.mean(flags)] for db, flags in is_cut.items()]
    trials.print_table("One member's commands", ["One half quieter by dB", "Tries", "Cut %"], rows)


def benchmark_stream(model: Model):
    """Measure the open-set rates and the identification delay on streamed conversations."""
    speaker_models, rows = enroll_speakers(model, trials.get_enrollment_audio()), []
    for engine in ("cascade", "neural") if model.get_system("neural") else ("ivector", "fused"):
        for distance in ("near", "far"):
            conversation_results = (
                evaluate_stream(
                    Bundle(model, [speaker_models[name] for name in members]), engine, *conversation
                )
                for members, *conversation in trials.generate_conversations(far=distance == "far")
            )
            turn_results = list(chain(*conversation_results))
            delay = float(np.median([result.delay for result in turn_results if result.delay]))
            rows.append([engine, distance, *compute_open_set_percentages(turn_results), delay])
    trials.print_table(
        "Conversations", ["Engine", "Distance", *RATE_HEADERS, "Seconds to the name"], rows
    )


def main():
    benchmarks = {
        "stream": benchmark_stream,
        "limits": benchmark_limits,
        "pairs": benchmark_pairs,
        "cuts": benchmark_cuts,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", type=Path, help="path of the CAM++ ONNX file (default: the built-in model)"
    )
    parser.add_argument("--only", choices=benchmarks)
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    for name in [arguments.only] if arguments.only else benchmarks:
        benchmarks[name](model)


if __name__ == "__main__":
    main()

"""Measure how often enrollment validation rejects impostor speech and genuine speech.

python -m benchmarks.enrollment_validation [--model CAMPPLUS.onnx]

One speaker at a time is enrolled, with 20 s. The impostor for speaker n is speaker n + 7.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import trials
from benchmarks.streaming import load_model
from edgeid.dsp import SAMPLE_RATE
from edgeid.errors import ConfirmationRequiredError
from edgeid.operations.enrollment_validation import validate_enrollment
from edgeid.scoring.model import Model
from edgeid.speakers.enrollment import (
    Recording,
    build_speaker_model,
    embed_new_speech,
    quantize_samples,
)


def is_rejected(model: Model, existing_speaker, *files):
    recordings = [Recording.from_samples(quantize_samples(samples), model.vad) for samples in files]
    try:
        validate_enrollment(
            model,
            "Ada",
            embed_new_speech(recordings, [], model),
            [existing_speaker] if existing_speaker else [],
        )
    except ConfirmationRequiredError:
        return True
    return False


def build_attempts(model: Model, index, speaker_sessions, impostor):
    first, second, impostor = (
        samples[: 20 * SAMPLE_RATE] for samples in (*speaker_sessions[:2], impostor)
    )
    speaker_model = build_speaker_model(
        model, "Ada", [Recording.from_samples(quantize_samples(first), model.vad)]
    )
    half = 10 * SAMPLE_RATE
    turns = np.stack((first.reshape(5, -1), impostor.reshape(5, -1)), axis=1)[:3].ravel()
    room_channel = trials.create_room_channel(index)
    return {
        "Someone else's 20 s, added": (speaker_model, impostor),
        "Two people in one file, 10 s each": (
            None,
            np.concatenate((first[:half], impostor[:half])),
        ),
        "Two people in one file, in turns of 4 s": (None, turns),
        "Two people in two files": (None, first[:half], impostor[:half]),
        "Their own 20 s of another day, added": (speaker_model, second),
        "The same, from across a noisy room": (speaker_model, room_channel(second)),
        "One person in one file": (None, second),
        "One person's two days, in two files": (None, first[:half], second[:half]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    model = load_model(parser.parse_args().model)
    speakers = trials.load_long_sessions(20)
    rejections = {}
    for index, speaker_sessions in enumerate(speakers):
        impostor = speakers[(index + 7) % len(speakers)][1]
        for kind, attempt in build_attempts(model, index, speaker_sessions, impostor).items():
            rejections.setdefault(kind, []).append(is_rejected(model, *attempt))
    rows = [[kind, sum(flags), len(flags)] for kind, flags in rejections.items()]
    trials.print_table("Enrolment's checks", ["Attempt", "Rejected", "Of"], rows)


if __name__ == "__main__":
    main()

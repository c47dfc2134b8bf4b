"""Measure how often an addition to a speaker is falsely accepted and falsely rejected.

python -m benchmarks.speaker_verification [--model CAMPPLUS.onnx]

Each speaker is enrolled with 20 s, and tested with another day's speech of every speaker in their
half. One half chooses the LLR threshold, and the other is reported.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import trials
from benchmarks.streaming import load_model
from edgeid.dsp import SAMPLE_RATE
from edgeid.scoring.model import Model
from edgeid.speakers.enrollment import Recording, build_speaker_model, quantize_samples
from edgeid.storage.speaker_verification import SpeakerVerifier
from edgeid.streaming.engine import choose_engine

THRESHOLDS = (-3, -2, -1, 0, 1)
FALSE_ACCEPT_COST = 5  # relative to a false reject, which only asks for confirmation
ROOM_COUNT = 3
CHANNELS = (("near", "near"), ("near", "room"), ("room", "room"))  # of enrollment and test
CLIP_COUNTS = {20: 1, 2: 4, 5: 3}  # by seconds: a recording, and two lengths of turn


def embed_audio(model: Model, samples):
    recording = Recording.from_samples(quantize_samples(samples), model.vad)
    return build_speaker_model(model, "Ada", [recording])


def embed_speaker(model: Model, sessions, room_index):
    """Return the enrollment by (channel, "enrollment"), and the tests by (channel, seconds)."""
    speech, embedded = trials.remove_pauses(sessions[1]), {}
    for name, channel in {
        "near": np.asarray,
        "room": trials.create_room_channel(room_index),
    }.items():
        embedded[name, "enrollment"] = embed_audio(model, channel(sessions[0][: 20 * SAMPLE_RATE]))
        for seconds, count in CLIP_COUNTS.items():
            source, length = speech if count > 1 else sessions[1], seconds * SAMPLE_RATE
            clips = (source[index * length :][:length] for index in range(count))
            embedded[name, seconds] = [embed_audio(model, channel(clip)) for clip in clips]
    return embedded


def compute_error_rates(model: Model, speakers) -> Iterator[np.ndarray]:
    """Yield for each condition the (threshold, 2) false accept and false reject rates, in %."""
    system = choose_engine(model).rescoring_system
    for (enrollment_channel, test_channel), seconds in product(CHANNELS, CLIP_COUNTS):
        llrs = {True: [], False: []}
        for index, speaker in enumerate(speakers):
            verifier = SpeakerVerifier(system, speaker[enrollment_channel, "enrollment"], [])
            for test_index, test in enumerate(speakers):
                if enrollment_channel == "near" or (index - test_index) % ROOM_COUNT == 0:
                    clips = (clip for clip in test[test_channel, seconds] if clip.vectors)
                    llrs[index == test_index] += [
                        verifier.verify_speech(clip).llr for clip in clips
                    ]
        nontarget, target = (np.array(llrs[is_target])[:, None] for is_target in (False, True))
        rates = (nontarget >= THRESHOLDS).mean(axis=0), (target < THRESHOLDS).mean(axis=0)
        yield 100 * np.column_stack(rates)


def print_report(model: Model, speakers):
    mean_rates = np.mean(list(compute_error_rates(model, speakers[::2])), axis=0)
    threshold = THRESHOLDS[np.argmin(mean_rates @ (FALSE_ACCEPT_COST, 1))]
    rates = list(compute_error_rates(model, speakers[1::2]))
    labels = [
        f"{enrollment}, then {seconds} s {test}"
        for (enrollment, test), seconds in product(CHANNELS, CLIP_COUNTS)
    ]
    rows = [
        [label, *(f"{accepted:.1f} / {rejected:.0f}" for accepted, rejected in row)]
        for label, row in zip([*labels, "mean"], [*rates, np.mean(rates, axis=0)], strict=True)
    ]
    title = f"False accepts / false rejects in %, by threshold; the other half chose {threshold}"
    trials.print_table(title, ["Enrolled, then added", *map(str, THRESHOLDS)], rows)


def print_children_report(model: Model):
    """Add the second half of each child's sitting to every child's first half."""
    system = choose_engine(model).rescoring_system
    children = [
        [embed_audio(model, samples) for samples in sessions]
        for sessions in trials.load_sessions("children").values()
    ]
    is_accepted = np.array(
        [
            [verifier.verify_speech(addition).is_accepted for _, addition in children]
            for verifier in (SpeakerVerifier(system, enrolled, []) for enrolled, _ in children)
        ]
    )
    is_own = np.eye(len(children), dtype=bool)
    rows = [[100 * is_accepted[~is_own].mean(), 100 * (~is_accepted[is_own]).mean()]]
    trials.print_table("Children", ["False accepts %", "False rejects %"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    model = load_model(parser.parse_args().model)
    all_sessions = trials.load_long_sessions(20)
    speakers = [
        embed_speaker(model, sessions, index // 2 % ROOM_COUNT)
        for index, sessions in enumerate(all_sessions)
    ]
    print_report(model, speakers)
    print_children_report(model)


if __name__ == "__main__":
    main()

"""Measure errors on narrowband channels with the bandwidth check off, and its detection rate.

python -m benchmarks.bandwidth [--onnx CAMPPLUS.onnx]

Each data set's speakers form random households of four; the rest are unknown speakers. A channel
is applied to the enrollments, the tests or both. Tests are scored without history, as `identify`
scores them.
"""

import argparse
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
import soxr

from benchmarks.streaming import compute_open_set_percentages, load_model
from benchmarks.trials import get_corpus_directory
from edgeid.audio.files import find_audio_files, read_file
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.chunker import extract_chunks
from edgeid.dsp.vad import Vad
from edgeid.scoring.decision import MAX_NARROWBAND_FRACTION
from edgeid.scoring.model import Model
from edgeid.scoring.scorer import Scorer
from edgeid.scoring.system import System
from edgeid.speakers.enrollment import is_mostly_narrowband
from edgeid.speakers.speaker_model import EmbeddedRecording, SpeakerModel

HOUSEHOLD_COUNT, HOUSEHOLD_SIZE, SPEAKER_COUNT, TESTS_PER_SPEAKER = 30, 4, 30, 4
ENROLLMENT_SECONDS, TEST_SECONDS = 20, 3


def resample_round_trip(rate, samples):
    return soxr.resample(soxr.resample(samples, SAMPLE_RATE, rate), rate, SAMPLE_RATE)


def transcode_mp3(samples):
    with TemporaryDirectory() as directory:
        soundfile.write(f"{directory}/a.wav", samples, SAMPLE_RATE)
        subprocess.run(["ffmpeg", "-v", "error", "-i", "a.wav", "a.mp3"], cwd=directory, check=True)
        return read_file(Path(directory, "a.mp3"))


CHANNELS = {"none": lambda samples: samples, "mp3": transcode_mp3} | {
    f"{rate} Hz": partial(resample_round_trip, rate) for rate in (12_000, 11_025, 10_000, 8000)
}


def load_audiobook_clips():
    """Yield [enrollment, *tests] per speaker: their own microphone, tested on another session."""
    sessions = [
        sorted(speaker.iterdir()) for speaker in sorted((get_corpus_directory() / "dev").iterdir())
    ]
    for first, second, *_ in [files for files in sessions if len(files) > 1][:SPEAKER_COUNT]:
        test_audio = read_file(second)[: TESTS_PER_SPEAKER * TEST_SECONDS * SAMPLE_RATE]
        yield [
            read_file(first)[: ENROLLMENT_SECONDS * SAMPLE_RATE],
            *np.array_split(test_audio, TESTS_PER_SPEAKER),
        ]


def load_studio_clips():
    """Yield [enrollment, *tests] per speaker: a shared studio, tested in other emotions."""
    for speaker in sorted((get_corpus_directory() / "moods").iterdir())[:SPEAKER_COUNT]:
        test_files = sorted(speaker.glob("*-0.opus"))[:TESTS_PER_SPEAKER]
        yield [read_file(file) for file in (speaker / "enrol.opus", *test_files)]


def extract_channel_chunks(vad: Vad, channel, clips):
    filtered = channel(np.concatenate(clips))
    parts = np.split(filtered, np.cumsum([len(clip) for clip in clips[:-1]]))
    return [list(extract_chunks(vad, [part])) for part in parts]


def is_narrowband(chunks):
    return sum(chunk.is_narrowband for chunk in chunks) > MAX_NARROWBAND_FRACTION * len(chunks)


def embed_speaker(model: Model, name, clips):
    """Return the speaker model and the test embeddings by role, bypassing the bandwidth check."""
    enrollment, *tests = [[replace(chunk, band="wide") for chunk in clip] for clip in clips]
    pooled = {
        system.role: [system.pool_chunks(test) for test in tests if test]
        for system in model.systems
    }
    return SpeakerModel.from_recordings(
        name, [EmbeddedRecording.from_chunks(name, b"", enrollment, model)]
    ), pooled


def format_rates(system: System, enrolled_speakers, test_speakers):
    rng, predictions = np.random.default_rng(0), []
    for _ in range(HOUSEHOLD_COUNT):
        members = rng.choice(len(enrolled_speakers), HOUSEHOLD_SIZE, replace=False)
        scorer = Scorer(system, [enrolled_speakers[member][0] for member in members])
        for index, (speaker_model, tests) in enumerate(test_speakers):
            expected = speaker_model.name if index in members else None
            predictions += [
                (expected, scorer.identify_speaker(test).speaker) for test in tests[system.role]
            ]
    return "/".join(f"{rate:.1f}" for rate in compute_open_set_percentages(predictions))


def count_narrowband_rejections(vad: Vad):
    for directory in ("more", "unlabelled"):
        clips = [
            list(extract_chunks(vad, [read_file(file)]))
            for file in find_audio_files(get_corpus_directory() / directory)
        ]
        unscored, rejected = sum(map(is_narrowband, clips)), sum(map(is_mostly_narrowband, clips))
        print(f"{directory}: of {len(clips)}, {unscored} unscored, {rejected} not enrollable")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--onnx", type=Path)
    model = load_model(parser.parse_args().onnx)
    count_narrowband_rejections(model.vad)
    print("Named/misnamed/strangers named, %, with both sides narrowed; the enrolment; the test")
    for data_set, load_clips in (("readers", load_audiobook_clips), ("actors", load_studio_clips)):
        recordings, speakers_by_channel = list(load_clips()), {}
        for name, channel in CHANNELS.items():
            clips = [extract_channel_chunks(model.vad, channel, speaker) for speaker in recordings]
            narrowband_fraction = np.mean(
                [is_narrowband(clip) for speaker in clips for clip in speaker]
            )
            print(f"{data_set}, {name}: {narrowband_fraction:.0%} detected as narrowband")
            narrowband = speakers_by_channel[name] = [
                embed_speaker(model, str(index), speaker_clips)
                for index, speaker_clips in enumerate(clips)
            ]
            conditions = (
                (narrowband, narrowband),
                (narrowband, speakers_by_channel["none"]),
                (speakers_by_channel["none"], narrowband),
            )
            for system in (system for system in model.systems if system.role != "network"):
                print(
                    f"  {system.role:8}",
                    *(f"{format_rates(system, *condition):16}" for condition in conditions),
                    flush=True,
                )


if __name__ == "__main__":
    main()

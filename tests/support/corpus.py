"""Speech from the corpus, or else synthetic, under short speaker aliases."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile

from edgeid.bundle.format import Bundle
from edgeid.config.settings import Settings
from edgeid.daemon.listener import Listener
from edgeid.speakers.enrollment import Recording, build_speaker_model, quantize_samples

RATE = 16_000
SPEAKER_IDS = {"Ada": "ls-1462", "Ben": "ls-2428", "Cat": "ls-2035", "stranger": "ls-5694"}
NEEDS_CORPUS = "needs real speech; set EDGEID_CORPUS to the audio that docs/figures.md describes"


@cache
def read_audio(path):
    return soundfile.read(path, dtype="float32")[0]


def generate_silence(seconds):
    return np.random.default_rng(0).normal(0, 3e-4, int(seconds * RATE)).astype(np.float32)


def encode_pcm(*parts):
    return (np.concatenate(parts) * 32767).astype("<i2").tobytes()


def build_bundle(model, enrollments):
    """`enrollments` maps recording name to its samples."""
    recordings = {
        name: Recording.from_samples(quantize_samples(samples), model.vad)
        for name, samples in enrollments.items()
    }
    return Bundle(
        model,
        [build_speaker_model(model, name, [recording]) for name, recording in recordings.items()],
    )


def collect_events(bundle, blocks, engine=None, **options):
    events = []
    sinks = [lambda event, _: events.append(event)]
    with Listener(lambda: bundle, Settings(engine=engine), sinks, **options) as listener:
        for block in blocks:
            listener.process_block(block)
    return events


class Corpus:
    """Without a path it has only SPEAKER_IDS, in the voices that tools/make_demo_audio.py makes."""

    def __init__(self, path=None):
        self._path = path

    @property
    def path(self):
        return self._path or pytest.skip(NEEDS_CORPUS)

    def _read_session(self, name, index):
        if name in SPEAKER_IDS and not self._path:
            return read_audio(Path(__file__).parents[1] / "voices" / name / f"{index}.opus")
        return read_audio(
            sorted((self.path / "dev" / SPEAKER_IDS.get(name, name)).iterdir())[index]
        )

    def get_enrollment(self, name, seconds=20, skip=0):
        return self._read_session(name, 0)[skip * RATE :][: int(seconds * RATE)]

    def get_speech(self, name, seconds, skip=0):
        """Return speech from another session than the enrollment, with its pauses shortened."""
        samples = self._read_session(name, 1)[: 38 * RATE]
        frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)
        is_speech = frames.std(axis=1) > 0.1 * frames.std()
        speech = frames[np.convolve(is_speech, np.ones(15), "same") > 0].ravel()
        return speech[int(skip * RATE) :][: int(seconds * RATE)]

    @staticmethod
    def save_audio(path, samples, rate=RATE, **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, rate, **options)
        return path

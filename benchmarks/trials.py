"""Deterministic trials from the dev speakers of EDGEID_CORPUS, and their error rates.

A speaker is enrolled from the first chapter and tested on the others, which are separate sessions.
"""

import os
from collections.abc import Callable, Iterator
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeid.audio.files import find_audio_files, find_speaker_directories, read_file
from edgeid.dsp import SAMPLE_RATE
from edgeid_trainer.augment.acoustics import AcousticScene
from edgeid_trainer.evaluation.metrics import DetCurve

HOUSEHOLD_SIZE = 5
TURN_SECONDS = (1.5, 3, 4, 5, 6, 14)


class Clip(NamedTuple):
    speaker: str
    samples: np.ndarray


class Turn(NamedTuple):
    speaker: str
    start: float
    end: float


def get_corpus_directory() -> Path:
    if "EDGEID_CORPUS" not in os.environ:
        raise SystemExit(
            "EDGEID_CORPUS is not set; set it to the corpus directory (docs/figures.md)"
        )
    return Path(os.environ["EDGEID_CORPUS"])


@cache
def load_sessions(subset: str = "dev") -> dict[str, list[np.ndarray]]:
    """Return each speaker's recordings in `subset`, omitting speakers with only one."""
    speakers = find_speaker_directories(get_corpus_directory() / subset)
    return {name: list(map(read_file, files)) for name, files in speakers.items() if len(files) > 1}


def load_long_sessions(min_seconds: int) -> list[list[np.ndarray]]:
    """Return the recordings of each dev speaker whose first two last at least `min_seconds`."""
    min_samples = min_seconds * SAMPLE_RATE
    speakers = load_sessions().values()
    return [sessions for sessions in speakers if min(map(len, sessions[:2])) >= min_samples]


@cache
def load_sounds(subset: str) -> list[np.ndarray]:
    return [read_file(path) for path in find_audio_files(get_corpus_directory() / subset)]


def remove_pauses(samples: np.ndarray) -> np.ndarray:
    """Remove long pauses, so that the audio duration approximates the speech duration."""
    blocks = samples[: len(samples) // 320 * 320].reshape(-1, 320)
    is_speech = blocks.std(axis=1) > 0.05 * np.percentile(blocks.std(axis=1), 95)
    return blocks[np.convolve(is_speech, np.ones(11), "same") > 0].ravel()


def create_room_channel(index: int) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that applies a measured RIR and household noise at 10 to 20 dB SNR."""
    rng = np.random.default_rng(index)
    rirs = load_sounds("rooms/dev")
    noises = load_sounds("noise/dev")
    noise = noises[rng.integers(len(noises))]
    scene = AcousticScene(rirs[index % len(rirs)], noise / noise.std(), rng.uniform(10, 20))
    return lambda samples: scale_to_dbfs(scene.simulate_recording(samples, rng), -33)


def scale_to_dbfs(samples: np.ndarray, dbfs: float) -> np.ndarray:
    """Scale `samples` to an RMS level of `dbfs`, with 16-bit quantization and clipping."""
    scaled = np.rint(samples / samples.std() * 10 ** (dbfs / 20) * 32767).clip(-32767, 32767)
    return (scaled / 32767).astype(np.float32)


def get_enrollment_audio(seconds: float = 20, subset: str = "dev") -> dict[str, np.ndarray]:
    return {
        name: remove_pauses(speaker_sessions[0])[: int(seconds * SAMPLE_RATE)]
        for name, speaker_sessions in load_sessions(subset).items()
    }


def make_test_clips(
    seconds: float, clips_per_speaker: int, *, far: bool = False, subset: str = "dev"
) -> list[Clip]:
    test_clips, sample_count = [], int(seconds * SAMPLE_RATE)
    for name, speaker_sessions in load_sessions(subset).items():
        test_audio = np.concatenate([remove_pauses(session) for session in speaker_sessions[1:]])
        starts = np.linspace(
            0,
            len(test_audio) - sample_count,
            min(clips_per_speaker, len(test_audio) // sample_count),
            dtype=int,
        )
        test_clips += [Clip(name, test_audio[start : start + sample_count]) for start in starts]
    return (
        [
            Clip(name, create_room_channel(index)(samples))
            for index, (name, samples) in enumerate(test_clips)
        ]
        if far
        else test_clips
    )


def compute_equal_error_rates(score_clips: Callable[[list[Clip]], np.ndarray]) -> Iterator[float]:
    """Yield the EER in percent on 2 s clips, near-field and then far-field.

    `score_clips` scores clips against the speakers of `get_enrollment_audio()`.
    """
    for far in (False, True):
        tests = make_test_clips(2, 12, far=far)
        is_target = np.array([name for name, _ in tests])[:, None] == np.array(
            list(load_sessions())
        )
        yield 100 * DetCurve.from_scores(score_clips(tests), is_target).equal_error_rate


def split_into_households(
    names: list[str], household_size: int = HOUSEHOLD_SIZE
) -> list[list[str]]:
    order = np.random.default_rng(1).permutation(names).tolist()
    return [
        order[start : start + household_size]
        for start in range(0, len(order) - household_size + 1, household_size)
    ]


def generate_conversations(*, far: bool) -> Iterator[tuple[list[str], np.ndarray, list[Turn]]]:
    """Yield (members, samples, turns) for each household.

    Half of the turns are by unknown speakers, and one turn in four follows without a gap.
    """
    sessions_by_speaker = load_sessions()
    for index, members in enumerate(split_into_households(list(sessions_by_speaker))):
        rng = np.random.default_rng(index)
        unknown_speakers = rng.choice(
            [name for name in sessions_by_speaker if name not in members], 30
        ).tolist()
        speakers = np.repeat(members, len(TURN_SECONDS)).tolist() + unknown_speakers
        script = list(zip(speakers, cycle(TURN_SECONDS)))
        parts, turns = [np.zeros(SAMPLE_RATE, np.float32)], []
        for name, seconds in (script[i] for i in rng.permutation(len(script))):
            source = np.concatenate(sessions_by_speaker[name][1:])
            sample_count = int(seconds * SAMPLE_RATE)
            source = remove_pauses(source) if seconds < 2 else source
            start = sum(map(len, parts)) / SAMPLE_RATE
            turns.append(Turn(name, start, start + seconds))
            parts.append(
                scale_to_dbfs(
                    source[rng.integers(len(source) - sample_count) :][:sample_count],
                    rng.uniform(-30, -22),
                )
            )
            parts.append(
                np.zeros(int(SAMPLE_RATE * rng.uniform(0.2, 2) * (rng.random() > 0.25)), np.float32)
            )
        conversation = np.concatenate(parts)
        conversation += rng.normal(0, 3e-4, len(conversation))
        yield members, create_room_channel(index)(conversation) if far else conversation, turns


def print_table(title: str, header: list[str], rows: list[list[object]]) -> None:
    """Print a Markdown table in the format of docs/figures.md."""
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print(
            "| "
            + " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
            + " |",
            flush=True,
        )

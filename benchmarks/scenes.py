"""Simulated domestic scenes, built from the corpus's evaluation audio.

The rooms and noises are held out from training. The microphones are FFmpeg filters, which neither
training nor calibration uses.
"""

import subprocess
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks import trials
from edgeid.audio.files import find_speaker_directories, read_file
from edgeid.dsp import SAMPLE_RATE
from edgeid_trainer.augment import acoustics

MICROPHONE_FILTERS = {
    "overdriven": "volume=20dB,asoftclip=type=atan:threshold=0.4,volume=-10dB",
    "gated": "agate=threshold=0.025:ratio=6:range=0.01:release=90",
    "humming": r"aeval=val(0)+0.006*sgn(sin(2*PI*60*t))",
    "thin": "highpass=f=400,lowpass=f=4500:p=1",
    "denoised": "afftdn=nr=18:nf=-40:tn=1",
    "compressed": "acompressor=threshold=0.01:ratio=12:attack=2:release=80:makeup=4",
}
TURN_SECONDS = (1.5, 2.5, 4, 6)
HOUSEHOLD_SIZES = (4, 2, 5, 1, 3)  # cycled by scene index
_NOISE_FLOOR_STD = 3e-4


class Scene(NamedTuple):
    case: str
    enrollments: dict[str, np.ndarray]
    samples: np.ndarray
    turns: list[trials.Turn]


def render_scene(
    case, enrollments, script, rng, channel=np.asarray, gap_range=(0.3, 2), background=None
):
    """Render `script`, a list of (speaker, samples). `channel` also applies to `enrollments`."""
    parts, turns, start_seconds = [np.zeros(SAMPLE_RATE)], [], 1.0
    for speaker, speech in script:
        turns.append(trials.Turn(speaker, start_seconds, start_seconds + len(speech) / SAMPLE_RATE))
        parts += [
            trials.scale_to_dbfs(speech, rng.uniform(-29, -23)),
            np.zeros(int(SAMPLE_RATE * rng.uniform(*gap_range))),
        ]
        start_seconds = turns[-1].end + len(parts[-1]) / SAMPLE_RATE
    conversation = np.concatenate(parts)
    conversation += 0 if background is None else np.resize(background, len(conversation))

    def simulate_capture(samples):
        return channel((samples + rng.normal(0, _NOISE_FLOOR_STD, len(samples))).astype("f4"))

    captured_enrollments = {
        name: simulate_capture(trials.scale_to_dbfs(samples, -26))
        for name, samples in enrollments.items()
    }
    return Scene(case, captured_enrollments, simulate_capture(conversation), turns)


def create_microphone_channel(name: str) -> Callable[[np.ndarray], np.ndarray]:
    def apply_filter(samples):
        pcm_options = ["-f", "f32le", "-ac", "1", "-ar", str(SAMPLE_RATE)]
        command = [
            "ffmpeg",
            "-loglevel",
            "error",
            *pcm_options,
            "-i",
            "-",
            "-af",
            MICROPHONE_FILTERS[name],
            *pcm_options,
            "-",
        ]
        return np.frombuffer(subprocess.check_output(command, input=samples.tobytes()), "f4")

    return apply_filter


def create_seat_channel(index, rng):
    rirs, noises = trials.load_sounds("rooms/seats"), trials.load_sounds("noise/dev")
    noise = noises[index % len(noises)]
    scene = acoustics.AcousticScene(rirs[index * len(rirs) // 6], noise / noise.std(), 18)
    return lambda samples: trials.scale_to_dbfs(scene.simulate_recording(samples, rng), -28)


@cache
def get_test_audio(name):
    return np.concatenate(trials.load_sessions()[name][1:])


def sample_utterance(name, seconds, rng):
    source, sample_count = get_test_audio(name), int(seconds * SAMPLE_RATE)
    source = trials.remove_pauses(source) if seconds < 2 else source
    return name, source[rng.integers(len(source) - sample_count) :][:sample_count]


def sample_household(names, index, rng, unknown_count=5):
    shuffled_names = rng.permutation(list(names)).tolist()
    household_size = HOUSEHOLD_SIZES[index % len(HOUSEHOLD_SIZES)]
    return shuffled_names[:household_size], shuffled_names[
        household_size : household_size + unknown_count
    ]


def shuffle_items(items, rng):
    return [items[index] for index in rng.permutation(len(items))]


def get_enrollment_audio(names):
    return {
        name: trials.remove_pauses(trials.load_sessions()[name][0])[: 20 * SAMPLE_RATE]
        for name in names
    }


def sample_script(speakers, rng):
    return shuffle_items(
        [sample_utterance(name, seconds, rng) for name in speakers for seconds in 2 * TURN_SECONDS],
        rng,
    )


def make_room_scene(index, rng):
    members, unknown_speakers = sample_household(trials.load_sessions(), index, rng)
    script = sample_script(members + unknown_speakers, rng)
    return render_scene(
        f"room {index // 2 + 1}",
        get_enrollment_audio(members),
        script,
        rng,
        create_seat_channel(index // 2, rng),
    )


def make_microphone_scene(index, rng):
    (members, unknown_speakers) = sample_household(trials.load_sessions(), index, rng)
    name = list(MICROPHONE_FILTERS)[index // 2]
    return render_scene(
        name,
        get_enrollment_audio(members),
        sample_script(members + unknown_speakers, rng),
        rng,
        create_microphone_channel(name),
    )


def make_single_speaker_scene(index, rng):
    (member, *_), unknown_speakers = sample_household(trials.load_sessions(), index, rng)
    script = [
        sample_utterance(member, seconds, rng) for seconds in 8 * TURN_SECONDS
    ] + sample_script([member, *unknown_speakers], rng)
    return render_scene(
        "",
        get_enrollment_audio([member]),
        script,
        rng,
        create_microphone_channel(list(MICROPHONE_FILTERS)[index]),
    )


def create_utterance_scene_factory(subset, clips_per_turn, turns_per_speaker):
    def make_scene(index, rng):
        speakers = find_speaker_directories(trials.get_corpus_directory() / subset)
        (members, unknown_speakers), script = sample_household(speakers, index, rng, 6), []
        for name in members + unknown_speakers:
            clips = [
                read_file(file)
                for file in shuffle_items(speakers[name], rng)
                if file.stem != "enrol"
            ]
            script += [
                (name, np.concatenate(clips[turn_index * clips_per_turn :][:clips_per_turn]))
                for turn_index in range(turns_per_speaker)
            ]
        enrollments = {name: read_file(speakers[name][0].with_stem("enrol")) for name in members}
        return render_scene("", enrollments, shuffle_items(script, rng), rng, gap_range=(1.5, 3))

    return make_scene


def make_children_scene(index, rng):
    speakers = trials.load_sessions("children")
    members, unknown_speakers = sample_household(speakers, index, rng, 8)
    script = [
        (name, segment)
        for name in members + unknown_speakers
        for segment in np.array_split(speakers[name][1], 5)
    ]
    return render_scene(
        "", {name: speakers[name][0] for name in members}, shuffle_items(script, rng), rng
    )


def sample_television_script(index, rng, turn_count):
    members, unknown_speakers = sample_household(trials.load_sessions(), index, rng, 50)
    return members, [
        sample_utterance(str(rng.choice(unknown_speakers)), rng.uniform(2, 9), rng)
        for _ in range(turn_count)
    ]


def make_television_scene(index, rng):
    members, script = sample_television_script(index, rng, 180)
    return render_scene("", get_enrollment_audio(members), script, rng, gap_range=(0.1, 1.5))


def make_background_television_scene(index, rng):
    members, script = sample_television_script(index, rng, 40)
    conversation = np.concatenate([trials.scale_to_dbfs(speech, -26) for _, speech in script])
    background = trials.scale_to_dbfs(create_seat_channel(index, rng)(conversation), -38)
    commands = shuffle_items(
        [sample_utterance(name, 1.8, rng) for name in members for _ in range(8)], rng
    )
    return render_scene(
        "", get_enrollment_audio(members), commands, rng, gap_range=(4, 7), background=background
    )


def make_impostor_scene(index, rng):
    """Build a scene with 60 turns by the unknown speaker spectrally closest to the first member."""
    members, unknown_speakers = sample_household(trials.load_sessions(), index, rng, 20)

    def compute_log_spectrum(name):
        blocks = get_enrollment_audio([name])[name][: 10 * SAMPLE_RATE].reshape(-1, 1000)
        spectrum = np.log(np.abs(np.fft.rfft(blocks)).mean(axis=0)[5:60])
        return spectrum - spectrum.mean()

    impostor = min(
        unknown_speakers,
        key=lambda name: np.linalg.norm(
            compute_log_spectrum(name) - compute_log_spectrum(members[0])
        ),
    )
    script = [
        sample_utterance(impostor, seconds, rng) for seconds in 15 * TURN_SECONDS
    ] + sample_script(members, rng)
    return render_scene(
        "",
        get_enrollment_audio(members),
        shuffle_items(script, rng),
        rng,
        create_microphone_channel(list(MICROPHONE_FILTERS)[index]),
    )


# Scene kind -> (factory, scene count).
SCENE_FACTORIES = {
    "One room": (make_room_scene, 12),
    "One imperfect microphone": (make_microphone_scene, 12),
    "Living alone": (make_single_speaker_scene, 6),
    "Three-word commands": (create_utterance_scene_factory("commands", 3, 8), 8),
    "Single words": (create_utterance_scene_factory("commands", 1, 8), 8),
    "Moods": (create_utterance_scene_factory("moods", 1, 10), 8),
    "Children": (make_children_scene, 6),
    "A visitor who stays": (make_impostor_scene, 6),
    "Over a television": (make_background_television_scene, 6),
    "Television alone": (make_television_scene, 6),
}


def generate_scenes() -> Iterator[tuple[str, Scene]]:
    for seed, (kind, (make_scene, count)) in enumerate(SCENE_FACTORIES.items()):
        for index in range(count):
            yield kind, make_scene(index, np.random.default_rng([seed, index]))

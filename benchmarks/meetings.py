"""Simulated single-microphone meetings with short gaps, overlapping turns and backchannels.

Each participant has one room impulse response (RIR) and one recording session. The reference
excludes pauses longer than 0.5 s, as the references of recorded meetings do.
"""

import numpy as np
from scipy.signal import fftconvolve

from benchmarks import trials
from benchmarks.scenes import Scene, get_enrollment_audio
from edgeid.audio.files import find_speaker_directories, read_file
from edgeid.dsp import SAMPLE_RATE

MEETING_SIZES = (4, 2, 6, 3, 5, 4)
_MEETING_SECONDS = 200
_BLOCK_SAMPLES = 320
_PAUSE_BLOCKS = 25


def find_speech_ranges(samples):
    """Return the (start, end) sample indices of each run of speech."""
    levels = (
        samples[: len(samples) // _BLOCK_SAMPLES * _BLOCK_SAMPLES]
        .reshape(-1, _BLOCK_SAMPLES)
        .std(axis=1)
    )
    speech_blocks = np.flatnonzero(levels > 0.08 * np.percentile(levels, 95))
    runs = np.split(speech_blocks, 1 + np.flatnonzero(np.diff(speech_blocks) > _PAUSE_BLOCKS))
    return [(run[0] * _BLOCK_SAMPLES, (run[-1] + 1) * _BLOCK_SAMPLES) for run in runs]


class Participant:
    """A speaker who consumes one session sequentially, so that no audio repeats."""

    def __init__(self, name, rir, rng):
        self.name, self.rir = name, rir
        self.remaining_samples = trials.scale_to_dbfs(
            max(trials.load_sessions()[name][1:], key=len), rng.uniform(-32, -24)
        )

    def pop_utterance(self, seconds):
        """Consume audio from the next speech onset to the lowest-energy block near `seconds`."""
        start = find_speech_ranges(self.remaining_samples)[0][0]
        block_count = round(seconds * SAMPLE_RATE / _BLOCK_SAMPLES)
        window = self.remaining_samples[start:][: (block_count + 6) * _BLOCK_SAMPLES]
        candidate_blocks = window.reshape(-1, _BLOCK_SAMPLES)[block_count:]
        end = start + (block_count + candidate_blocks.std(axis=1).argmin() + 1) * _BLOCK_SAMPLES
        utterance = self.remaining_samples[start:end]
        self.remaining_samples = self.remaining_samples[end:]
        return utterance

    def has_audio(self, seconds):
        return len(self.remaining_samples) > (seconds + 3) * SAMPLE_RATE


def generate_script(participants, rng):
    """Yield (participant, start sample, samples). A third of the turns overlap the previous."""
    turn_probabilities = rng.dirichlet([2] * len(participants))
    start_seconds = 1.0
    current_speaker = None
    while start_seconds < _MEETING_SECONDS:
        seconds = np.clip(rng.lognormal(1, 0.8), 0.6, 15)
        weights = turn_probabilities * [
            participant is not current_speaker and participant.has_audio(seconds)
            for participant in participants
        ]
        if not weights.any():
            return
        current_speaker = rng.choice(participants, p=weights / weights.sum())
        utterance = current_speaker.pop_utterance(seconds)
        yield current_speaker, int(start_seconds * SAMPLE_RATE), utterance
        duration = len(utterance) / SAMPLE_RATE
        for _ in range(rng.poisson(duration / 7)):
            listener = rng.choice(
                [participant for participant in participants if participant is not current_speaker]
            )
            if listener.has_audio(1):
                backchannel_start = start_seconds + rng.uniform(0.3, 1.1) * duration
                yield (
                    listener,
                    int(backchannel_start * SAMPLE_RATE),
                    0.7 * listener.pop_utterance(rng.uniform(0.2, 0.45)),
                )
        start_seconds += duration + max(rng.normal(0.25, 0.55), -duration / 2)


def make_meeting_scene(index, rng):
    """Build a meeting with half of the participants enrolled from another, near-field session."""
    names = [
        name
        for name, speaker_sessions in trials.load_sessions().items()
        if max(map(len, speaker_sessions[1:])) > 38 * SAMPLE_RATE
    ]
    names = rng.choice(names, MEETING_SIZES[index % len(MEETING_SIZES)], replace=False).tolist()
    rooms = find_speaker_directories(trials.get_corpus_directory() / "rooms/seats")
    noises = trials.load_sounds("noise/dev")
    room = [None, *rooms][index % (len(rooms) + 1)]  # None is a call, without an RIR
    rirs = [read_file(path) for path in rooms[room]] if room else [np.ones(1)]
    participants = [
        Participant(name, rirs[seat_index % len(rirs)], rng)
        for seat_index, name in enumerate(names)
    ]
    conversation, turns = np.zeros((_MEETING_SECONDS + 30) * SAMPLE_RATE), []
    for participant, start, utterance in generate_script(participants, rng):
        reverberant = fftconvolve(utterance, participant.rir)[participant.rir.argmax() :]
        conversation[start : start + len(reverberant)] += (
            reverberant * utterance.std() / reverberant[: len(utterance)].std()
        )
        turns += [
            trials.Turn(
                participant.name, (start + first) / SAMPLE_RATE, (start + last) / SAMPLE_RATE
            )
            for first, last in find_speech_ranges(utterance)
        ]
    conversation = conversation[: int((max(turn.end for turn in turns) + 1) * SAMPLE_RATE)]
    conversation += np.resize(
        trials.scale_to_dbfs(noises[index % len(noises)], -50), len(conversation)
    )
    return Scene(
        room or "call", get_enrollment_audio(names[::2]), conversation.astype(np.float32), turns
    )

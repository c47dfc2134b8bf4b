"""Simulate households: enrolled members, visitors, and their turns on one channel."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from numpy.random import Generator

from edgeid.scoring.embeddings import PooledEmbedding
from edgeid.scoring.scorer import Scorer
from edgeid.scoring.system import System
from edgeid_trainer.evaluation.trials import CLEAN_CHANNEL, ROOM_CHANNELS, EmbeddedUtterance

MAX_HOUSEHOLD_SIZE = 5
CLIPS_PER_HOUSEHOLD = 30
_VISITOR_COUNT = 5
_TELEVISION_MIN_SECONDS = 1.3
_LARGE_GROUP_SIZES = range(10, 51, 5)
_TURNS_PER_SPEAKER = 8
_CLEAN_HOUSEHOLD_COUNT = 20
_HOUSEHOLDS_PER_SIMULATED_CHANNEL = 5
_TELEVISION_PROBABILITY, _TELEVISION_MIN_SPEAKERS, _TELEVISION_TURNS = 0.6, 40, 100

type _UtterancesBySpeaker = dict[str, list[EmbeddedUtterance]]


@dataclass(frozen=True)
class SimulatedHousehold:
    kind: str  # the population and the scenario; calibration limits false accepts for each kind
    enrollments: list[EmbeddedUtterance]
    turns: list[EmbeddedUtterance]
    is_stream: bool = True  # if False, each turn is scored without history, as a file is

    def build_scorer(self, system: System) -> Scorer:
        """Return a scorer for the members with an empty history, as in a daemon that starts."""
        return Scorer(
            system, [utterance.to_speaker_model(system) for utterance in self.enrollments]
        )

    def replay_turns(
        self, system: System
    ) -> Iterator[tuple[Scorer, EmbeddedUtterance, list[PooledEmbedding]]]:
        """Yield each turn with the scorer before it, and the embeddings that a device would score.

        A past turn's position is its index in `turns`.
        """
        scorer = self.build_scorer(system)
        for index, turn in enumerate(self.turns):
            if turn.narrowband_seconds:
                continue
            prefixes = turn.pool_prefixes(system.backend.projection)
            yield scorer, turn, prefixes if self.is_stream else prefixes[-1:]
            if self.is_stream:
                scorer.update_history(prefixes[-1], index)


def simulate_households(
    population: str,
    utterances: list[EmbeddedUtterance],
    *,
    sizes: Sequence[int] = range(1, MAX_HOUSEHOLD_SIZE + 1),
    clean_count: int = _CLEAN_HOUSEHOLD_COUNT,
) -> Iterator[SimulatedHousehold]:
    """Yield random households, each as a stream and as clips, and some with a television.

    `utterances` must share their recording conditions, as those of one corpus do. Member counts
    cycle through `sizes`. `clean_count` households are sampled on the clean channel.
    """
    rng = np.random.default_rng(0)
    enrollments = {(u.speaker, u.channel): u for u in utterances if u.is_enrollment}
    tests_by_channel: dict[int, _UtterancesBySpeaker] = defaultdict(lambda: defaultdict(list))
    for utterance in utterances:
        required_keys = {(utterance.speaker, utterance.channel), (utterance.speaker, CLEAN_CHANNEL)}
        if not utterance.is_enrollment and required_keys <= enrollments.keys():
            tests_by_channel[utterance.channel][utterance.speaker].append(utterance)

    for channel, tests in tests_by_channel.items():
        if len(tests) < 2:  # one member and one visitor
            continue
        count = clean_count if channel == CLEAN_CHANNEL else _HOUSEHOLDS_PER_SIMULATED_CHANNEL
        for scenario, enrollment_channel in _get_enrollment_channels(channel).items():
            for size in islice(cycle(sizes), count):
                speakers = rng.permutation(list(tests)).tolist()
                member_names = speakers[: min(size, len(speakers) - 1)]
                members = [enrollments[name, enrollment_channel] for name in member_names]
                turns = _sample_turns(tests, speakers, size, rng)
                yield SimulatedHousehold(f"{population}, {scenario}", members, turns)
                clips = _sample_utterances(turns, CLIPS_PER_HOUSEHOLD, rng)
                yield SimulatedHousehold(
                    f"{population}, clips, {scenario}", members, clips, is_stream=False
                )
                if (
                    len(speakers) >= _TELEVISION_MIN_SPEAKERS
                    and rng.random() < _TELEVISION_PROBABILITY
                ):
                    nontargets = [
                        test
                        for name in speakers[size:]
                        for test in tests[name]
                        if test.seconds.sum() > _TELEVISION_MIN_SECONDS
                    ]
                    broadcast = _sample_utterances(nontargets, _TELEVISION_TURNS, rng)
                    yield SimulatedHousehold(f"{population}, television", members, broadcast)


def simulate_large_groups(
    population: str, utterances: list[EmbeddedUtterance]
) -> Iterator[SimulatedHousehold]:
    """Yield groups such as a workshop's, which enroll on the clean channel and test with clips."""
    rng = np.random.default_rng(0)
    enrollments = [u for u in utterances if u.is_enrollment and u.channel == CLEAN_CHANNEL]
    tests = [u for u in utterances if not u.is_enrollment]
    for size in _LARGE_GROUP_SIZES:
        if size + _VISITOR_COUNT > len(enrollments):
            continue
        members = _sample_utterances(enrollments, size, rng)
        names = {member.speaker for member in members}
        clips = [
            clip
            for group in (
                [test for test in tests if test.speaker in names],
                [test for test in tests if test.speaker not in names],
            )
            for clip in _sample_utterances(group, 2 * CLIPS_PER_HOUSEHOLD, rng)
        ]
        yield SimulatedHousehold(f"{population}, large group", members, clips, is_stream=False)


def compute_household_weights(households: Sequence[SimulatedHousehold]) -> list[float]:
    """Return each household's weight per turn in a fit, which is higher for the rarer kinds."""
    turn_counts = Counter(household.kind for household in households for _ in household.turns)
    return [turn_counts[household.kind] ** -0.5 for household in households]


def _get_enrollment_channels(test_channel: int) -> dict[str, int]:
    """Map each scenario of `test_channel` to the channel on which its members enroll."""
    if test_channel in ROOM_CHANNELS:
        return {"room": test_channel, "enrolled close by": CLEAN_CHANNEL}
    return {"as recorded" if test_channel == CLEAN_CHANNEL else "microphone": test_channel}


def _sample_turns(
    tests: _UtterancesBySpeaker, speakers: list[str], size: int, rng: Generator
) -> list[EmbeddedUtterance]:
    """Return shuffled turns of the first `size` of `speakers` and of the visitors after them."""
    turns = [
        turn
        for name in speakers[: size + _VISITOR_COUNT]
        for turn in _sample_utterances(tests[name], _TURNS_PER_SPEAKER, rng)
    ]
    turns = _sample_utterances(turns, len(turns), rng)
    if size > 1:
        return turns
    # A sole member's other turns fill the history before the first visitor speaks.
    sampled_ids = set(map(id, turns))
    return [turn for turn in tests[speakers[0]] if id(turn) not in sampled_ids] + turns


def _sample_utterances(
    utterances: list[EmbeddedUtterance], count: int, rng: Generator
) -> list[EmbeddedUtterance]:
    """Return up to `count` of `utterances` in random order, without replacement."""
    return [utterances[index] for index in rng.permutation(len(utterances))[:count]]

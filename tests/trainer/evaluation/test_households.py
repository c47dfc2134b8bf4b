import pytest

from edgeid_trainer.evaluation.households import simulate_households, simulate_large_groups
from edgeid_trainer.evaluation.trials import CLEAN_CHANNEL, ROOM_CHANNELS
from tests.trainer.evaluation.synthetic import generate_utterances


@pytest.fixture
def system(model):
    return model.systems[0]


def get_speakers(utterances):
    return {utterance.speaker for utterance in utterances}


@pytest.mark.parametrize("speaker_count", [2, 4, 12])
def test_households_have_members_visitors_and_no_enrollment_turns(system, speaker_count):
    households = list(simulate_households("site", generate_utterances(system, speaker_count)))
    assert {len(h.enrollments) for h in households} == set(range(1, min(6, speaker_count)))
    for household in households:
        assert all(utterance.is_enrollment for utterance in household.enrollments)
        assert not any(turn.is_enrollment for turn in household.turns)
        if household.is_stream:
            assert get_speakers(household.enrollments) < get_speakers(household.turns)


def test_sizes_and_count_are_configurable(system):
    utterances = generate_utterances(system, 12)
    households = simulate_households("site", utterances, sizes=[2, 3], clean_count=3)
    assert [len(h.enrollments) for h in households if not h.is_stream] == [2, 3, 2]


def test_room_households_enroll_in_room_or_on_clean_channel(system):
    room, microphone = ROOM_CHANNELS.start, ROOM_CHANNELS.stop
    utterances = generate_utterances(system, 6, channels=(CLEAN_CHANNEL, room, microphone))
    assert {
        (household.kind, household.enrollments[0].channel, turn.channel)
        for household in simulate_households("site", utterances)
        for turn in household.turns
        if household.is_stream
    } == {
        ("site, as recorded", CLEAN_CHANNEL, CLEAN_CHANNEL),
        ("site, room", room, room),
        ("site, enrolled close by", CLEAN_CHANNEL, room),
        ("site, microphone", microphone, microphone),
    }


def test_television_turns_exclude_members(system):
    households = simulate_households("site", generate_utterances(system, 40))
    televisions = [household for household in households if household.kind == "site, television"]
    assert televisions
    for household in televisions:
        assert get_speakers(household.enrollments).isdisjoint(get_speakers(household.turns))


def test_large_groups_leave_visitors(system):
    groups = list(simulate_large_groups("site", generate_utterances(system, 26)))
    assert [len(group.enrollments) for group in groups] == [10, 15, 20]
    for group in groups:
        assert get_speakers(group.turns) - get_speakers(group.enrollments)


def test_speaker_without_enrollment_is_excluded(system):
    utterances = generate_utterances(system, 3)[1:]
    households = simulate_households("site", utterances)
    assert get_speakers(t for h in households for t in h.turns) == {"speaker-1", "speaker-2"}

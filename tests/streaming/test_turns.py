"""The turn state machine and the cascade, on synthetic embeddings."""

from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeid.streaming.engine import EngineChoice
from edgeid.streaming.turns import TurnMachine
from tests.support.corpus import RATE
from tests.support.synthetic_system import (
    ADA,
    BEN,
    UNKNOWN,
    build_chunk,
    build_speakers,
    build_system,
)

UNCERTAIN = ADA + 1.7 * UNKNOWN  # its continuity with ADA is between the two thresholds
WEAK_MATCH = ADA + 0.9 * UNKNOWN  # identified as Ada, but not conclusively


def create_machine(*, is_cascade=False):
    first_pass = build_system()
    rescoring = build_system("neural") if is_cascade else first_pass
    choice = EngineChoice("cascade" if is_cascade else "ivector", first_pass, rescoring, None)
    return TurnMachine(choice.create_engine(build_speakers(first_pass, rescoring)))


def run_chunks(machine, vectors, start_seconds=0):
    """Feed one contiguous 2 s chunk for each of `vectors`, and then a pause."""
    events = []
    for index, vector in enumerate(vectors):
        chunk = build_chunk(vector, start_seconds + 2 * index)
        events += machine.handle_chunk(chunk, chunk.end)
    return events + machine.handle_pause(chunk.end)


def summarize_turns(events):
    finals = (event for event in events if event.final)
    return [(event.decision.speaker, event.start / RATE, event.end / RATE) for event in finals]


@pytest.mark.parametrize(
    ("vectors", "expected"),
    [
        pytest.param([ADA, ADA, ADA], [("Ada", 0, 6)], id="one speaker"),
        pytest.param([ADA, BEN], [("Ada", 0, 2), ("Ben", 2, 4)], id="speaker change"),
        pytest.param([ADA, UNCERTAIN, ADA], [("Ada", 0, 6)], id="pending chunk joins"),
        pytest.param([ADA, UNCERTAIN], [("Ada", 0, 2), (None, 2, 4)], id="pending chunk splits"),
        pytest.param([UNKNOWN, ADA], [(None, 0, 3), ("Ada", 3, 4)], id="boundary inside chunk"),
    ],
)
def test_chunks_are_grouped_into_turns(vectors, expected):
    assert summarize_turns(run_chunks(create_machine(), vectors)) == expected


@pytest.mark.parametrize(("first", "second"), [(UNKNOWN, ADA), (ADA, UNKNOWN)])
def test_boundary_stays_at_a_gap(first, second):
    machine = create_machine()
    events = machine.handle_chunk(build_chunk(first, 0), 0) + run_chunks(machine, [second], 2.5)
    assert [times for _, *times in summarize_turns(events)] == [[0, 2], [2.5, 4.5]]


def count_embeddings(machine):
    return machine.engine.first_pass_scorer.system.embedder.call_count


@pytest.mark.parametrize(("gap_seconds", "expected_count"), [(0, 1), (0.4, 2)])
def test_short_tail_of_full_chunk_is_embedded_only_after_a_gap(gap_seconds, expected_count):
    machine = create_machine()
    for chunk in (build_chunk(ADA, 0), build_chunk(ADA, 2 + gap_seconds, 0.5)):
        machine.handle_chunk(chunk, chunk.end)
    assert summarize_turns(machine.handle_pause(chunk.end)) == [("Ada", 0, 2.5 + gap_seconds)]
    assert count_embeddings(machine) == expected_count


def test_member_is_named_after_a_rejected_turn_has_stopped_being_scored(monkeypatch):
    machine, scored_seconds = create_machine(), []
    scorer = machine.engine.first_pass_scorer
    identify_speaker = scorer.identify_speaker

    def record_call(embedding, **options):
        scored_seconds.append(embedding.seconds)
        return identify_speaker(embedding, **options)

    monkeypatch.setattr(scorer, "identify_speaker", record_call)
    events = run_chunks(machine, [UNKNOWN] * 5 + [ADA] * 2)
    assert [speaker for speaker, *_ in summarize_turns(events)] == [None, "Ada"]
    assert max(scored_seconds) == 4


def test_preview_emits_name_once_before_its_chunk():
    machine = create_machine()
    [event] = machine.handle_preview(build_chunk(ADA, 0, 1.1), 0)
    assert (event.decision.speaker, event.final) == ("Ada", False)
    [final] = run_chunks(machine, [ADA])
    assert (final.turn, final.end) == (event.turn, 2 * RATE)


def test_unidentified_preview_and_isolated_fragment_emit_nothing():
    machine = create_machine()
    assert machine.handle_preview(build_chunk(UNKNOWN, 0, 1.1), 0) == []
    assert machine.handle_chunk(build_chunk(ADA, 5, 0.1), 0) == []
    assert machine.handle_pause(0) == []


@pytest.mark.parametrize(("start_seconds", "end_seconds"), [(2, 2.1), (2.5, 2)])
def test_fragment_extends_turn_unless_it_follows_gap(start_seconds, end_seconds):
    machine = create_machine()
    machine.handle_chunk(build_chunk(ADA, 0), 0)
    machine.handle_chunk(build_chunk(BEN, start_seconds, 0.1), 0)
    assert summarize_turns(machine.handle_pause(0)) == [("Ada", 0, end_seconds)]


@pytest.mark.parametrize(
    ("vector", "speaker", "call_count"), [(ADA, "Ada", 0), (-ADA, None, 0), (WEAK_MATCH, "Ada", 1)]
)
def test_cascade_rescores_only_inconclusive_turn(vector, speaker, call_count):
    machine = create_machine(is_cascade=True)
    assert summarize_turns(run_chunks(machine, [vector, vector])) == [(speaker, 0, 4)]
    assert machine.engine.rescorer.system.embedder.call_count == call_count


STEPS = st.tuples(
    st.sampled_from(range(5)),  # an index into the vectors
    st.sampled_from([0.1, 0.5, 1.5, 2.0]),  # chunk seconds
    st.sampled_from([0, 0.4, 1]),  # the following gap; 1 s is a pause
    st.booleans(),  # whether a preview comes first
)


@settings(max_examples=100)
@given(st.lists(STEPS, max_size=12), st.booleans())
def test_turn_invariants_hold_for_any_input(steps, is_cascade):
    vectors = np.array([ADA, BEN, UNKNOWN, UNCERTAIN, WEAK_MATCH])
    machine, events, chunks, position = create_machine(is_cascade=is_cascade), [], [], 0
    for index, seconds, gap_seconds, has_preview in steps:
        if has_preview and seconds > 1.1:
            events += machine.handle_preview(build_chunk(vectors[index], position, 1.1), 0)
        chunks.append(build_chunk(vectors[index], position, seconds))
        events += machine.handle_chunk(chunks[-1], 0)
        events += machine.handle_pause(0) if gap_seconds == 1 else []
        position += seconds + gap_seconds
    events += machine.handle_pause(0)

    turns = [list(group) for _, group in groupby(events, lambda event: event.turn)]
    assert len(turns) == len({event.turn for event in events})
    for turn in turns:
        assert [event.final for event in turn] == [False] * (len(turn) - 1) + [True]
        names = [name for name, _ in groupby(event.decision.speaker for event in turn)]
        assert len(names) == 1 or (len(names) == 2 and names[0] is None)
    finals = [turn[-1] for turn in turns]
    assert all(first.end <= second.start for first, second in pairwise(finals))
    for chunk in (chunk for chunk in chunks if chunk.seconds > 0.1):
        overlaps = (min(chunk.end, turn.end) - max(chunk.start, turn.start) for turn in finals)
        assert sum(max(0, overlap) for overlap in overlaps) == chunk.end - chunk.start

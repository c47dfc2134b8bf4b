import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeid.scoring.embeddings import PooledEmbedding
from edgeid.scoring.scorer import KnownImpostor, Scorer
from edgeid.speakers.speaker_model import SpeakerModel
from edgeid.streaming.engine import choose_engine
from tests.support.synthetic_system import (
    ADA,
    BEN,
    SIZE,
    UNKNOWN,
    build_embedding,
    build_speakers,
    build_system,
)


@pytest.fixture
def scorer():
    system = build_system()
    return Scorer(system, build_speakers(system))


@given(st.integers(0, 10_000))
def test_score_is_independent_of_other_speakers_and_history(model, seed):
    system = model.get_system("fused")
    *vectors, test = np.random.default_rng(seed).normal(size=(7, system.backend.size)).astype("f4")
    speakers = [
        SpeakerModel(str(index), 20, {system.embedding_space_id: vectors[index]})
        for index in range(6)
    ]
    single_scorer, full_scorer = Scorer(system, speakers[:1]), Scorer(system, speakers)
    full_scorer.update_history(PooledEmbedding(test + vectors[0], 3), 0)
    expected = single_scorer.identify_speaker(PooledEmbedding(test, 2)).scores[0]
    actual = full_scorer.identify_speaker(PooledEmbedding(test, 2)).scores[0]
    assert actual == pytest.approx(expected, abs=1e-3)


def test_identical_enrollments_are_rejected_as_ambiguous(model):
    system = model.get_system("ivector")
    embedding = PooledEmbedding(5 * system.backend.cohort[0].astype("f4"), 5)
    speakers = [
        SpeakerModel(name, 5, {system.embedding_space_id: embedding.vector})
        for name in ("first", "second")
    ]
    assert Scorer(system, speakers[:1]).identify_speaker(embedding).speaker == "first"
    decision = Scorer(system, speakers).identify_speaker(embedding)
    assert (decision.speaker, decision.reason) == (None, "ambiguous")


def test_preview_and_short_speech_require_early_confidence(scorer):
    vector = ADA + 0.95 * UNKNOWN
    assert scorer.identify_speaker(build_embedding(vector, 1.5)).speaker == "Ada"
    assert scorer.identify_speaker(build_embedding(vector, 1.5), is_preview=True).speaker is None
    assert scorer.identify_speaker(build_embedding(vector, 0.5)).speaker is None


def test_known_impostor_is_rejected_but_target_is_accepted():
    system, impostors, embedding = build_system(), {}, build_embedding(ADA + 0.8 * UNKNOWN)
    scorer = Scorer(system, build_speakers(system), None, impostors)
    assert scorer.identify_speaker(embedding).speaker == "Ada"
    impostors["turn"] = KnownImpostor("Ada", {system.embedding_space_id: embedding}, 0)
    assert scorer.identify_speaker(embedding).speaker is None
    assert scorer.identify_speaker(build_embedding(ADA)).speaker == "Ada"


def test_cached_embedding_is_found_only_for_similar_turn(scorer):
    cached_embedding = build_embedding(BEN)
    scorer.update_history(build_embedding(UNKNOWN), 0, cached_embedding)
    assert scorer.find_cached_embedding(build_embedding(UNKNOWN), 4) is cached_embedding
    assert scorer.find_cached_embedding(build_embedding(ADA), 4) is None


def test_large_group_is_scored_on_a_shortlist_that_has_the_speaker():
    system = build_system()
    speakers = [
        SpeakerModel(str(index), 20, {system.embedding_space_id: vector})
        for index, vector in enumerate(np.eye(SIZE, dtype="f4"))
    ]
    scorer = Scorer(system, speakers)
    for speaker in speakers:
        assert scorer.identify_speaker(speaker.get_embedding(system)).speaker == speaker.name


def test_narrowband_turn_is_excluded_from_history(scorer):
    scorer.update_history(PooledEmbedding(ADA, 2, narrowband_seconds=0.5), 0)
    assert not scorer.history.turns


def test_crowd_feature_counts_first_pass_turns_not_enrollments(campplus_model, rng):
    def sample_vector(system):
        return rng.normal(size=system.backend.size).astype("f4")

    systems = campplus_model.systems
    speakers = [
        SpeakerModel(
            str(index), 20, {system.embedding_space_id: sample_vector(system) for system in systems}
        )
        for index in range(50)
    ]
    _, first_pass, rescorer = choose_engine(campplus_model).create_engine(speakers)
    embedding = PooledEmbedding(sample_vector(rescorer.system), 3)
    assert rescorer.compute_features(embedding)[1]["crowd"] == 0
    for position in range(40):
        first_pass.update_history(PooledEmbedding(sample_vector(first_pass.system), 3), position)
    assert rescorer.compute_features(embedding)[1]["crowd"] > 0.5

import pytest

from edgeid.errors import EdgeidError
from edgeid_trainer.evaluation.evaluate import evaluate_system
from tests.trainer.evaluation.synthetic import generate_utterances


@pytest.mark.parametrize("speaker_count", [2, 12])
def test_separable_speakers_give_no_errors(model, speaker_count):
    system = model.systems[0]
    evaluation = evaluate_system(system, generate_utterances(system, speaker_count))
    assert evaluation.compute_metrics() == {
        "speakers": speaker_count,
        "tests": 6 * speaker_count,
        "accuracy": 100,
        "eer": 0,
        "min_dcf": 0,
        "named": 100,
        "misnamed": 0,
        "strangers_named": 0,
    }


def test_evaluation_rejects_single_speaker(model):
    system = model.systems[0]
    with pytest.raises(EdgeidError, match=r"at least 2 speakers.*got 1"):
        evaluate_system(system, generate_utterances(system, 1))

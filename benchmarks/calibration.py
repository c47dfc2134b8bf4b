"""Cross-validate the calibration on held-out simulated households.

python -m benchmarks.calibration [--model CAMPPLUS.onnx]
"""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks import trials
from benchmarks.streaming import RATE_HEADERS, compute_open_set_percentages, load_model
from edgeid.config.yaml_file import read_yaml
from edgeid.scoring.system import System
from edgeid.streaming.engine import choose_engine
from edgeid_trainer.augment.acoustics import AugmentationSources
from edgeid_trainer.augment.microphones import FAULT_SAMPLERS
from edgeid_trainer.calibration.fitting import calibrate_system
from edgeid_trainer.cli.inputs import TrainingInputs, select_calibration_speakers
from edgeid_trainer.data.corpus import find_speakers
from edgeid_trainer.evaluation.households import SimulatedHousehold
from edgeid_trainer.recipe import Recipe

RECIPES = Path(__file__).parent.parent / "trainer" / "recipes"
POPULATIONS = ("dev", "commands", "moods")


def predict_speakers(system: System, households: list[SimulatedHousehold]):
    for household in households:
        scorer = household.build_scorer(system)
        for utterance in household.turns:
            embeddings = utterance.pool_embeddings(system.backend.projection)
            yield (
                utterance.speaker if utterance.speaker in scorer.names else None,
                scorer.identify_speaker(embeddings).speaker,
            )
            if household.is_stream:
                scorer.update_history(embeddings, 0)


def generate_folds(households: list[SimulatedHousehold]):
    """Yield (label, training households, test households) for each fold."""

    def get_condition(household: SimulatedHousehold):
        fault = FAULT_SAMPLERS[
            household.turns[0].channel % len(FAULT_SAMPLERS)
        ].__name__.removeprefix("sample_")
        return (
            f"{household.kind}: {fault}"
            if household.kind.endswith("microphone")
            else household.kind
        )

    for label in sorted(
        {household.kind for household in households} | set(map(get_condition, households))
    ):
        held_out_mask = [
            label in (household.kind, get_condition(household)) for household in households
        ]
        pairs = list(zip(households, held_out_mask, strict=True))
        yield (
            label,
            [household for household, is_held_out in pairs if not is_held_out],
            [household for household, is_held_out in pairs if is_held_out],
        )

    def filter_households(speakers):
        for household in households:
            members = [
                utterance for utterance in household.enrollments if utterance.speaker in speakers
            ]
            turns = [utterance for utterance in household.turns if utterance.speaker in speakers]
            if members and turns:
                yield replace(household, enrollments=members, turns=turns)

    speakers = sorted(
        {utterance.speaker for household in households for utterance in household.turns}
    )
    halves = [list(filter_households(set(speakers[start::2]))) for start in (0, 1)]
    yield "one half of the speakers", *halves
    yield "the other half", *halves[::-1]


def cross_validate(system: System, households: list[SimulatedHousehold], recipe: Recipe):
    rows = []
    for label, training_households, test_households in generate_folds(households):
        fold_system = calibrate_system(system, training_households, recipe.calibration)
        predictions = list(predict_speakers(fold_system, test_households))
        rows.append([label, *compute_open_set_percentages(predictions)])
    trials.print_table(f"{system.role}, calibrated without", ["Left out", *RATE_HEADERS], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    onnx_path = parser.parse_args().model
    model = load_model(onnx_path)
    corpus = trials.get_corpus_directory()
    recipe = read_yaml(RECIPES / ("campplus.yaml" if onnx_path else "built-in.yaml"), Recipe)
    rirs = [corpus / "rooms/train", corpus / "rooms/more"]
    held_out = [select_calibration_speakers(find_speakers(corpus / name)) for name in POPULATIONS]
    inputs = TrainingInputs(
        recipe, [], held_out, AugmentationSources.from_directories(rirs, [corpus / "noise/train"])
    )
    system = choose_engine(model).rescoring_system
    cross_validate(system, inputs.build_households(model.vad, [system])[0], recipe)


if __name__ == "__main__":
    main()

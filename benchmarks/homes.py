"""Measure identification rates in simulated homes, at default settings and without history.

python -m benchmarks.homes [--model CAMPPLUS.onnx] [--engines fused ivector ...] [--jobs N]
"""

import argparse
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from benchmarks import trials
from benchmarks.scenes import generate_scenes
from benchmarks.streaming import enroll_speakers, evaluate_stream, load_model
from edgeid.bundle.format import Bundle
from edgeid_trainer.evaluation.metrics import compute_calibration_bins

load_cached_model = cache(load_model)


def evaluate_scene(kind, scene, onnx_path, engines):
    model = load_cached_model(onnx_path)
    bundle = Bundle(model, list(enroll_speakers(model, scene.enrollments).values()))
    turn_results = [
        evaluate_stream(bundle, engine, scene.samples, scene.turns) for engine in engines
    ]
    return kind, scene.case, scene.turns[-1].end, turn_results


def compute_percentage(flags):
    flags = list(flags)
    return 100 * float(np.mean(flags)) if flags else ""


def print_report(engine, scene_results):
    by_kind, hours = defaultdict(lambda: defaultdict(list)), defaultdict(float)
    for kind, case, seconds, turn_results in scene_results:
        by_kind[kind][case] += turn_results
        hours[kind] += seconds / 3600
    rows, confidences = [], []
    for kind, cases in by_kind.items():
        turn_results = [result for case in cases.values() for result in case]
        member_results = [result for result in turn_results if result.expected]
        unknown_results = [result for result in turn_results if not result.expected]
        false_accept_rates = [
            compute_percentage(bool(result.predicted) for result in case if not result.expected)
            for case in cases.values()
        ]
        hourly_rate = (
            f"{sum(bool(result.predicted) for result in unknown_results) / hours[kind]:.1f} an hour"
        )
        rows.append(
            [
                kind,
                compute_percentage(
                    result.predicted == result.expected for result in member_results
                ),
                compute_percentage(
                    result.predicted not in (None, result.expected) for result in member_results
                ),
                compute_percentage(bool(result.predicted) for result in unknown_results)
                if member_results
                else hourly_rate,
                max(false_accept_rates) if len(cases) > 1 else "",
                compute_percentage(not result.has_event for result in turn_results),
            ]
        )
        confidences += [
            pair
            for result in turn_results
            for pair in result.confidences
            if member_results and unknown_results
        ]
    header = ["Scene", "Named %", "Misnamed %", "Strangers named %", "Worst case %", "No event %"]
    trials.print_table(engine, header, rows)
    calibration_bins = compute_calibration_bins(*map(np.array, zip(*confidences, strict=True)))
    rows = [
        [100 * confidence, 100 * accuracy, count]
        for confidence, accuracy, count in calibration_bins
    ]
    trials.print_table(f"{engine}: confidence", ["Stated %", "Right %", "Turns"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="CAM++, for cascade and neural")
    parser.add_argument("--engines", nargs="+")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    engines = arguments.engines or ["ivector", "fused", *(["cascade"] if arguments.model else [])]
    scene_results = Parallel(arguments.jobs, max_nbytes=None)(
        delayed(evaluate_scene)(kind, scene, arguments.model, engines)
        for kind, scene in generate_scenes()
    )
    for engine_index, engine in enumerate(engines):
        print_report(
            engine,
            [
                (*scene_info, turn_results[engine_index])
                for *scene_info, turn_results in scene_results
            ],
        )


if __name__ == "__main__":
    # Workers must import `evaluate_scene` by module name to keep their cached model.
    from benchmarks.homes import main as importable_main

    importable_main()

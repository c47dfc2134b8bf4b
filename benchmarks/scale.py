"""Measure training's time, memory and disk use as the speaker count grows.

python -m benchmarks.scale [--times 1 10] [--recipe YAML]

A larger corpus repeats each speaker under new names. That costs as much as distinct speakers,
though the resulting model is unusable. The stage cache is in TMPDIR, at about 5 GB per repetition.
"""

import argparse
import csv
import tempfile
from pathlib import Path

from benchmarks import trials
from benchmarks.resource_usage import measure_command
from edgeid.audio.files import find_speaker_directories


def measure_training(multiplier, recipe):
    corpus = trials.get_corpus_directory().absolute()
    with tempfile.TemporaryDirectory() as temp_directory:
        manifest, cache_directory = Path(temp_directory, "list.csv"), Path(temp_directory, "cache")
        if recipe is None:  # skip the network, whose cost depends on its epoch count
            (recipe := Path(temp_directory, "recipe.yaml")).write_text("network: {epochs: 0}")
        speakers = find_speaker_directories(corpus / "train")
        with manifest.open("w") as file:
            csv.writer(file).writerows(
                [("speaker", "path")]
                + [
                    (f"{copy_index}-{name}", path)
                    for copy_index in range(multiplier)
                    for name in speakers
                    for path in speakers[name]
                ]
            )
        usage = measure_command(
            *(
                "edgeid-train",
                "train",
                manifest,
                "--out",
                f"{temp_directory}/bundle",
                "--cache",
                cache_directory,
            ),
            *("--rooms", corpus / "rooms/train", "--noises", corpus / "noise/train"),
            *("--calibrate-on", corpus / "dev", "--recipe", recipe),
        )
        gigabytes = sum(stage.stat().st_size for stage in cache_directory.iterdir()) / 1e9
    minutes = usage.cpu_seconds / 60, usage.wall_seconds / 60
    return [multiplier * len(speakers), *minutes, round(usage.peak_mb), gigabytes]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--recipe", type=Path)
    arguments = parser.parse_args()
    trials.print_table(
        "Training",
        ["Speakers", "CPU minutes", "Minutes", "Peak MB", "Stages, GB"],
        [measure_training(multiplier, arguments.recipe) for multiplier in arguments.times],
    )

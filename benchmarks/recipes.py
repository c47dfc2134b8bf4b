"""Evaluate the papers' methods in the built-in recipe, one change at a time.

python -m benchmarks.recipes CACHE

CACHE is the stage cache directory, and needs about 20 GB.
"""

import csv
import subprocess
import sys
from pathlib import Path

from benchmarks import trials
from benchmarks.accuracy import create_clip_scorer
from edgeid.bundle.format import read_bundle

BOTH_SPACES = "variability: {spaces: [pca, ppca]"
RECIPE_CHANGES = {
    "None": "",
    "Seed 1": "seed: 1",
    "Seed 2": "seed: 2",
    "Random start of the UBM": "ubm: {start: random}",
    "A UBM for each sex": "ubm: {by_sex: true}",
    "The same, seed 1": "seed: 1\nubm: {by_sex: true}",
    "The same, seed 2": "seed: 2\nubm: {by_sex: true}",
    "T from single examples": "variability: {joined: 1}",
    "PCA space": "variability: {spaces: [pca]}",
    "Feature fusion": BOTH_SPACES + "}",
    "Score fusion": BOTH_SPACES + "}\nbackend: {fusion: scores}",
    "PCA, WCCN": "backend: {chain: [pca, wccn], dimensions: 160}",
    "NAP, WCCN": "backend: {chain: [nap, wccn]}",
    "Z-norm": "backend: {normalisation: z}",
    "T-norm": "backend: {normalisation: t}",
    "ZT-norm": "backend: {normalisation: zt}",
    "No normalisation": "backend: {normalisation: none}",
}


def write_manifest(path, corpus):
    with (
        (corpus / "recordings.csv").open() as corpus_manifest,
        path.open("w") as file,
    ):
        rows = [row for row in csv.DictReader(corpus_manifest) if row["path"].startswith("train/")]
        training_rows = [(corpus / row["path"], row["speaker"], row["sex"]) for row in rows]
        csv.writer(file).writerows([("path", "speaker", "sex"), *training_rows])


def main(cache_directory):
    corpus, rows = trials.get_corpus_directory().absolute(), []
    manifest, recipe, bundle = (
        cache_directory / name for name in ("list.csv", "recipe.yaml", "bundle")
    )
    cache_directory.mkdir(exist_ok=True)
    write_manifest(manifest, corpus)
    train_command = (
        "edgeid-train",
        "train",
        manifest,
        "--out",
        bundle,
        "--recipe",
        recipe,
        "--cache",
        cache_directory,
    )
    train_command += "--rooms", corpus / "rooms/train", "--noises", corpus / "noise/train"
    for name, change in RECIPE_CHANGES.items():
        recipe.write_text(f"network: {{epochs: 0}}\n{change}")
        subprocess.run([*train_command, "--calibrate-on", corpus / "dev"], check=True)
        rates = trials.compute_equal_error_rates(create_clip_scorer(read_bundle(bundle).model))
        rows.append([name, *rates, bundle.stat().st_size / 1e6])
    trials.print_table(
        "Equal error rate on 2 s clips", ["Change", "Near %", "Far %", "Bundle MB"], rows
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

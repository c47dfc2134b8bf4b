"""Measure Liu and Guan's best system on both channels. Fail unless the telephone's is the worse.

python -m benchmarks.study
"""

import sys

from benchmarks.trials import get_corpus_directory
from edgeid_trainer.data.corpus import read_manifest
from edgeid_trainer.execution.workers import configure_executor
from edgeid_trainer.study.identification import Experiment, run_experiments, select_recordings
from edgeid_trainer.study.liu_guan import BEST_RECIPE


def main():
    recordings = select_recordings(read_manifest(get_corpus_directory() / "recordings.csv"))
    experiments = [Experiment(BEST_RECIPE, channel) for channel in ("microphone", "telephone")]
    with configure_executor(2):
        results = run_experiments(recordings, experiments)
    microphone, telephone = (results[key].compute_accuracy().value for key in experiments)
    print(f"Accuracy by microphone: {microphone:.1f}%; by telephone: {telephone:.1f}%")
    sys.exit(telephone >= microphone)


if __name__ == "__main__":
    main()

"""Measure the gain of `edgeid-train adapt` at a site with one room, one noise and ten speakers.

python -m benchmarks.adaptation

Adaptation uses each speaker's first two chapters. Test clips come from a later chapter, and the
unknown speakers are not in the adaptation data.
"""

import tempfile
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import soundfile

from benchmarks import trials
from benchmarks.accuracy import embed_clips, predict_speakers
from benchmarks.streaming import RATE_HEADERS, compute_open_set_percentages, enroll_speakers
from edgeid.bundle import BUILT_IN_PATH
from edgeid.bundle.format import read_bundle
from edgeid.dsp import SAMPLE_RATE
from edgeid_trainer.cli.adapt import run_adaptation


def main():
    sessions_by_speaker = {
        name: speaker_sessions
        for name, speaker_sessions in trials.load_sessions().items()
        if len(speaker_sessions) > 2
    }
    results, max_seconds = {"before": [], "after": []}, 0
    for index in range(0, len(trials.load_sounds("rooms/dev")), 2):
        room_channel = trials.create_room_channel(index)
        names = np.random.default_rng(index).permutation(list(sessions_by_speaker))
        with tempfile.TemporaryDirectory() as temp_directory:
            for name in names[:10]:
                Path(temp_directory, "site", name).mkdir(parents=True)
                for session_index in (0, 1):
                    soundfile.write(
                        f"{temp_directory}/site/{name}/{session_index}.wav",
                        room_channel(sessions_by_speaker[name][session_index]),
                        SAMPLE_RATE,
                    )
            start_time, output_path = time.monotonic(), Path(temp_directory, "adapted")
            run_adaptation(
                Namespace(
                    bundle=BUILT_IN_PATH,
                    corpus=Path(temp_directory, "site"),
                    out=output_path,
                    voices=None,
                    force=False,
                )
            )
            max_seconds = max(max_seconds, time.monotonic() - start_time)
            models = {
                "before": read_bundle(BUILT_IN_PATH).model,
                "after": read_bundle(output_path).model,
            }
        recordings = {
            name: room_channel(sessions_by_speaker[name][0][: 20 * SAMPLE_RATE])
            for name in names[:10]
        }
        clips = [
            (
                name,
                room_channel(
                    trials.remove_pauses(sessions_by_speaker[name][2])[start * SAMPLE_RATE :][
                        : 6 * SAMPLE_RATE
                    ]
                ),
            )
            for name in names[:25]
            for start in (0, 6, 12)
        ]
        for stage, model in models.items():
            results[stage] += predict_speakers(
                model, enroll_speakers(model, recordings), embed_clips(model, clips)
            )
    trials.print_table(
        "6 s clips",
        ["Adapting", *RATE_HEADERS],
        [
            [stage, *compute_open_set_percentages(predictions)]
            for stage, predictions in results.items()
        ],
    )
    print(f"\nThe slowest adaptation took {max_seconds:.0f} s.")


if __name__ == "__main__":
    main()

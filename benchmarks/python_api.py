"""Measure the CPU time of each Python API call on 30 s and 300 s of conversation.

python -m benchmarks.python_api
"""

import io
import tempfile
import time

import numpy as np
import soundfile

from benchmarks import trials
from benchmarks.scenes import get_enrollment_audio
from edgeid import Recognizer
from edgeid.dsp import SAMPLE_RATE

DURATIONS_SECONDS = (30, 300)
FRAME_SAMPLES = 512
ROUND_COUNT = 3


def build_calls(recognizer: Recognizer, samples):
    wav, pcm = io.BytesIO(), (samples.clip(-1, 1) * 32767).astype("<i2")
    soundfile.write(wav, pcm, SAMPLE_RATE, format="WAV")
    frames, sample_list = np.array_split(pcm, len(pcm) // FRAME_SAMPLES), pcm.tolist()
    label = recognizer.label(pcm).speakers[0].label
    return {
        "`identify`, an array": lambda: recognizer.identify(pcm),
        "`identify`, a WAV's bytes": lambda: recognizer.identify(wav.getvalue()),
        "`identify`, a list": lambda: recognizer.identify(sample_list),
        "`embed`": lambda: recognizer.embed(pcm),
        "`label`": lambda: recognizer.label(pcm),
        "Picking a label's audio": lambda: list(recognizer.read_clips(pcm, label=label)),
        f"`process`, {FRAME_SAMPLES} samples at a time": lambda: [
            *map(recognizer.stream().process, frames)
        ],
    }


def measure_cpu_ms(call):
    start_time = time.process_time()
    call()
    return 1000 * (time.process_time() - start_time)


def main():
    members, conversation, _ = next(trials.generate_conversations(far=False))
    with tempfile.TemporaryDirectory() as directory:
        recognizer = Recognizer(directory)
        for name, samples in get_enrollment_audio(members).items():
            recognizer.enroll(name, samples, force=True)
        calls_by_duration = [
            build_calls(recognizer, conversation[: seconds * SAMPLE_RATE])
            for seconds in DURATIONS_SECONDS
        ]
        rows = [
            [
                name,
                *(
                    round(np.median([measure_cpu_ms(calls[name]) for _ in range(ROUND_COUNT)]))
                    for calls in calls_by_duration
                ),
            ]
            for name in calls_by_duration[0]
        ]
    trials.print_table(
        "CPU ms, with `fused`", ["Call", *(f"{seconds} s" for seconds in DURATIONS_SECONDS)], rows
    )


if __name__ == "__main__":
    main()

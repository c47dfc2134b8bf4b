"""`edgeid bench`: CPU time and memory on this machine, with the device's model and speakers."""

import resource
import sys
import time
from argparse import Namespace

from edgeid.audio.files import read_file
from edgeid.bundle.format import Bundle
from edgeid.cli.demo import DEMO_AUDIO_DIRECTORY
from edgeid.cli.output import format_json
from edgeid.config.settings import get_data_directory, load_settings
from edgeid.daemon.listener import Listener
from edgeid.dsp import SAMPLE_RATE
from edgeid.operations.access import open_device
from edgeid.speakers.enrollment import Recording, build_speaker_model, quantize_samples

_MIN_CPU_SECONDS = 2
_BLOCK_SAMPLES = SAMPLE_RATE // 6  # about what a microphone delivers at a time


def run_benchmark(arguments: Namespace) -> None:
    with open_device(get_data_directory()) as device:
        bundle = device.get_active_bundle()
    samples = read_file(DEMO_AUDIO_DIRECTORY / "conversation.opus")
    if not bundle.speakers:  # with nobody to compare against, there would be less work to time
        bundle = Bundle(
            bundle.model,
            [
                build_speaker_model(
                    bundle.model,
                    "sample",
                    [Recording.from_samples(quantize_samples(samples), bundle.model.vad)],
                )
            ],
        )
    listener = Listener(lambda: bundle, load_settings(), [])

    start_time, audio_seconds = time.process_time(), 0.0
    while (cpu_seconds := time.process_time() - start_time) < _MIN_CPU_SECONDS:
        for start in range(0, len(samples), _BLOCK_SAMPLES):
            listener.process_block(samples[start : start + _BLOCK_SAMPLES])
        audio_seconds += len(samples) / SAMPLE_RATE

    real_time_factor = cpu_seconds / audio_seconds
    max_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_memory_mb = max_rss / (2**20 if sys.platform == "darwin" else 2**10)
    if arguments.json:
        print(
            format_json(
                {
                    "engine": listener.engine_name,
                    "real_time_factor": round(real_time_factor, 6),
                    "peak_memory_mb": round(peak_memory_mb, 1),
                }
            )
        )
        return
    print(f"Engine            {listener.engine_name}")
    print(
        f"Real-time factor  {real_time_factor:.4f}: "
        f"{real_time_factor:.2%} of one core in conversation"
    )
    print(f"Peak memory       {peak_memory_mb:.0f} MB; a microphone adds about 20 MB")
    if real_time_factor > 0.7:
        print("This board may not keep up; set `engine: fused` or `engine: ivector`.")

"""Measure the daemon on a quiet PulseAudio microphone, with Mosquitto connected.

python -m benchmarks.idle
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import soundfile

from edgeid.cli.demo import DEMO_AUDIO_DIRECTORY
from tests.support.processes import Broker, Edgeid, SoundServer

DURATION_SECONDS = 30


def main():
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        SoundServer() as sound_server,
        Broker(Path(temp_directory, "broker")) as broker,
        Edgeid(Path(temp_directory, "device")) as edgeid,
    ):
        broker.start()
        edgeid.environment |= sound_server.environment
        edgeid.write_settings(mqtt={"url": broker.url}, microphone={"name": "pulse"})
        edgeid("enroll", "--folder", DEMO_AUDIO_DIRECTORY / "voices")
        noise = np.random.default_rng(0).normal(0, 1e-3, (DURATION_SECONDS + 20) * 48_000)
        soundfile.write(f"{temp_directory}/noise.wav", noise, 48_000)
        sound_server.play(f"{temp_directory}/noise.wav")
        time.sleep(3)

        start_time, daemon = time.monotonic(), edgeid.start()
        daemon.wait_for_log("listening")
        print(f"Start to the first audio: {time.monotonic() - start_time:.2f} s")
        main_process = psutil.Process(daemon.process.pid)
        processes = [main_process, *main_process.children()]  # PortAudio has its own
        for process in processes:
            process.cpu_percent()
        time.sleep(DURATION_SECONDS)
        print(f"CPU: {sum(process.cpu_percent() for process in processes):.1f}% of a core")
        # The sum of RSS would count shared libraries twice.
        pss_bytes = sum(process.memory_full_info().pss for process in processes)
        print(f"PSS: {pss_bytes / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()

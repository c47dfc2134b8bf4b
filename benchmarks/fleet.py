"""Time one push of the built-in bundle to 20 daemons, through Mosquitto on loopback.

python -m benchmarks.fleet
"""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.processes import Broker, Edgeid

DEVICE_COUNT = 20


def main():
    with ExitStack() as stack:
        temp_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Broker(temp_directory / "broker"))
        broker.start()
        mqtt, workstation = {"url": broker.url}, Edgeid(temp_directory / "workstation")
        workstation.write_settings(mqtt=mqtt)
        workstation("keys")
        key = str(workstation.settings.with_name("device.key"))
        for index in range(DEVICE_COUNT):
            device = stack.enter_context(Edgeid(temp_directory / str(index)))
            device.write_settings(device=f"room-{index}", mqtt=mqtt, trusted_key_file=key)
            device.start("--input", "-").wait_for_log("connected")
        start_time = time.monotonic()
        output = workstation("push", "built-in", "--all").stdout
        elapsed_seconds = time.monotonic() - start_time
        print(f"{output.count('uses bundle')} devices installed it in {elapsed_seconds:.1f} s")


if __name__ == "__main__":
    main()

"""Take a screenshot of each tab of the page, at phone and desktop sizes, light and dark.

python -m tools.screenshot_page OUTPUT_DIRECTORY

It needs edgeid's `dev` extra, and Chromium. `desktop-light-live.png` is the README's screenshot.
"""

import shutil
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from edgeid.audio.files import read_file
from edgeid.cli.demo import DEMO_AUDIO_DIRECTORY
from edgeid.dsp import SAMPLE_RATE
from tests.support.corpus import encode_pcm, generate_silence
from tests.support.processes import Edgeid, find_free_port

VIEWPORTS = {"phone": {"width": 360, "height": 740}, "desktop": {"width": 1100, "height": 480}}


def main(output_directory):
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        Edgeid(Path(temp_directory)) as edgeid,
        sync_playwright() as playwright,
    ):
        edgeid("enroll", "--folder", DEMO_AUDIO_DIRECTORY / "voices")
        edgeid.write_settings(page={"enabled": True, "port": find_free_port()})
        daemon = edgeid.start("--input", "-")
        daemon.wait_for_log("the page is on")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(edgeid("page").stdout.strip())
        page.locator("#test-file").set_input_files(DEMO_AUDIO_DIRECTORY / "conversation.opus")
        conversation = np.concatenate(
            (generate_silence(1), read_file(DEMO_AUDIO_DIRECTORY / "conversation.opus"))
        )
        # Synthetic speech has no noise floor, which the page would report as a noise gate.
        conversation += generate_silence(len(conversation) / SAMPLE_RATE + 1)[: len(conversation)]
        for start in range(0, int(14.8 * SAMPLE_RATE), SAMPLE_RATE // 10):
            daemon.process.stdin.write(encode_pcm(conversation[start : start + SAMPLE_RATE // 10]))
            time.sleep(0.1)
        tabs = "live", "people", "test", "status"
        for tab, viewport, scheme in product(tabs, reversed(VIEWPORTS), ("light", "dark")):
            page.set_viewport_size(VIEWPORTS[viewport])
            page.emulate_media(color_scheme=scheme)
            page.click(f"[data-tab={tab}]")
            page.screenshot(
                path=output_directory / f"{viewport}-{scheme}-{tab}.png", full_page=True
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

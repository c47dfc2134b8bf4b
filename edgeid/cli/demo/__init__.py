"""The demo, with its synthetic speech and its broker."""

from pathlib import Path

DEMO_AUDIO_DIRECTORY = Path(__file__).with_name("audio")

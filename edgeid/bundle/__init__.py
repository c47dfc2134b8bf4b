"""The file formats of bundles, added networks and calibrations."""

from pathlib import Path

BUILT_IN_ID = "built-in"
BUILT_IN_PATH = Path(__file__).with_name("built-in.edgeid")

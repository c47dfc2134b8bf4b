"""Fit calibrations for the built-in model of a release that had no PLDA: `make released`.

python tools/calibrate_released_model.py COMMIT ARGUMENTS_OF_TRAIN...
"""

import subprocess
import sys

from edgeid.bundle.conversion import dump_calibration
from edgeid.bundle.format import BUNDLE_FORMAT
from edgeid.bundle.migrations.calibration import RELEASED_DIRECTORY
from edgeid.serialization import codec
from edgeid_trainer.calibration.fitting import build_uncalibrated_system
from edgeid_trainer.cli.inputs import TrainingInputs
from edgeid_trainer.cli.main import build_parser
from edgeid_trainer.execution.workers import configure_executor


def main():
    commit, *training_arguments = sys.argv[1:]
    arguments = build_parser().parse_args(["train", "--out", "unused", *training_arguments])
    data = subprocess.check_output(["git", "show", f"{commit}:edgeid/bundle/built-in.edgeid"])
    model = BUNDLE_FORMAT.deserialize(data, commit).model
    systems = [build_uncalibrated_system(s.role, s.embedder, s.backend) for s in model.systems]
    with configure_executor(arguments.jobs):
        systems = TrainingInputs.from_arguments(arguments).calibrate_systems(model.vad, systems)
    for stored, system in zip(model.systems, systems, strict=True):
        path = RELEASED_DIRECTORY / f"{stored.embedding_space_id}.calibration"
        path.write_bytes(codec.encode(dump_calibration(system.calibration)))


if __name__ == "__main__":
    main()

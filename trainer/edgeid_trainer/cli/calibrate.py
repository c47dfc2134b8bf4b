"""`edgeid-train calibrate`."""

from argparse import Namespace

from edgeid.bundle import BUILT_IN_PATH
from edgeid.bundle.format import read_bundle, read_model_file
from edgeid.bundle.networks import CALIBRATION_FORMAT, serialize_calibration
from edgeid.serialization.atomic import write_atomically
from edgeid.serialization.output_paths import validate_output_file
from edgeid_trainer.calibration.fitting import build_uncalibrated_system
from edgeid_trainer.cli.inputs import TrainingInputs, import_speaker_model
from edgeid_trainer.data.examples import make_shards
from edgeid_trainer.pipeline.pretrained import fit_pretrained_backend
from edgeid_trainer.pipeline.provenance import describe_run


def run_calibration(arguments: Namespace) -> None:
    validate_output_file(arguments.out, CALIBRATION_FORMAT.magic, CALIBRATION_FORMAT.description)
    network = import_speaker_model(arguments.network.stem, read_model_file(arguments.network))
    inputs = TrainingInputs.from_arguments(arguments)
    run = describe_run(inputs.recipe)
    vad = read_bundle(BUILT_IN_PATH).model.vad
    shards = make_shards(inputs.speakers, inputs.recipe, inputs.augmentation_sources)
    backend = fit_pretrained_backend(network, vad, shards, inputs.recipe)
    [system] = inputs.calibrate_systems(
        vad, [build_uncalibrated_system("neural", network, backend)]
    )
    write_atomically(arguments.out, serialize_calibration(system, run))
    print(f"Now run `edgeid model add {arguments.network} --calibration {arguments.out}`.")

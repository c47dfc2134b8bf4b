"""`edgeid-train train`."""

import shutil
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from edgeid.bundle.format import read_bundle, read_model_file
from edgeid.embedding.network import NetworkEmbedder
from edgeid.errors import EdgeidError
from edgeid.scoring.model import Model, TrainingRun
from edgeid_trainer.cli.inputs import TrainingInputs, import_speaker_model
from edgeid_trainer.cli.output import BundleWriter
from edgeid_trainer.data.examples import make_shards
from edgeid_trainer.execution.cache import StageCache
from edgeid_trainer.execution.workers import configure_executor
from edgeid_trainer.pipeline.provenance import describe_run
from edgeid_trainer.pipeline.train import TrainingPipeline
from edgeid_trainer.recipe import Recipe


def run_training(arguments: Namespace) -> None:
    writer = BundleWriter(arguments.out, arguments.voices, force=arguments.force)
    inputs = TrainingInputs.from_arguments(arguments)
    recipe, speakers, sources = inputs.recipe, inputs.speakers, inputs.augmentation_sources
    _validate_recipe(recipe, has_teacher=arguments.teacher is not None)
    network, runs = _read_initial_network(arguments.init, recipe) if arguments.init else (None, [])
    teacher_onnx = read_model_file(arguments.teacher) if arguments.teacher else None
    teacher = (
        None if teacher_onnx is None else import_speaker_model(arguments.teacher.stem, teacher_onnx)
    )
    runs = [*runs, describe_run(recipe, teacher_onnx)]
    description = recipe.description.strip() or f"Trained on {len(speakers)} speakers."
    # Without --cache, the directory is deleted once the run succeeds.
    cache_directory = arguments.cache or arguments.out.with_name(f"{arguments.out.name}.stages")
    cache_directory.mkdir(0o700, parents=True, exist_ok=True)
    cache = StageCache(cache_directory.absolute())
    with configure_executor(arguments.jobs, arguments.scheduler):
        if recipe.network.epochs:
            from edgeid_trainer.pipeline.network import train_network

            network = train_network(
                speakers, sources, recipe, cache, arguments.jobs, teacher=teacher, initial=network
            )
            if network is None:  # under torchrun, only rank 0 completes the bundle
                return
        shards = make_shards(speakers, recipe, sources)
        vad, systems = TrainingPipeline(shards, recipe, cache).run_stages(network)
        writer.write_model(Model(vad, inputs.calibrate_systems(vad, systems), description, runs))
    if not arguments.cache:
        shutil.rmtree(cache_directory)


def _read_initial_network(path: Path, recipe: Recipe) -> tuple[NetworkEmbedder, list[TrainingRun]]:
    model = read_bundle(path).model
    system = model.get_system("network")
    if not (system and isinstance(system.embedder, NetworkEmbedder)):
        raise EdgeidError(
            f"--init {path} has no trainable network: it has none, or was trained by edgeid 0.2",
            hint="use `--init built-in`, or a bundle from this version's `edgeid-train train`",
            code="incompatible_model",
        )
    if model.front_end != recipe.frames:
        raise EdgeidError(
            f"--init {path} expects the frames {model.front_end}, got {recipe.frames}",
            hint="give the recipe the same `frames`, or train without --init",
            code="incompatible_model",
        )
    return system.embedder, model.training_runs


def _validate_recipe(recipe: Recipe, *, has_teacher: bool) -> None:
    if has_teacher and not recipe.network.epochs:
        raise EdgeidError(
            "--teacher requires network.epochs > 0, got 0",
            hint="raise network.epochs, or omit --teacher",
            code="invalid_settings",
        )
    if (method := recipe.decision.method) != "cosine":
        raise EdgeidError(
            f"decision.method must be cosine to train a bundle, got {method}",
            hint=f"evaluate {method} with `edgeid-train study --recipe`",
            code="invalid_settings",
        )
    if recipe.network.epochs and not find_spec("torch"):
        raise EdgeidError(
            f"network.epochs is {recipe.network.epochs:g}, but PyTorch is not installed",
            hint="run `pip install '.[train]'`, or set network.epochs to 0",
            code="missing_dependency",
        )

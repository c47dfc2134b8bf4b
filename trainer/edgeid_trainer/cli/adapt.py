"""`edgeid-train adapt`."""

from argparse import Namespace

from msgspec.structs import replace

from edgeid.bundle.format import read_bundle
from edgeid.errors import EdgeidError
from edgeid.speakers.names import get_name_key
from edgeid_trainer.calibration.adaptation import adapt_system
from edgeid_trainer.calibration.fitting import MAX_SPEAKERS, TEST_SECONDS
from edgeid_trainer.cli.output import BundleWriter
from edgeid_trainer.data.corpus import find_speakers
from edgeid_trainer.evaluation.trials import TrialConfig, extract_embeddings


def run_adaptation(arguments: Namespace) -> None:
    bundle = read_bundle(arguments.bundle)
    writer = BundleWriter(arguments.out, arguments.voices, force=arguments.force)
    available_keys = set(map(get_name_key, writer.speaker_files))
    names = [speaker.name for speaker in bundle.speakers]
    if missing_names := [name for name in names if get_name_key(name) not in available_keys]:
        raise EdgeidError(
            "adaptation changes the embedding space, and there are no recordings to rebuild "
            f"the speaker models of {', '.join(missing_names)}",
            hint="pass their recordings with --voices DIR",
            code="missing_recordings",
        )
    model, speakers = bundle.model, find_speakers(arguments.corpus)[:MAX_SPEAKERS]

    systems = model.select_runnable_systems().systems
    config = TrialConfig(model.vad, [system.embedder for system in systems], TEST_SECONDS * 2)
    utterances_by_system = extract_embeddings("Embedding", speakers, config)
    adapted_systems = list(map(adapt_system, systems, utterances_by_system))
    description = f"{model.description} Adapted to {len(speakers)} speakers of one site."
    writer.write_model(replace(model, systems=adapted_systems, description=description))

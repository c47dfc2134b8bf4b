"""The bundle: one file that contains a model and any number of speakers."""

from pathlib import Path

import numpy as np
from msgspec import Struct

from edgeid.bundle import conversion, schema
from edgeid.bundle.migrations import format1, format2
from edgeid.bundle.shapes import validate_speakers
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.chunk import Chunk
from edgeid.dsp.frames import FrameAnalyzer
from edgeid.dsp.vad import pad_context
from edgeid.embedding.onnx_runtime import MissingRuntimeError
from edgeid.errors import EdgeidError, get_error_details
from edgeid.scoring.model import Model
from edgeid.scoring.scorer import Scorer
from edgeid.serialization.atomic import write_atomically
from edgeid.serialization.file_format import FileFormat
from edgeid.serialization.output_paths import validate_output_file
from edgeid.serialization.paths import is_regular_file
from edgeid.speakers.names import clean_name, get_name_key
from edgeid.speakers.speaker_model import SpeakerModel

MAX_BUNDLE_BYTES = 256_000_000


class Bundle(Struct, frozen=True):
    model: Model
    speakers: list[SpeakerModel] = []


def _load_bundle(stored: schema.Bundle) -> Bundle:
    systems = conversion.load_systems(stored)
    if systems[0].role != "ivector" or systems[0].embedder.name != "ivector":
        raise ValueError(
            "systems[0]: expected the role and embedder 'ivector', "
            f"got {systems[0].role!r} and {systems[0].embedder.name[:40]!r}"
        )
    runs = conversion.load_training_runs(stored.training_runs)
    model = Model(conversion.load_vad(stored.vad), systems, stored.description, runs)
    validate_speakers(
        stored.speakers, {system.embedding_space_id: system.backend.size for system in systems}
    )
    names = [speaker.name for speaker in stored.speakers]
    if len(set(map(get_name_key, names))) < len(names) or names != list(map(clean_name, names)):
        raise ValueError("speaker names must be normalized and unique")
    return Bundle(model, [conversion.load_speaker(speaker) for speaker in stored.speakers])


def _load_format2(stored: format2.Bundle) -> Bundle:
    return _load_bundle(format2.migrate_bundle(stored))


def _dump_bundle(bundle: Bundle) -> schema.Bundle:
    stored = conversion.dump_systems(bundle.model.systems)
    return schema.Bundle(
        embedders=stored.embedders,
        systems=stored.systems,
        vad=conversion.dump_vad(bundle.model.vad),
        description=bundle.model.description,
        training_runs=conversion.dump_training_runs(bundle.model.training_runs),
        speakers=[conversion.dump_speaker(speaker) for speaker in bundle.speakers],
    )


BUNDLE_FORMAT = FileFormat(
    b"EDGEID",
    "an edgeid bundle",
    "copy or build it again",
    {
        1: (format1.Bundle, lambda stored: _load_format2(format1.migrate_bundle(stored))),
        2: (format2.Bundle, _load_format2),
        3: (schema.Bundle, _load_bundle),
    },
    _dump_bundle,
)


def read_model_file(path: Path) -> bytes:
    """Read `path`, which must be a regular file of at most `MAX_BUNDLE_BYTES`."""
    if (size := path.stat().st_size) > MAX_BUNDLE_BYTES:
        raise EdgeidError(
            f"{path} is {size // 10**6} MB, over the limit of {MAX_BUNDLE_BYTES // 10**6} MB",
            hint="check the path",
            code="limit_exceeded",
        )
    if not is_regular_file(path):
        raise EdgeidError(
            f"{path} is not a regular file", hint="check the path", code="invalid_file"
        )
    return path.read_bytes()


def read_bundle(path: Path) -> Bundle:
    return load_and_test_bundle(read_model_file(path), str(path))


def validate_bundle_output(path: Path) -> None:
    validate_output_file(path, BUNDLE_FORMAT.magic, BUNDLE_FORMAT.description)


def write_bundle(bundle: Bundle, path: Path) -> None:
    write_atomically(path, BUNDLE_FORMAT.serialize(bundle))


def load_and_test_bundle(data: bytes, source_name: str) -> Bundle:
    bundle = BUNDLE_FORMAT.deserialize(data, source_name)
    run_self_test(bundle, source_name)
    return bundle


def run_self_test(bundle: Bundle, source_name: str) -> None:
    """Score a test signal with `bundle`. The checksum shows only that the file is intact."""
    try:
        with np.errstate(divide="raise", over="raise", invalid="raise"):
            _score_test_signal(bundle)
    except (ValueError, TypeError, IndexError, ArithmeticError, EdgeidError) as error:
        raise EdgeidError(
            f"{source_name} failed its self-test ({get_error_details(error).message})",
            hint="build it again",
            code="invalid_file",
        ) from None
    except MemoryError:
        raise EdgeidError(
            f"{source_name} ran out of memory in its self-test",
            hint="use a smaller model",
            code="limit_exceeded",
        ) from None


def _score_test_signal(bundle: Bundle) -> None:
    chirp = np.sin(np.arange(SAMPLE_RATE // 2, dtype=np.float32) ** 2 / 8000)
    frames = FrameAnalyzer(bundle.model.front_end)(chirp)
    outputs = [bundle.model.vad.compute_log_odds(pad_context(frames))]
    chunk = Chunk(chirp, frames, np.ones(len(frames), bool), 0.5, 0, len(chirp))
    for system in bundle.model.systems:
        if isinstance(system.load_error, MissingRuntimeError):
            continue
        embedding = system.embed_chunk(chunk)
        speakers = [
            speaker for speaker in bundle.speakers if system.embedding_space_id in speaker.vectors
        ]
        scorer = Scorer(
            system,
            [SpeakerModel("test", 1, {system.embedding_space_id: embedding.vector}), *speakers],
        )
        decision = scorer.identify_speaker(embedding)
        outputs += [decision.scores, decision.llrs]
    if not all(np.isfinite(output).all() for output in outputs):
        raise ValueError("expected finite scores, got NaN or infinity")

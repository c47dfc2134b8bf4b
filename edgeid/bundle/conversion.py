"""Conversion between the stored schema and the runtime types. Arrays are shared, never copied.

Every field is named explicitly, so renaming one on either side is a type error. A `load_*` function
raises ValueError for content that matches the schema but is inconsistent.
"""

from collections.abc import Iterable, Sequence

import msgspec

from edgeid.bundle import schema
from edgeid.bundle.embedder_conversion import dump_embedder, load_embedder
from edgeid.bundle.shapes import validate_backend, validate_projection, validate_vad
from edgeid.dsp.frames import FrontEnd
from edgeid.dsp.vad import Vad
from edgeid.embedding.embedder import Embedder, JoinedEmbedder
from edgeid.scoring.backend import Backend, Projection
from edgeid.scoring.calibration import Calibration
from edgeid.scoring.comparison import Comparison, Plda
from edgeid.scoring.features import TYPICAL_WEIGHTS
from edgeid.scoring.model import TrainingRun
from edgeid.scoring.system import System
from edgeid.speakers.speaker_model import EmbeddedRecording, SpeakerModel


def load_vad(stored: schema.Vad) -> Vad:
    validate_vad(stored)
    front_end = FrontEnd(
        window_ms=stored.front_end.window_ms,
        hop_ms=stored.front_end.hop_ms,
        bands=stored.front_end.bands,
        low_hz=stored.front_end.low_hz,
        high_hz=stored.front_end.high_hz,
        mel_corner_hz=stored.front_end.mel_corner_hz,
    )
    return Vad(front_end=front_end, weights=stored.weights, biases=stored.biases)


def dump_vad(vad: Vad) -> schema.Vad:
    front_end = schema.FrontEnd(
        window_ms=vad.front_end.window_ms,
        hop_ms=vad.front_end.hop_ms,
        bands=vad.front_end.bands,
        low_hz=vad.front_end.low_hz,
        high_hz=vad.front_end.high_hz,
        mel_corner_hz=vad.front_end.mel_corner_hz,
    )
    return schema.Vad(front_end=front_end, weights=vad.weights, biases=vad.biases)


def load_backend(stored: schema.Backend) -> Backend:
    validate_backend(stored)
    return Backend(
        projection=_load_projection(stored.projection),
        cohort=stored.cohort,
        adaptive_top_k=stored.adaptive_top_k,
        normalization=stored.normalization,
        reported_normalization=stored.reported_normalization,
    )


def dump_backend(backend: Backend) -> schema.Backend:
    return schema.Backend(
        projection=dump_projection(backend.projection),
        cohort=backend.cohort,
        adaptive_top_k=backend.adaptive_top_k,
        normalization=backend.normalization,
        reported_normalization=backend.reported_normalization,
    )


def _load_projection(stored: schema.Projection) -> Projection:
    return Projection(mean=stored.mean, matrix=stored.matrix, fused=stored.fused)


def dump_projection(projection: Projection) -> schema.Projection:
    return schema.Projection(mean=projection.mean, matrix=projection.matrix, fused=projection.fused)


def load_calibration(stored: schema.Calibration, backend: Backend) -> Calibration:
    validate_projection(stored.projection, backend.size)
    if stored.weights.keys() != TYPICAL_WEIGHTS.keys():
        raise ValueError(f"calibration weights must have the keys {sorted(TYPICAL_WEIGHTS)}")
    plda = Plda(
        session=stored.plda.session,
        channel=stored.plda.channel,
        noise=stored.plda.noise,
        scale=stored.plda.scale,
        boundary=stored.plda.boundary,
    )
    comparison = Comparison(projection=_load_projection(stored.projection), plda=plda)
    return Calibration(comparison, stored.weights, stored.min_confidence, stored.early_confidence)


def dump_calibration(calibration: Calibration) -> schema.Calibration:
    """Raise msgspec.ValidationError if a fitted value would make the file fail to load."""
    return schema.Calibration(
        projection=dump_projection(calibration.comparison.projection),
        plda=msgspec.convert(calibration.comparison.plda._asdict(), schema.Plda),
        weights=msgspec.convert(calibration.weights, dict[str, schema.Weight]),
        min_confidence=msgspec.convert(calibration.min_confidence, schema.Confidence),
        early_confidence=calibration.early_confidence,
    )


def load_systems(stored: schema.Systems) -> list[System]:
    embedders = [load_embedder(embedder) for embedder in stored.embedders]
    roles = [system.role for system in stored.systems]
    if len(set(roles)) < len(roles):
        raise ValueError(f"system roles must be unique, got {roles}")
    return [_load_system(system, embedders) for system in stored.systems]


def _load_system(stored: schema.System, embedders: Sequence[Embedder]) -> System:
    if max(stored.embedder_indices) >= len(embedders):
        raise ValueError(
            f"system {stored.role}: embedder indices must be < {len(embedders)}, "
            f"got {stored.embedder_indices}"
        )
    parts = [embedders[index] for index in stored.embedder_indices]
    backend = load_backend(stored.backend)
    return System(
        role=stored.role,
        embedding_space_id=stored.embedding_space_id,
        embedder=parts[0] if len(parts) == 1 else JoinedEmbedder(parts),
        backend=backend,
        calibration=load_calibration(stored.calibration, backend),
    )


def dump_systems(systems: Sequence[System]) -> schema.Systems:
    """Store each embedder once, even if several of `systems` share it."""
    embedders = {id(part): part for system in systems for part in _get_parts(system.embedder)}
    indices = {object_id: index for index, object_id in enumerate(embedders)}
    return schema.Systems(
        embedders=[dump_embedder(embedder) for embedder in embedders.values()],
        systems=[
            schema.System(
                role=system.role,
                embedding_space_id=system.embedding_space_id,
                embedder_indices=[indices[id(part)] for part in _get_parts(system.embedder)],
                backend=dump_backend(system.backend),
                calibration=dump_calibration(system.calibration),
            )
            for system in systems
        ],
    )


def _get_parts(embedder: Embedder) -> list[Embedder]:
    return embedder.parts if isinstance(embedder, JoinedEmbedder) else [embedder]


def load_training_runs(stored: Iterable[schema.TrainingRun]) -> list[TrainingRun]:
    return [TrainingRun(run.version, run.commit, run.recipe, run.teacher_sha256) for run in stored]


def dump_training_runs(runs: Iterable[TrainingRun]) -> list[schema.TrainingRun]:
    return [
        schema.TrainingRun(run.version, run.commit, run.recipe, run.teacher_sha256) for run in runs
    ]


def load_recordings(stored: Iterable[schema.Recording]) -> list[EmbeddedRecording]:
    return [
        EmbeddedRecording(
            id=recording.id,
            seconds=recording.seconds,
            vectors=recording.vectors,
            pitch_hz=recording.pitch_hz,
            fingerprint=recording.fingerprint,
        )
        for recording in stored
    ]


def dump_recording[T: schema.Recording](recording: EmbeddedRecording, stored_type: type[T]) -> T:
    return stored_type(
        id=recording.id,
        seconds=float(recording.seconds),
        vectors=recording.vectors,
        pitch_hz=float(recording.pitch_hz),
        fingerprint=recording.fingerprint,
    )


def load_speaker(stored: schema.Speaker) -> SpeakerModel:
    return SpeakerModel.from_recordings(stored.name, load_recordings(stored.recordings))


def dump_speaker(speaker: SpeakerModel) -> schema.Speaker:
    recordings = [dump_recording(recording, schema.Recording) for recording in speaker.recordings]
    return schema.Speaker(name=speaker.name, recordings=recordings)

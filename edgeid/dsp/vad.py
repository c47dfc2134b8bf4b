"""The voice activity detector (VAD): a small network over two thirds of a second of frames."""

from functools import cache, cached_property

import numpy as np
from msgspec import Struct

from edgeid.dsp.arrays import Array, apply_relu
from edgeid.dsp.frames import SOURCE_COLUMNS, FrontEnd

# The network's input frames, relative to the classified frame. The distant ones capture the
# syllabic modulation that music and machinery lack.
_CONTEXT_OFFSETS = np.array([-28, -22, -17, -13, -10, -7, -5, -3, -1, 0, 1, 3, 6])
FRAMES_BEFORE, FRAMES_AFTER = -int(_CONTEXT_OFFSETS[0]), int(_CONTEXT_OFFSETS[-1])
_POOLED_BANDS = 16
INPUT_SIZE = len(_CONTEXT_OFFSETS) * (_POOLED_BANDS + SOURCE_COLUMNS)
_ENERGY_COUNT = len(_CONTEXT_OFFSETS) * _POOLED_BANDS
_MEAN_WEIGHTS = np.full(_ENERGY_COUNT, 1 / _ENERGY_COUNT, np.float32)


class Vad(Struct, frozen=True, dict=True):
    front_end: FrontEnd
    weights: list[Array]  # (inputs, outputs) for each layer, float16
    biases: list[Array]  # (outputs,) for each layer

    @cached_property
    def _layers(self) -> list[tuple[Array, Array]]:
        layers = zip(self.weights, self.biases, strict=True)
        return [(weights.astype(np.float32), biases) for weights, biases in layers]

    def compute_log_odds(self, frames: Array) -> Array:
        """Return the log odds of speech for each frame whose full context is in `frames`."""
        activations = compute_vad_inputs(frames)
        *hidden_layers, (output_weights, output_biases) = self._layers
        for weights, biases in hidden_layers:
            activations = activations @ weights
            activations += biases
            apply_relu(activations)
        logits: Array = (activations @ output_weights + output_biases)[:, 0]
        return logits


def pad_context(frames: Array) -> Array:
    """Repeat the first and last of `frames`, so that every frame has a full context."""
    return np.pad(frames, ((FRAMES_BEFORE, FRAMES_AFTER), (0, 0)), "edge")


def compute_vad_inputs(frames: Array) -> Array:
    """Return gain-invariant (frames with a full context, INPUT_SIZE) network inputs."""
    frame_count = len(frames) - FRAMES_BEFORE - FRAMES_AFTER
    indices = np.arange(FRAMES_BEFORE, FRAMES_BEFORE + frame_count)[:, None] + _CONTEXT_OFFSETS
    log_energies = frames[:, :-SOURCE_COLUMNS]
    pooled = np.exp(log_energies) @ _build_pooling_matrix(log_energies.shape[1])
    energies = pooled.take(indices, axis=0).reshape(frame_count, -1)
    energies /= (energies @ _MEAN_WEIGHTS)[:, None]
    energies += 1e-4
    source = frames[:, -SOURCE_COLUMNS:].take(indices, axis=0).reshape(frame_count, -1)
    return np.concatenate((np.log(energies, out=energies), source), axis=1)


def find_speech_runs(is_speech: Array, max_gap_frames: float) -> list[Array]:
    """Return the speech frames' indices, split where two are more than `max_gap_frames` apart."""
    indices = np.flatnonzero(is_speech)
    return np.split(indices, 1 + np.flatnonzero(np.diff(indices) > max_gap_frames))


@cache
def _build_pooling_matrix(band_count: int) -> Array:
    pooled_indices = np.arange(band_count) * _POOLED_BANDS // band_count
    return np.eye(_POOLED_BANDS, dtype=np.float32)[pooled_indices]

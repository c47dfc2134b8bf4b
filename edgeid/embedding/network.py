"""The small network that `edgeid-train` fits, run in numpy. Its input is the front end's frames.

    band energies -> 2-D layers -+-> 1-D layers -> attentive mean and deviation -> head
    pitch and harmonicity -------+

The attention is a sigmoid, not a softmax, so the pooled statistics of consecutive segments add.
"""

from typing import ClassVar

import numpy as np
from msgspec import Struct

from edgeid.dsp.arrays import Array, l2_normalize
from edgeid.dsp.chunk import Chunk
from edgeid.dsp.frames import SOURCE_COLUMNS
from edgeid.embedding.embedder import Embedding, get_preview_statistics
from edgeid.embedding.layers import Layer, apply_layers, unfold_windows

ENERGY_FLOOR = 10 ** (-46 / 10)  # relative to the mean energy; anything lower is recording noise
MIN_VARIANCE = 1e-4
SOURCE_TAPS = 3  # frames of pitch and harmonicity that join each time step
TIME_STRIDE = 2  # frames per time step, after the 2-D layers


class NetworkEmbedder(Struct, frozen=True):
    mean_removal: float  # the fraction of the mean spectrum to subtract
    spectral: list[Layer]
    temporal: list[Layer]
    attention: list[Layer]
    head: list[Layer]

    name: ClassVar[str] = "network"
    max_chunk_seconds: ClassVar[float] = 0  # it was trained on single chunks

    def load_model(self) -> None:
        for layer in (*self.spectral, *self.temporal, *self.attention, *self.head):
            _ = layer.matrix

    def embed_chunk(self, chunk: Chunk) -> Embedding:
        statistics = get_preview_statistics(self, chunk)
        start = len(chunk.preview.frames) if chunk.preview and statistics is not None else 0
        if start < len(chunk.frames):
            bands = self.normalize_bands(chunk.frames[:, :-SOURCE_COLUMNS])
            suffix = self._compute_statistics(bands[start:], chunk.frames[start:, -SOURCE_COLUMNS:])
            statistics = statistics + suffix if start else suffix
        return Embedding(self._compute_vector(statistics), statistics)

    def normalize_bands(self, log_energies: Array) -> Array:
        """Subtract the mean log energy, and `mean_removal` times the mean spectrum."""
        energies = np.exp(log_energies)
        bands: Array = np.log(energies + ENERGY_FLOOR * energies.mean())
        spectrum = bands.mean(axis=0)
        bands -= self.mean_removal * spectrum + (1 - self.mean_removal) * spectrum.mean()
        return bands

    def _compute_statistics(self, bands: Array, source: Array) -> Array:
        """Return the (3, channels) attention-weighted sums of order 0, 1 and 2."""
        stacked = stack_inputs(apply_layers(self.spectral, bands[..., None]), source)
        hidden = apply_layers(self.temporal, stacked)
        logits = apply_layers(self.attention, hidden, ends_linear=True)
        terms = np.empty((3, *hidden.shape), np.float32)
        logits *= 0.5
        np.tanh(logits, out=logits)  # the sigmoid, in a form that cannot overflow
        logits += 1
        np.multiply(logits, 0.5, out=terms[0])
        np.multiply(terms[0], hidden, out=terms[1])
        np.multiply(terms[1], hidden, out=terms[2])
        statistics: Array = np.ones(len(hidden), np.float32) @ terms[:, :, 0]
        return statistics

    def _compute_vector(self, statistics: Array) -> Array:
        mean, mean_square = statistics[1:] / (statistics[0] + MIN_VARIANCE)
        deviation = np.sqrt(np.maximum(mean_square - mean * mean, MIN_VARIANCE))
        pooled = np.concatenate((mean, deviation))[None, None]
        return l2_normalize(apply_layers(self.head, pooled, ends_linear=True).ravel())


def stack_inputs(spectral: Array, source: Array) -> Array:
    """Join the 2-D layers' output and the `source` columns into the input of the 1-D layers."""
    parts = spectral, unfold_windows(source[:, None], (SOURCE_TAPS, 1), (TIME_STRIDE, 1))
    return np.concatenate([part.reshape(len(part), 1, -1) for part in parts], axis=2)

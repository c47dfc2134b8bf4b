"""The layer sizes of a new network, and its random initial weights."""

import numpy as np
from numpy.random import Generator

from edgeid.dsp.frames import SOURCE_COLUMNS
from edgeid.embedding.layers import Layer
from edgeid.embedding.network import SOURCE_TAPS, TIME_STRIDE, NetworkEmbedder
from edgeid_trainer.recipe import NetworkRecipe

_DILATIONS = (1, 2, 3)
_ATTENTION_WIDTH = 48


def create_network(recipe: NetworkRecipe, band_count: int, rng: Generator) -> NetworkEmbedder:
    def create_layer(
        *shape: int, stride: tuple[int, int] = (1, 1), dilation: int = 1, residual_span: int = 0
    ) -> Layer:
        weights = rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype(np.float16)
        return Layer(weights, np.zeros(shape[-1], np.float32), stride, dilation, residual_span)

    channels, width, pooled_width = recipe.channels, recipe.width, 2 * recipe.width
    stacked_width = channels * -(-band_count // 4) + SOURCE_TAPS * SOURCE_COLUMNS
    return NetworkEmbedder(
        recipe.mean_removal,
        spectral=[
            create_layer(5, 5, 1, channels // 2, stride=(TIME_STRIDE, 1)),
            create_layer(3, 3, channels // 2, channels, stride=(1, 2)),
            create_layer(3, 3, channels, channels, stride=(1, 2)),
            create_layer(3, 3, channels, channels),
            create_layer(3, 3, channels, channels, residual_span=2),
        ],
        temporal=[
            create_layer(1, 1, stacked_width, width),
            *(create_layer(3, 1, width, width, dilation=d, residual_span=1) for d in _DILATIONS),
            create_layer(1, 1, width, pooled_width),
        ],
        attention=[
            create_layer(1, 1, pooled_width, _ATTENTION_WIDTH),
            create_layer(1, 1, _ATTENTION_WIDTH, pooled_width),
        ],
        head=[create_layer(1, 1, 2 * pooled_width, recipe.dimensions)],
    )

"""Narrows a trained network, so that further training starts near the same function."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from edgeid.dsp.arrays import Array
from edgeid.dsp.frames import SOURCE_COLUMNS
from edgeid.embedding.layers import Layer, apply_layers, unfold_windows
from edgeid.embedding.network import NetworkEmbedder, stack_inputs
from edgeid_trainer.recipe import NetworkRecipe

_RELATIVE_RIDGE, _ABSOLUTE_RIDGE = 1e-4, 1e-3


def prune_network(network: NetworkEmbedder, recipe: NetworkRecipe, crops: Array) -> NetworkEmbedder:
    """Limit the layers to `recipe.channels` and `recipe.width`, but not the pooled one.

    `crops` is (crops, frames, columns) typical input. They are joined in time into one sequence.
    """
    bands = np.concatenate([network.normalize_bands(crop[:, :-SOURCE_COLUMNS]) for crop in crops])
    source, inputs = np.concatenate(crops[..., -SOURCE_COLUMNS:]), bands[..., None]
    limits = [recipe.channels] * len(network.spectral)
    spectral = _prune_layers(network.spectral, limits, inputs, inputs)
    limits = [recipe.width] * (len(network.temporal) - 1) + [len(network.temporal[-1].biases)]
    original_inputs, pruned_inputs = (
        stack_inputs(apply_layers(layers, inputs), source)
        for layers in (network.spectral, spectral)
    )
    temporal = _prune_layers(network.temporal, limits, original_inputs, pruned_inputs)
    return replace(network, spectral=spectral, temporal=temporal)


def _prune_layers(
    layers: Sequence[Layer], limits: Sequence[int], original_inputs: Array, pruned_inputs: Array
) -> list[Layer]:
    """Keep the channels that vary most, and refit each layer to its original output."""
    originals, targets = [original_inputs], []
    for layer in layers:
        targets.append(layer.apply_convolution(originals[-1]) + _get_residual(layer, originals))
        originals.append(np.maximum(targets[-1], 0))
    importances = [outputs.std(axis=(0, 1)) for outputs in originals[1:]]
    # Layers that a residual connection joins must keep the same channels: the last one's.
    for index, layer in reversed(list(enumerate(layers))):
        if layer.residual_span:
            importances[index - layer.residual_span] = importances[index]

    pruned_layers, activations = [], [pruned_inputs]
    for layer, target, importance, limit in zip(layers, targets, importances, limits, strict=True):
        residual = _get_residual(layer, activations)
        channels = np.sort(np.argsort(-importance)[:limit])
        pruned = _refit_layer(layer, activations[-1], target[..., channels] - residual)
        activations.append(np.maximum(pruned.apply_convolution(activations[-1]) + residual, 0))
        pruned_layers.append(pruned)
    return pruned_layers


def _get_residual(layer: Layer, activations: Sequence[Array]) -> Array | float:
    return activations[-layer.residual_span] if layer.residual_span else 0


def _refit_layer(layer: Layer, inputs: Array, targets: Array) -> Layer:
    """Return the layer that maps `inputs` to `targets`, by ridge regression."""
    kernel, channel_count = layer.weights.shape[:2], targets.shape[-1]
    targets = targets.reshape(-1, channel_count)
    windows = unfold_windows(inputs, kernel, layer.stride, layer.dilation)
    rows = np.pad(windows.reshape(len(targets), -1), ((0, 0), (0, 1)), constant_values=1)
    gram = (rows.T @ rows).astype(np.float64)
    ridge = np.diag(_RELATIVE_RIDGE * gram.diagonal() + _ABSOLUTE_RIDGE)
    solution = np.linalg.solve(gram + ridge, rows.T @ targets)
    weights = solution[:-1].reshape(*kernel, -1, channel_count).astype(np.float16)
    return replace(layer, weights=weights, biases=solution[-1].astype(np.float32))

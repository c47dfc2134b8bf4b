"""Fits the VAD, a multilayer perceptron, on labeled frames."""

from collections.abc import Iterable

import numpy as np
from sklearn.neural_network import MLPClassifier

from edgeid.dsp.arrays import Array
from edgeid.dsp.frames import FrontEnd
from edgeid.dsp.vad import Vad, compute_vad_inputs, pad_context
from edgeid_trainer.recipe import VadRecipe

_FRAME_STRIDE = 3  # adjacent frames are redundant


def fit_vad(
    batches: Iterable[tuple[Array, Array]],
    batch_count: int,
    front_end: FrontEnd,
    recipe: VadRecipe,
    seed: int,
) -> Vad:
    """Fit on `batch_count` pairs of (examples, frames, columns) frames and their speech labels."""
    rng = np.random.default_rng(seed)
    classifier = MLPClassifier(
        hidden_layer_sizes=recipe.hidden, learning_rate_init=2e-3, random_state=seed
    )
    mean = std = np.empty(0)
    for batch_index, (examples, is_speech) in enumerate(batches):
        rows = slice(rng.integers(_FRAME_STRIDE), None, _FRAME_STRIDE)
        inputs = np.vstack(
            [
                compute_vad_inputs(pad_context(frames.astype(np.float32)))[rows]
                for frames in examples
            ]
        )
        if batch_index == 0:
            mean, std = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3
        # A growing minibatch has the effect of a decaying learning rate.
        classifier.batch_size = min(len(inputs), 256 * 4 ** (3 * batch_index // batch_count))
        labels = is_speech[:, rows].ravel()
        classifier.partial_fit((inputs - mean) / std, labels, classes=[False, True])

    # Fold the input standardization into the first layer.
    weights, biases = list(classifier.coefs_), list(classifier.intercepts_)
    weights[0] = weights[0] / std[:, None]
    biases[0] = biases[0] - mean @ weights[0]
    return Vad(front_end, [layer.astype(np.float16) for layer in weights], biases)

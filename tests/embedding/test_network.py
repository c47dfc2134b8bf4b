"""The built-in network in numpy. `tests/trainer/nnet` compares it with PyTorch."""

import dataclasses
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeid.dsp.chunk import Chunk
from edgeid.dsp.chunker import extract_chunks
from edgeid.embedding.embedder import get_embedding
from edgeid.embedding.layers import Layer

TAP_COUNTS, SIZES = st.sampled_from([1, 3, 5]), st.integers(1, 7)


def convolve_naively(layer, inputs):
    (step_count, band_count, _), (time_taps, band_taps, *_) = inputs.shape, layer.weights.shape
    outputs = np.tile(layer.biases, (step_count, band_count, 1))
    for step, band, i, j in product(*map(range, (step_count, band_count, time_taps, band_taps))):
        source = step + layer.dilation * (i - time_taps // 2), band + j - band_taps // 2
        if 0 <= source[0] < step_count and 0 <= source[1] < band_count:
            outputs[step, band] += inputs[source] @ layer.weights[i, j]
    return outputs[:: layer.stride[0], :: layer.stride[1]]


@given(
    st.tuples(SIZES, SIZES, st.integers(1, 3)),
    st.tuples(TAP_COUNTS, TAP_COUNTS),
    st.tuples(st.integers(1, 2), st.integers(1, 2)),
    st.integers(1, 3),
)
def test_convolution_matches_naive_loops(input_shape, kernel, stride, dilation):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(*kernel, input_shape[2], 4)).astype(np.float16)
    layer = Layer(weights, rng.standard_normal(4, np.float32), stride, dilation)
    inputs = rng.standard_normal(input_shape, np.float32)
    expected = convolve_naively(layer, inputs)
    np.testing.assert_allclose(layer.apply_convolution(inputs), expected, atol=1e-4)


@pytest.fixture
def network(model):
    return model.get_system("network").embedder


@pytest.fixture
def chunk(model, corpus):
    return next(extract_chunks(model.vad, [corpus.get_speech("Ada", 4)]))


def attach_embedded_preview(network, chunk, frame_count):
    preview = Chunk(
        chunk.samples, chunk.frames[:frame_count], chunk.is_speech[:frame_count], 1, 0, 0
    )
    get_embedding(network, preview)
    return dataclasses.replace(chunk, preview=preview)


def test_chunk_after_preview_processes_only_new_frames(network, chunk, monkeypatch):
    expected, frame_counts = network.embed_chunk(chunk).vector, []
    chunk, apply_convolution = attach_embedded_preview(network, chunk, 55), Layer.apply_convolution
    monkeypatch.setattr(
        Layer,
        "apply_convolution",
        lambda layer, inputs: frame_counts.append(len(inputs)) or apply_convolution(layer, inputs),
    )
    assert network.embed_chunk(chunk).vector @ expected > 0.95
    assert frame_counts[0] == len(chunk.frames) - 55


def test_chunk_that_equals_its_preview_has_the_same_vector(network, chunk):
    expected = network.embed_chunk(chunk).vector
    chunk = attach_embedded_preview(network, chunk, len(chunk.frames))
    np.testing.assert_array_equal(network.embed_chunk(chunk).vector, expected)


def test_vector_does_not_depend_on_gain(network, chunk, model):
    gains = np.where(np.arange(chunk.frames.shape[1]) < model.front_end.bands, -7, 0)
    quiet_chunk = dataclasses.replace(chunk, frames=chunk.frames + gains.astype(np.float32))
    assert network.embed_chunk(quiet_chunk).vector @ network.embed_chunk(chunk).vector > 0.9999

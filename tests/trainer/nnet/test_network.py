"""The trainable network computes the same function as the runtime's."""

import numpy as np
import pytest
import torch

from edgeid.dsp.chunker import extract_chunks
from edgeid.dsp.frames import FrameAnalyzer
from edgeid_trainer.nnet.network import SpeakerNetwork
from tests.support.corpus import RATE


@pytest.fixture
def embedder(model):
    return model.get_system("network").embedder


@pytest.mark.parametrize("seconds", [0.6, 1.01, 2.5])
def test_built_in_network_in_numpy_matches_pytorch(embedder, model, corpus, seconds):
    chunk = next(extract_chunks(model.vad, [corpus.get_speech("Ada", seconds)]))
    expected = SpeakerNetwork(embedder)(torch.tensor(chunk.frames[None]))[0].detach().numpy()
    np.testing.assert_allclose(embedder.embed_chunk(chunk).vector, expected, atol=1e-5)


def test_adopted_statistics_preserve_the_function_in_training_mode(embedder, model, corpus):
    crops = corpus.get_speech("Ada", 8)[: 8 * RATE].reshape(8, -1)
    frames = torch.tensor(np.array(list(map(FrameAnalyzer(model.front_end), crops))))
    network = SpeakerNetwork(embedder)
    expected = network(frames)
    network.adopt_statistics(frames)
    exported = SpeakerNetwork(network.export_embedder())
    for actual in (network(frames), exported(frames), network.train()(frames)):
        assert (actual * expected).sum(1).min() > 0.999

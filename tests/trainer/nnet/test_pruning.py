import numpy as np
import pytest

from edgeid.dsp.chunker import extract_chunks
from edgeid.dsp.frames import FrameAnalyzer
from edgeid_trainer.nnet.pruning import prune_network
from edgeid_trainer.recipe import NetworkRecipe
from tests.support.corpus import RATE, SPEAKER_IDS


@pytest.mark.parametrize(("channels", "width", "min_cosine"), [(24, 192, 0.99), (20, 160, 0.8)])
def test_pruned_network_is_narrower_and_keeps_its_embeddings(
    model, corpus, channels, width, min_cosine
):
    network, analyzer = model.get_system("network").embedder, FrameAnalyzer(model.front_end)
    samples = np.concatenate([corpus.get_enrollment(name, 20) for name in SPEAKER_IDS])
    crops = np.array([analyzer(crop) for crop in samples.reshape(-1, 2 * RATE)])
    pruned = prune_network(network, NetworkRecipe(channels=channels, width=width), crops)
    assert [len(layer.biases) for layer in pruned.spectral] == [16, *[channels] * 4]
    assert [len(layer.biases) for layer in pruned.temporal] == [*[width] * 4, 512]
    chunk = next(extract_chunks(model.vad, [corpus.get_speech("Ada", 3)]))
    assert pruned.embed_chunk(chunk).vector @ network.embed_chunk(chunk).vector > min_cosine

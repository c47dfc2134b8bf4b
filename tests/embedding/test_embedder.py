import numpy as np
import pytest

from edgeid.dsp.arrays import l2_normalize
from edgeid.dsp.chunker import Chunker, extract_chunks
from edgeid.embedding.embedder import JoinedEmbedder, get_embedding
from tests.support.synthetic_system import ADA, PassthroughEmbedder, build_chunk


def test_shared_embedder_runs_once_per_chunk():
    shared, chunk = PassthroughEmbedder(), build_chunk(ADA, 0)
    get_embedding(shared, chunk)
    actual = get_embedding(JoinedEmbedder([shared, PassthroughEmbedder()]), chunk)
    np.testing.assert_array_equal(actual, np.tile(ADA, 2))
    assert shared.call_count == 1


@pytest.mark.parametrize("role", ["ivector", "network"])
def test_embedder_reuses_preview_statistics(model, corpus, role):
    embedder = model.get_system(role).embedder
    events = Chunker(model.vad, conversation=True).feed_samples(corpus.get_speech("Ben", 3))
    chunk = next(event.chunk for event in events if event.chunk.preview)
    reference = l2_normalize(embedder.embed_chunk(chunk).vector)
    get_embedding(embedder, chunk.preview)
    assert reference @ l2_normalize(embedder.embed_chunk(chunk).vector) > 0.93

    other_speaker_chunk = next(extract_chunks(model.vad, [corpus.get_speech("Ada", 1.1)]))
    chunk.preview.embeddings[id(embedder)] = embedder.embed_chunk(other_speaker_chunk)
    assert reference @ l2_normalize(embedder.embed_chunk(chunk).vector) < 0.85

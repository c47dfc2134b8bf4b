"""Synthetic embeddings, for tests of evaluation and calibration that need no audio."""

import numpy as np

from edgeid_trainer.evaluation.trials import CLEAN_CHANNEL, EmbeddedUtterance


def generate_utterances(system, speaker_count, *, noise_scale=1.0, channels=(CLEAN_CHANNEL,)):
    """Return an enrollment and six tests per speaker and channel, in the input space of `system`.

    Speaker means have unit variance after the projection, and chunks add `noise_scale` to that.
    """
    rng, projection = np.random.default_rng(0), system.backend.projection
    inverse_matrix = np.linalg.pinv(projection.matrix.astype(np.float32))
    utterances = []
    for index, mean in enumerate(rng.normal(size=(speaker_count, len(inverse_matrix)))):
        for channel in channels:
            for session, chunk_count in [(0, 10), *[(1, 1), (1, 2), (2, 1)] * 2]:
                vectors = mean + noise_scale * rng.normal(size=(chunk_count, len(mean)))
                embeddings = (projection.mean + vectors @ inverse_matrix).astype(np.float32)
                seconds = np.full(chunk_count, 2, np.float32)
                utterances.append(
                    EmbeddedUtterance(f"speaker-{index}", session, channel, embeddings, seconds, 0)
                )
    return utterances

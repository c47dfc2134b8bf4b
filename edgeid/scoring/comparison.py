"""The one answer to "is this the same speaker?": a log likelihood ratio (LLR), by PLDA.

After a projection, every dimension of an embedding is modeled as a sum of independent terms:

    speaker     variance 1
    session     shared by one speaker's speech on one occasion
    channel     shared by everyone whom one microphone hears in one room
    noise       the words; its variance falls with the seconds of speech

The mean of the speakers on a channel estimates its term. That estimate is subtracted, which leaves
less channel variance the more speakers the microphone has heard.

The expected cosine of two embeddings is the variance that they share, over the geometric mean of
their total variances. Two speakers share the channel, which gives `floor`. One speaker adds `gain`.
If cosines were normal about those means, with one variance, the LLR would be

    scale * (cosine - floor - boundary * gain)

with a boundary of 1/2. One speaker's cosines vary more than that, so the trainer fits `scale` and
`boundary` along with the variances.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from edgeid.dsp.arrays import Array
from edgeid.scoring.backend import Projection
from edgeid.scoring.embeddings import PooledEmbedding

# Longer speech is still one session. Without a limit, the same cosine would lose some of its LLR.
_MAX_SECONDS = 6.0


class Points(NamedTuple):
    """Embeddings in the space of a comparison."""

    vectors: Array  # (..., L) unit
    seconds: Array  # (...)

    def select(self, indices: int | slice | Array) -> "Points":
        return Points(self.vectors[indices], self.seconds[indices])


class Channel(NamedTuple):
    """What is known of one microphone: the speakers whom it has heard, each counted once."""

    vector_sum: Array  # (..., L)
    speaker_count: float


class Trials(NamedTuple):
    """Pairs of points, reduced to all that their LLRs depend on. The fields broadcast."""

    cosines: Array
    first_seconds: Array
    second_seconds: Array
    # Dot products with `Channel.vector_sum`: of each point, and of that sum itself.
    first_products: Array
    second_products: Array
    channel_products: Array
    speaker_count: Array | float
    shares_session: Array | bool  # if the pair has one speaker

    @classmethod
    def from_points(
        cls, first: Points, second: Points, channel: Channel, *, shares_session: bool
    ) -> "Trials":
        """The leading axes of the arguments broadcast."""
        return cls(
            np.vecdot(first.vectors, second.vectors),
            first.seconds,
            second.seconds,
            np.vecdot(first.vectors, channel.vector_sum),
            np.vecdot(second.vectors, channel.vector_sum),
            np.vecdot(channel.vector_sum, channel.vector_sum),
            channel.speaker_count,
            shares_session,
        )

    @classmethod
    def from_all_pairs(cls, points: Points, channel: Channel) -> "Trials":
        """Return the (n, n) trials among `points` of one session."""
        (vectors, seconds), (vector_sum, speaker_count) = points, channel
        products = vectors @ vector_sum
        return cls(
            vectors @ vectors.T,
            seconds[:, None],
            seconds,
            products[:, None],
            products,
            vector_sum @ vector_sum,
            speaker_count,
            shares_session=True,
        )


class Plda(NamedTuple):
    """The fitted numbers. Variances are relative to the speaker's."""

    session: float
    channel: float
    noise: float  # for one second of speech
    scale: float
    boundary: float

    def compute_channel_weight(self, speaker_count: Array | float) -> Array | float:
        """Return the factor that turns `Channel.vector_sum` into the channel's posterior mean."""
        return 1 / (speaker_count + (1 + self.session) / self.channel)

    def compute_llrs(self, trials: Trials) -> Array:
        voice, weight = 1 + self.session, self.compute_channel_weight(trials.speaker_count)
        channel = voice * weight
        # The squared norms and the dot products, after the channel's mean is subtracted.
        mean_power = weight * weight * trials.channel_products
        first_norms = 1 + mean_power - 2 * weight * trials.first_products
        second_norms = 1 + mean_power - 2 * weight * trials.second_products
        products = trials.cosines - 1 + (first_norms + second_norms) / 2
        cosines = products / np.sqrt(first_norms * second_norms)

        first_variances, second_variances = (
            voice + channel + self.noise / np.minimum(seconds, _MAX_SECONDS)
            for seconds in (trials.first_seconds, trials.second_seconds)
        )
        shared = channel + self.boundary * (1 + self.session * trials.shares_session)
        llrs: Array = self.scale * (cosines - shared / np.sqrt(first_variances * second_variances))
        return llrs


# Near the built-in model's. A fit starts here, and a bundle of format 2 takes its variances.
TYPICAL_PLDA = Plda(session=0.15, channel=0.2, noise=2.0, scale=18.0, boundary=0.35)


class Comparison(Struct, frozen=True):
    projection: Projection  # from the back end's K dimensions to L
    plda: Plda

    def project_embeddings(self, embeddings: Sequence[PooledEmbedding]) -> Points:
        seconds = np.array([embedding.seconds for embedding in embeddings], np.float32)
        sums = np.array([embedding.vector for embedding in embeddings], np.float32)
        means = sums.reshape(len(seconds), len(self.projection.mean)) / seconds[:, None]
        return Points(self.projection(means), seconds)

    def compare_points(
        self, first: Points, second: Points, channel: Channel, *, shares_session: bool
    ) -> Array:
        """Return the LLRs that `first` and `second`, which broadcast, have one speaker."""
        trials = Trials.from_points(first, second, channel, shares_session=shares_session)
        return self.plda.compute_llrs(trials)

    def compare_all_pairs(self, points: Points, channel: Channel) -> Array:
        return self.plda.compute_llrs(Trials.from_all_pairs(points, channel))

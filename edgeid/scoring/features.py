"""The features whose weighted sum is an enrolled speaker's LLR. Their keys are stored in bundles.

| Key | Feature |
|---|---|
| llr | The comparison of the speech with the enrollment |
| neighbors | How far past turns of the same voice outscore it, times the posterior that any exist |
| child | 1 for a child's pitch in the enrollment; children sound more alike than the PLDA expects |
| crowd | The log excess of speakers over a household's, as from a television; 0 for louder speech |
| fresh | 1 / (1 + past turns), so 1 for a file, whose channel nothing else reveals |
| one | The intercept |

An unknown speaker's turns thus regress to their mean, so repetition cannot gain an acceptance, and
a single word gains evidence from the sentence before it. No decision feeds back into a feature.
"""

import math
from collections.abc import Mapping

import numpy as np

from edgeid.dsp.arrays import Array
from edgeid.scoring.history import History

type Features = Mapping[str, float | Array]
type Weights = dict[str, float]  # by feature key

# Near the built-in model's. They remain where calibration has no trials, such as of children.
TYPICAL_WEIGHTS = {"llr": 1.1, "neighbors": 0.35, "child": -2, "crowd": -4, "fresh": -1, "one": 0.4}

_CHILD_PITCH_RANGE_HZ = (233, 261)  # from nine in ten women's medians to most children's
_CROWD_SPEAKER_COUNT = 15  # a history exceeds it in few homes, even with five visitors
_FOREGROUND_MARGIN_DB = 7


def compute_child_features(pitches_hz: list[float]) -> Array:
    features: Array = np.interp(pitches_hz, _CHILD_PITCH_RANGE_HZ, (0, 1))
    return features


def compute_crowd_feature(history: History, level_db: float) -> float:
    if level_db > history.median_level_db + _FOREGROUND_MARGIN_DB:
        return 0
    return math.log(max(1, history.speaker_count / _CROWD_SPEAKER_COUNT))


def combine_features(weights: Weights, features: Features) -> Array:
    return np.asarray(sum(weight * features[key] for key, weight in weights.items()))

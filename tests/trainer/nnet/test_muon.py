import numpy as np
import torch

from edgeid_trainer.nnet.muon import orthogonalize_matrix


def test_orthogonalize_matrix_gives_singular_values_near_one(rng):
    matrix = torch.tensor(rng.normal(size=(48, 16)) * np.geomspace(1, 20, 16))
    singular_values = torch.linalg.svdvals(orthogonalize_matrix(matrix))
    assert singular_values.min() > 0.6 and singular_values.max() < 1.3

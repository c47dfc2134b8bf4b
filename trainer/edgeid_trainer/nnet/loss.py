"""The network's losses. In a batch of unit embeddings, rows 2n and 2n + 1 share a speaker."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from edgeid_trainer.data.crop_pairs import CropPairs
from edgeid_trainer.recipe import NetworkRecipe

_LOGIT_SCALE = 24
_CLASSIFICATION_WEIGHT = 0.5
_MARGIN_RAMP_FRACTION = 0.3  # of the step count

_MATCHING_SCALE, _MATCHING_WEIGHT = 16, 0.1
_WHITENING = 0.25  # 0 keeps the variances of the teacher's principal axes, and 1 equalizes them


class SpeakerLoss(nn.Module):
    """A contrastive loss on pairs of crops, plus a classification loss on the labeled crops.

    Pairs need no labels, so speakers with a few seconds of speech contribute. A softmax over all
    of them would converge too slowly, so only speakers with enough speech have a class.
    """

    def __init__(self, recipe: NetworkRecipe, class_count: int, dimensions: int) -> None:
        super().__init__()
        self._margin = recipe.margin
        self.class_centers = nn.Parameter(0.05 * torch.randn(max(1, class_count), dimensions))

    def forward(self, embeddings: Tensor, pairs: CropPairs, progress: float) -> Tensor:
        margin = self._margin * min(1, progress / _MARGIN_RAMP_FRACTION)
        partner_indices = torch.arange(len(embeddings), device=embeddings.device) ^ 1
        pair_cosines = _exclude_same_voice(embeddings @ embeddings.T, pairs, partner_indices)
        class_cosines = embeddings @ normalize(self.class_centers).T
        labels = pairs.class_indices.repeat_interleave(2)
        pair_loss = _compute_am_softmax_loss(pair_cosines, partner_indices, margin / 2)
        class_loss = _compute_am_softmax_loss(class_cosines, labels, margin)
        return pair_loss + _CLASSIFICATION_WEIGHT * class_loss


class DistillationLoss(nn.Module):
    """The cosine distance to the teacher's embedding, plus InfoNCE against the other targets."""

    def __init__(self, recipe: NetworkRecipe, sample: CropPairs, embeddings: Tensor) -> None:
        """Fit the map from the teacher's space to that of the network's `embeddings` of `sample`.

        It keeps the teacher's principal axes, and rotates them onto the network's own by
        orthogonal Procrustes, so that a network that is already trained starts near its targets.
        """
        super().__init__()
        self._other_crop_share = recipe.other_crop_share
        targets = self._blend_targets(sample).double()
        self.mean = nn.Buffer(targets.mean(0).float())
        _, singular_values, axes = torch.linalg.svd(targets - self.mean, full_matrices=False)
        scales = (singular_values + 1e-3 * singular_values[0]) ** -_WHITENING
        whitener = (axes.T * scales)[:, : embeddings.shape[1]]
        correlations = ((targets - self.mean) @ whitener).T @ embeddings.double()
        left, _, right = torch.linalg.svd(correlations, full_matrices=False)
        self.projection = nn.Buffer((whitener @ left @ right).float())

    def forward(self, embeddings: Tensor, pairs: CropPairs, progress: float) -> Tensor:
        targets = normalize((self._blend_targets(pairs) - self.mean) @ self.projection)
        indices = torch.arange(len(embeddings), device=embeddings.device)
        cosines = _exclude_same_voice(embeddings @ targets.T, pairs, indices)
        matching_loss = cross_entropy(_MATCHING_SCALE * cosines, indices)
        return 1 - cosines.diagonal().mean() + _MATCHING_WEIGHT * matching_loss

    def _blend_targets(self, pairs: CropPairs) -> Tensor:
        """The other crop has other words, so mixing it in leaves more of the speaker."""
        targets = pairs.teacher_embeddings
        return targets.lerp(targets.flip(1), self._other_crop_share).flatten(0, 1)


def _exclude_same_voice(cosines: Tensor, pairs: CropPairs, target_indices: Tensor) -> Tensor:
    """Mask each row's columns of the same voice, other than its target: they are not negatives."""
    voice_ids = pairs.voice_ids.repeat_interleave(2)
    is_excluded = (voice_ids[:, None] == voice_ids).scatter_(1, target_indices[:, None], False)
    return cosines.masked_fill(is_excluded, -2)


def _compute_am_softmax_loss(cosines: Tensor, targets: Tensor, margin: float) -> Tensor:
    """Return the additive-margin softmax loss per row. A target of -1 contributes zero."""
    is_target = targets[:, None] == torch.arange(cosines.shape[1], device=cosines.device)
    logits = _LOGIT_SCALE * (cosines - margin * is_target)
    return cross_entropy(logits, targets, ignore_index=-1, reduction="sum") / len(targets)

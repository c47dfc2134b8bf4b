"""The recipe: every training hyperparameter. `trainer/recipes/` has the built-in model's."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from edgeid.bundle.shapes import MAX_COHORT_SIZE, MAX_SUBSPACE_BYTES, estimate_subspace_bytes
from edgeid.config.annotations import MAY_BE_EMPTY
from edgeid.dsp.features import FeatureSettings
from edgeid.dsp.frames import FrontEnd
from edgeid.embedding.ivector import SubspaceKind
from edgeid.scoring.normalization import Normalization

UbmInitialization = Literal["random", "lbg", "lbg-fuzzy"]
CompensationStep = Literal["lda", "pca", "wccn", "nap"]
Fraction = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1")]
PositiveInt = Annotated[int, Meta(ge=1, description="an integer >= 1")]
NonNegativeFloat = Annotated[float, Meta(ge=0, description="a number >= 0")]
Speed = Annotated[float, Meta(ge=0.5, le=2)]
LayerSize = Annotated[int, Meta(ge=1, le=2048)]
_MAX_AUGMENTED_SECONDS = 7200  # a worker holds all of one speaker's examples in memory


class AugmentationRecipe(Struct, frozen=True):
    speeds: tuple[Speed, ...] = (0.9, 1.1)  # each speed counts as another speaker
    copies: Annotated[float, Meta(gt=0, le=50)] = 7  # examples that cover each second of speech
    room_share: Fraction = 0.55  # probability of reverberation with noise
    noise_share: Fraction = 0.3  # probability of noise, given no reverberation
    snr_db: tuple[float, float] = (5, 25)
    equalisation_db: NonNegativeFloat = 4  # scale of the random microphone response
    fault_share: Fraction = 0.3  # probability of a microphone fault, such as clipping or hum
    talk_share: Fraction = 0.08  # probability of an interfering speaker
    pitch_shift: Annotated[float, Meta(ge=0, le=0.3)] = 0.06  # std of the log pitch ratio


class VadRecipe(Struct, frozen=True):
    hidden: Annotated[tuple[LayerSize, ...], Meta(max_length=8)] = (96, 48)
    epochs: Annotated[int, Meta(ge=0, description="an integer >= 0")] = 6  # 0: the built-in VAD


class UbmRecipe(Struct, frozen=True):
    gaussians: Annotated[int, Meta(ge=2, le=2048)] = 64
    start: UbmInitialization = "lbg-fuzzy"
    by_sex: bool = False  # a female and a male UBM, each with half of the Gaussians
    em_passes: PositiveInt = 15
    covariance: Literal["full", "diagonal"] = "full"  # for i-vectors; alignment is always diagonal
    posterior_scale: Annotated[float, Meta(gt=0, le=1)] = field(default=0.6, name="sharpness")

    def __post_init__(self) -> None:
        if self.by_sex and (self.gaussians % 2 or self.gaussians < 4):
            raise ValueError(
                f"ubm.gaussians must be even and >= 4 when ubm.by_sex is true, got {self.gaussians}"
            )


class VariabilityRecipe(Struct, frozen=True):
    spaces: Annotated[
        tuple[SubspaceKind, ...],
        Meta(min_length=1, max_length=2, description="[ppca], [pca] or [pca, ppca]"),
    ] = ("ppca",)
    rank: Annotated[int, Meta(ge=2, le=800)] = 192  # of each subspace
    start: Literal["supervectors", "random"] = "supervectors"
    em_passes: PositiveInt = 4
    # T is fitted on summed groups of this many examples of one speaker. Summing averages out
    # phonetic content and the channel, so more of T's rank models the speaker.
    joined: PositiveInt = 16


class NetworkRecipe(Struct, frozen=True):
    # Passes over the speech. 0 keeps the network of --init unchanged, or else omits the network.
    epochs: NonNegativeFloat = 23
    max_seconds_per_speaker: Annotated[int, Meta(ge=5, le=3600)] = 210
    voices: Annotated[int, Meta(ge=4, le=4096)] = 96  # speakers per batch and process; 2 crops each
    # How often each clean crop is used, degraded anew. A GPU outruns the cores that prepare them.
    reuse: Annotated[int, Meta(ge=1, le=100)] = 1
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.006
    weight_decay: NonNegativeFloat = 0.1
    margin: Fraction = 0.2  # without --teacher
    # With --teacher: the fraction of a crop's target that comes from the speaker's other crop.
    other_crop_share: Annotated[float, Meta(ge=0, le=0.5)] = 0.25
    share: Annotated[float, Meta(gt=0, lt=1)] = 0.5  # the network's weight in a fused score
    speeds: tuple[Speed, ...] = (0.84, 0.92, 1.09, 1.18)
    prune: bool = False  # narrows the network of --init to `channels` and `width` before training
    # The architecture, unless --init supplies one.
    channels: Annotated[int, Meta(ge=4, le=256)] = 32  # of the 2-D convolutions
    width: Annotated[int, Meta(ge=8, le=1024)] = 192  # of the 1-D layers
    dimensions: Annotated[int, Meta(ge=8, le=512)] = 128
    mean_removal: Fraction = 0.6


class BackendRecipe(Struct, frozen=True):
    chain: Annotated[
        tuple[CompensationStep, ...], Meta(description="a list of lda, pca, wccn and nap")
    ] = ("lda", "wccn")
    dimensions: Annotated[int, Meta(ge=2)] = 192  # at most, after LDA or PCA
    nuisance: Annotated[float, Meta(gt=0, le=0.5)] = 0.1  # fraction of directions that NAP removes
    # The exponent that weights each direction by its fraction of between-speaker variance.
    emphasis: Fraction = 0.1
    # With two subspaces: one chain over the concatenated i-vectors, or a chain and score for each.
    fusion: Literal["features", "scores"] = "features"
    first_share: Annotated[float, Meta(gt=0, lt=1)] = 0.5  # first subspace's fusion weight
    normalisation: Normalization = "adaptive"
    # For the `scores` that the ivector engine publishes, if different.
    reported: Annotated[Normalization | None, MAY_BE_EMPTY] = None
    cohort: Annotated[int, Meta(ge=20, le=MAX_COHORT_SIZE)] = 1000  # a third more for i-vectors
    cohort_nearest: Annotated[int, Meta(ge=10)] = 200


class DecisionRecipe(Struct, frozen=True):
    """The daemon uses cosine scoring. The other methods are for `edgeid-train study --recipe`."""

    method: Literal["cosine", "svm", "vq", "likelihood", "gmm", "supervector"] = "cosine"
    codebook: PositiveInt = 64  # centroids per speaker, with vq
    relevance: Annotated[float, Meta(gt=0)] = 16  # of MAP adaptation, with gmm and supervector


class CalibrationRecipe(Struct, frozen=True):
    """Target false acceptance rates per turn in simulated households, which set the thresholds."""

    strangers_named: Annotated[float, Meta(gt=0, le=0.5)] = 0.004  # over all households
    strangers_named_in_rooms: Annotated[float, Meta(gt=0, le=0.5)] = 0.03  # in the worst condition
    # Scales the fitted penalty for many unknown speakers: a TV causes hundreds of trials an hour.
    crowd_caution: Annotated[float, Meta(ge=1, le=5)] = 1
    # Scales the fitted penalty for children, who are easier in calibration if training heard them.
    child_caution: Annotated[float, Meta(ge=1, le=5)] = 1
    channels: Literal[3, 6, 12, 24] = 24  # simulated rooms and microphones; fewer run faster
    # The minimum confidence for a preview or a word. It falls to the fitted one with more speech.
    early_confidence: Annotated[float, Meta(ge=0.5, lt=1)] = 0.96


class Recipe(Struct, frozen=True):
    description: str = ""
    seed: Annotated[int, Meta(ge=0)] = 0
    max_seconds_per_speaker: Annotated[int, Meta(ge=5, le=3600)] = 90
    augmentation: AugmentationRecipe = field(default_factory=AugmentationRecipe)
    frames: FrontEnd = field(default_factory=FrontEnd)
    vad: VadRecipe = field(default_factory=VadRecipe, name="detector")
    features: FeatureSettings = field(default_factory=FeatureSettings)
    ubm: UbmRecipe = field(default_factory=UbmRecipe)
    variability: VariabilityRecipe = field(default_factory=VariabilityRecipe)
    network: NetworkRecipe = field(default_factory=NetworkRecipe)
    backend: BackendRecipe = field(default_factory=BackendRecipe)
    decision: DecisionRecipe = field(default_factory=DecisionRecipe)
    calibration: CalibrationRecipe = field(default_factory=CalibrationRecipe)

    def __post_init__(self) -> None:
        rank, subspace_count = self.variability.rank, len(self.variability.spaces)
        if self.features.cepstra > self.frames.bands:
            raise ValueError(
                f"features.cepstra must be <= frames.bands ({self.frames.bands}), "
                f"got {self.features.cepstra}"
            )
        if not self.vad.epochs and self.frames != FrontEnd():
            raise ValueError(f"detector.epochs = 0 requires the default frames, got {self.frames}")
        if rank > self.supervector_size:
            raise ValueError(
                f"variability.rank must be <= the supervector size ({self.supervector_size}), "
                f"got {rank}"
            )
        model_bytes = subspace_count * estimate_subspace_bytes(
            self.ubm.gaussians, self.features.size, rank
        )
        if model_bytes > MAX_SUBSPACE_BYTES:
            raise ValueError(
                f"variability.rank = {rank} with ubm.gaussians = {self.ubm.gaussians} needs "
                f"{model_bytes} bytes on a device, above the limit of {MAX_SUBSPACE_BYTES}; "
                "lower either"
            )
        if self.backend.fusion == "scores" and subspace_count < 2:
            raise ValueError(
                f"backend.fusion = scores requires 2 variability.spaces, got {subspace_count}; "
                "set variability.spaces to [pca, ppca]"
            )
        augmented_seconds = self.max_seconds_per_speaker * self.augmentation.copies
        if augmented_seconds > _MAX_AUGMENTED_SECONDS:
            raise ValueError(
                "max_seconds_per_speaker * augmentation.copies must be <= "
                f"{_MAX_AUGMENTED_SECONDS}, got {augmented_seconds:g}"
            )

    @property
    def supervector_size(self) -> int:
        return self.ubm.gaussians * self.features.size

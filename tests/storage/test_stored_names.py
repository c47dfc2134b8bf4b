"""Pins every encoded field name, tag and literal. Existing files depend on each of them."""

import pytest
from msgspec import inspect

from edgeid.bundle.format import BUNDLE_FORMAT
from edgeid.bundle.networks import CALIBRATION_FORMAT, NETWORK_FORMAT
from edgeid.operations import results
from edgeid.scoring.features import TYPICAL_WEIGHTS
from edgeid.storage.state import STATE_FORMAT

SCORING = {
    "projection cohort nearest normalisation reported",
    "centre matrix fused",
    "adaptive|none|t|z|zt",
}
PLDA = {
    "projection plda weights min_confidence early_confidence",
    "session channel noise scale boundary",
}
IVECTOR = {
    "type=ivector background subspaces",
    "cepstra deltas accelerations aligning_cepstra voice_source mean_removal floor_db",
    "weights means variances",
    "kind variability",
    "dtype shape data",
    "<f2|<f4|<f8|<i2|<i4|<i8||b1",
    "pca|ppca",
}
SYSTEMS = {
    *SCORING,
    *IVECTOR,
    "features ubm posterior_scale means whiteners",
    "role space embedders backend calibration",
    "fused|ivector|network|neural",
}
FORMAT2_SYSTEMS = {
    *SYSTEMS,
    "continuity",
    "type=network graph",
    "type=pretrained name graph weights mimics_sherpa_onnx",
}
FBANKS = {
    "window high_margin_hz snip_edges sample_scale removes_mean",
    "hamming|povey",
    "3d-speaker|wespeaker",
}
FORMAT3_SYSTEMS = {
    *SYSTEMS,
    *PLDA,
    *FBANKS,
    "type=network mean_removal spectral temporal attention head",
    "weights biases stride dilation residual_span",
    "type=onnx_network graph",
    "type=pretrained name graph weights fbanks pads_pooling",
}
TRAINING_RUN = "version commit recipe teacher_sha256"
FRONT_END = "window_ms hop_ms bands low_hz high_hz mel_corner_hz"
FORMAT1_NETWORK = {
    "id extractor projection scorer calibration",
    "type=onnx name onnx",
    "centre matrix fused",
    "cohort nearest normalisation",
    "adaptive|none|t|z|zt",
    "continuity",
    "slope slope_per_brevity offset_per_brevity offset",
}
EXPECTED_NAMES = {
    (b"EDGEID", 1): {
        *FORMAT1_NETWORK,
        *IVECTOR,
        FRONT_END,
        "model voices",
        "detector ivector description neural",
        "frames weights biases",
        "features ubm sharpness means whiteners",
        "name seconds vectors",
    },
    (b"EDGEID", 2): {
        *FORMAT2_SYSTEMS,
        FRONT_END,
        "embedders systems vad description voices",
        "front_end weights biases",
        "name recordings",
        "id seconds vectors pitch_hz fingerprint",
    },
    (b"EDGEID", 3): {
        *FORMAT3_SYSTEMS,
        FRONT_END,
        TRAINING_RUN,
        "embedders systems vad description training_runs voices",
        "front_end weights biases",
        "name recordings",
        "id seconds vectors pitch_hz fingerprint",
    },
    (b"EDGENN", 1): FORMAT1_NETWORK,
    (b"EDGENN", 2): {*FORMAT2_SYSTEMS, "embedders systems"},
    (b"EDGENN", 3): {*FORMAT3_SYSTEMS, "embedders systems"},
    (b"EDGECA", 2): {*SCORING, "continuity", "fingerprint backend calibration"},
    (b"EDGECA", 3): {
        *SCORING,
        *PLDA,
        *FBANKS,
        TRAINING_RUN,
        "fingerprint fbanks backend calibration training_runs",
    },
    (b"EDGEST", 1): {
        "bundle previous network network_added_under voices forgotten salt",
        "voice recordings",
        "name seconds vectors",
    },
    (b"EDGEST", 2): {
        "bundle previous was_rolled_back network network_added_under members members_follow "
        "forgotten obeyed tombstone_revision chores must_clean_bundles damaged_bundle",
        "name id recordings bundled_as former_names known removed",
        "id seconds vectors pitch_hz fingerprint added",
        "salt marks",
        "name recording move_to",
    },
}


def collect_encoded_names(node):
    """Yield one string for each struct and each literal under the msgspec type `node`."""
    match node:
        case inspect.StructType():
            tags = [f"{node.tag_field}={node.tag}"] if node.tag else []
            yield " ".join([*tags, *(field.encode_name for field in node.fields)])
            for field in node.fields:
                yield from collect_encoded_names(field.type)
        case inspect.LiteralType():
            yield "|".join(sorted(node.values))
        case inspect.UnionType():
            for member in node.types:
                yield from collect_encoded_names(member)
        case inspect.CollectionType():
            yield from collect_encoded_names(node.item_type)
        case inspect.DictType():
            yield from collect_encoded_names(node.key_type)
            yield from collect_encoded_names(node.value_type)


def test_file_formats_keep_their_encoded_names():
    actual_names = {
        (file_format.magic, version): set(collect_encoded_names(inspect.type_info(schema)))
        for file_format in (BUNDLE_FORMAT, NETWORK_FORMAT, CALIBRATION_FORMAT, STATE_FORMAT)
        for version, (schema, _) in file_format.readers.items()
    }
    assert actual_names == EXPECTED_NAMES


def test_calibration_features_keep_their_keys():
    assert TYPICAL_WEIGHTS.keys() == {"llr", "neighbors", "child", "crowd", "fresh", "one"}


@pytest.mark.parametrize(
    ("result_type", "expected_names"),
    [
        (results.SpeakerInfo, "name seconds source usable id in_bundle"),
        (results.RecordingInfo, "id seconds source added"),
        (
            results.EnrollmentResult,
            "type=Enrolled name added_seconds total_seconds warnings speaker_id recording_ids",
        ),
        (results.RemovalResult, "name recordings total_seconds warnings"),
        (results.ForgetResult, "was_known names recordings"),
        (results.InstallResult, "bundle people warnings gained changed lost"),
    ],
)
def test_results_keep_their_encoded_names(result_type, expected_names):
    assert next(collect_encoded_names(inspect.type_info(result_type))) == expected_names

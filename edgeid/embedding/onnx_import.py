"""Imports a pretrained network from its ONNX file. Importing this module loads onnx."""

from edgeid.embedding.onnx_rewrite import optimize_model
from edgeid.embedding.pretrained import TRAINING_FBANKS, PretrainedEmbedder


def import_pretrained_embedder(name: str, data: bytes) -> PretrainedEmbedder:
    return PretrainedEmbedder(name, *optimize_model(data, name), TRAINING_FBANKS)

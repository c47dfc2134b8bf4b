"""Tiny pretrained networks, in the two export styles."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

THREE_D_SPEAKER_METADATA = {
    "framework": "3d-speaker",
    "normalize_samples": "1",
    "feature_normalize_type": "global-mean",
}
WESPEAKER_METADATA = {"framework": "wespeaker", "normalize_samples": "0"}


def save_tiny_network(path, metadata, seed=0):
    """Save a tanh layer that is average-pooled over segments, and then over time."""
    weights = np.random.default_rng(seed).normal(size=(80, 96)).astype("f4")
    pooling = {"kernel_shape": [100], "strides": [100], "ceil_mode": 1, "count_include_pad": 1}
    nodes = [
        helper.make_node("MatMul", ["x", "weights"], ["projected"]),
        helper.make_node("Tanh", ["projected"], ["activations"]),
        helper.make_node("Transpose", ["activations"], ["transposed"], perm=[0, 2, 1]),
        helper.make_node("AveragePool", ["transposed"], ["segments"], **pooling),
        helper.make_node("ReduceMean", ["segments"], ["embedding"], axes=[2], keepdims=0),
    ]
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["N", "T", 80])]
    outputs = [helper.make_tensor_value_info("embedding", onnx.TensorProto.FLOAT, ["N", 96])]
    initializers = [numpy_helper.from_array(0.03 * (weights - weights.mean(axis=0)), "weights")]
    graph = helper.make_graph(nodes, "tiny", inputs, outputs, initializers)
    network = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(
        network, {"language": "any", "sample_rate": "16000", "output_dim": "96"} | metadata
    )
    onnx.save(network, path)
    return path

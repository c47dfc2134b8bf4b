"""Rewrites a pretrained network's ONNX graph. No other runtime module imports onnx."""

import copy
from collections import Counter
from collections.abc import Iterator

import numpy as np

from edgeid.dsp.arrays import Array
from edgeid.embedding.onnx_runtime import MissingRuntimeError
from edgeid.errors import EdgeidError

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError:
    raise MissingRuntimeError from None

# The embedding space id hashes the rewritten graph, so the generated tensor names must not change.
_FLOAT16, _NO_AXES = onnx.TensorProto.FLOAT16, "~no axes"
_MIN_EXTRACTED_SIZE = 10_000  # each input adds overhead to every run, so small weights stay


def optimize_model(data: bytes, model_name: str) -> tuple[bytes, dict[str, Array]]:
    """Return a version of the ONNX model `data` that needs less memory, and its weight inputs."""
    model = _parse_model(data, model_name)
    for node in _find_partial_window_pools(model):
        # As in PyTorch, average a partial window over its own elements, on any onnxruntime.
        _set_attributes(node, count_include_pad=0)
    weights = _extract_weights(model.graph)
    _compact_graph(model.graph)
    return model.SerializeToString(), weights


def pad_pooling_windows(data: bytes, model_name: str) -> bytes:
    """Rewrite `data` to average a partial window with zeros, as onnxruntime did before 1.29."""
    model = _parse_model(data, model_name)
    for node in _find_partial_window_pools(model):
        attributes = _get_attributes(node)
        strides = attributes.get("strides", [1] * len(attributes["kernel_shape"]))
        pads = [0] * len(strides) + [stride - 1 for stride in strides]
        _set_attributes(node, ceil_mode=0, pads=pads)
    return bytes(model.SerializeToString())


def _parse_model(data: bytes, model_name: str) -> onnx.ModelProto:
    try:
        return onnx.load_from_string(data)
    except Exception:  # raised by protobuf, which is not a direct dependency
        raise EdgeidError(
            f"model {model_name!r} is not an ONNX file, or is truncated",
            hint="give a 3D-Speaker or WeSpeaker model exported for sherpa-onnx",
            code="invalid_file",
        ) from None


def _find_partial_window_pools(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Yield the unpadded AveragePool nodes that have both ceil_mode and count_include_pad."""
    for node in model.graph.node:
        attributes = _get_attributes(node) if node.op_type == "AveragePool" else {}
        is_unpadded = "kernel_shape" in attributes and not any(attributes.get("pads", ()))
        if is_unpadded and attributes.get("ceil_mode") and attributes.get("count_include_pad"):
            yield node


def _get_attributes(node: onnx.NodeProto) -> dict[str, list[int]]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _set_attributes(node: onnx.NodeProto, **changes: int | list[int]) -> None:
    attributes = _get_attributes(node) | changes
    del node.attribute[:]
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())


def _compact_graph(graph: onnx.GraphProto) -> None:
    """Eliminate common subexpressions and shorten names, so that loading takes less memory."""
    if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        return  # a subgraph may reference any name
    interface = (*graph.input, *graph.output, *graph.initializer)
    names = {"": ""} | {value.name: value.name for value in interface}
    outputs_by_expression: dict[bytes, list[str]] = {}
    nodes = []
    for node in graph.node:
        outputs, node.name = list(node.output), ""
        node.input[:], node.output[:] = [names.get(name, name) for name in node.input], []
        expression = node.SerializeToString()
        existing_outputs = outputs_by_expression.get(expression, [])
        if len(existing_outputs) == len(outputs) and not names.keys() & outputs:
            names.update(zip(outputs, existing_outputs, strict=True))
        else:
            short_names = [names.setdefault(name, f"~{len(names):x}") for name in outputs]
            node.output[:] = outputs_by_expression[expression] = short_names
            nodes.append(copy.copy(node))
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)


def _extract_weights(graph: onnx.GraphProto) -> dict[str, Array]:
    """Turn the 1-D convolution weights into float16 inputs, each cast just before its use."""
    use_counts = Counter(name for node in graph.node for name in node.input)
    use_counts.update(value.name for value in graph.input)
    tensors = {tensor.name: tensor for tensor in graph.initializer if use_counts[tensor.name] == 1}
    weights, nodes = {}, []
    for node in graph.node:
        tensor = tensors.get(node.input[1]) if node.op_type == "Conv" else None
        if tensor and tensor.raw_data and _is_extractable(array := numpy_helper.to_array(tensor)):
            weights[input_name := f"{tensor.name}~"] = array.astype(np.float16)
            graph.input.append(helper.make_tensor_value_info(input_name, _FLOAT16, array.shape))
            nodes += _build_deferred_cast(input_name, tensor.name, dependency=node.input[0])
            graph.initializer.remove(tensor)
        nodes.append(copy.copy(node))
    del graph.node[:]
    graph.node.extend(nodes)
    graph.initializer.append(numpy_helper.from_array(np.empty(0, np.int64), _NO_AXES))
    return weights


def _is_extractable(array: Array) -> bool:
    is_large = array.dtype == np.float32 and array.ndim == 3 and array.size >= _MIN_EXTRACTED_SIZE
    return is_large and bool(np.abs(array).max() < np.finfo(np.float16).max)


def _build_deferred_cast(source: str, target: str, dependency: str) -> list[onnx.NodeProto]:
    """Return nodes that cast `source` to the float32 `target` once `dependency` is computed.

    Expanding by none of the axes of `dependency` is a no-op that only orders the nodes.
    """
    return [
        helper.make_node("Shape", [dependency], [f"{source}axes"]),
        helper.make_node("Gather", [f"{source}axes", _NO_AXES], [f"{source}none"]),
        helper.make_node("Expand", [source, f"{source}none"], [f"{source}due"]),
        helper.make_node("Cast", [f"{source}due"], [target], to=onnx.TensorProto.FLOAT),
    ]

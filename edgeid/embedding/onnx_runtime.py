"""Runs an ONNX graph on one thread. No other module imports onnxruntime."""

import os
from typing import Any

from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError

MISSING_RUNTIME_MESSAGE = "neural models require onnx and onnxruntime, which cannot be imported"


class MissingRuntimeError(EdgeidError):
    """This machine lacks onnx or onnxruntime. The model itself may be valid."""

    def __init__(
        self,
        message: str = MISSING_RUNTIME_MESSAGE,
        hint: str = "install edgeid on a 64-bit system, or use the ivector engine",
        code: str = "missing_dependency",
    ) -> None:
        super().__init__(message, hint, code)


class OnnxSession:
    def __init__(self, graph: bytes, model_name: str) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import time
        try:
            import onnxruntime
        except ImportError:
            raise MissingRuntimeError from None
        self._model_name, options = model_name, onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.inter_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # it caches an allocation plan for every chunk length
        options.enable_mem_reuse = False  # it retains one layer's buffers for a much later layer
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's exceptions have no narrower base class
            raise build_model_error(model_name, error) from None
        # The session would keep `graph` alive, only to retry with another provider.
        self._session.disable_fallback()
        self._session._model_bytes = None
        self.inputs: list[Any] = self._session.get_inputs()
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run_graph(self, inputs: dict[str, Array]) -> list[Array]:
        try:
            outputs: list[Array] = self._session.run(None, inputs)
        except Exception as error:
            raise build_model_error(self._model_name, error) from None
        return outputs


def build_model_error(model_name: str, cause: Exception) -> EdgeidError:
    return EdgeidError(
        f"{model_name} cannot be run as an ONNX speaker embedding model: {str(cause)[:160]}",
        hint="use a 3D-Speaker or WeSpeaker model exported for sherpa-onnx",
        code="invalid_model",
    )

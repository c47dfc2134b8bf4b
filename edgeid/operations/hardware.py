"""Estimates whether this machine can run CAM++, without downloading it."""

import os
import time
from importlib.util import find_spec

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.chunk import Chunk
from edgeid.dsp.frames import FrameAnalyzer
from edgeid.scoring.model import Model

_MIN_MEMORY_BYTES = 350 * 2**20  # a 512 MB board, less its GPU's reservation
_CAMPPLUS_COST_RATIO = 22  # to the built-in network, in multiply-adds
_MAX_CAMPPLUS_SECONDS = 0.8  # per chunk; a name is delayed that long while audio queues
_ROUND_COUNT = 5


def should_recommend_campplus(model: Model) -> bool:
    return model.get_system("neural") is None and can_run_campplus(model)


def can_run_campplus(model: Model) -> bool:
    """Extrapolate CAM++'s time per chunk from that of `model`'s small network."""
    network = model.get_system("network")
    memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if network is None or network.load_error or memory_bytes < _MIN_MEMORY_BYTES:
        return False
    if not find_spec("onnxruntime"):  # CAM++ needs it, even where the network does not
        return False
    samples = np.sin(np.arange(2 * SAMPLE_RATE, dtype=np.float32) ** 2 / SAMPLE_RATE)
    frames = FrameAnalyzer(model.front_end)(samples)
    chunk = Chunk(samples, frames, np.ones(len(frames), bool), 2, 0, len(samples))
    for _ in range(_ROUND_COUNT):  # the fastest round counts, so stop at the first that passes
        start_time = time.thread_time()
        network.embedder.embed_chunk(chunk)
        if _CAMPPLUS_COST_RATIO * (time.thread_time() - start_time) <= _MAX_CAMPPLUS_SECONDS:
            return True
    return False

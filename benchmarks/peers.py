"""Compare edgeid's equal error rate with those of sherpa-onnx and Resemblyzer.

pip install -r benchmarks/requirements.txt
python -m benchmarks.peers CAMPPLUS.onnx [--peers sherpa-onnx]
"""

import argparse
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from benchmarks import trials
from benchmarks.accuracy import create_clip_scorer
from benchmarks.embedders import PEER_LOADERS
from benchmarks.streaming import load_model
from edgeid.dsp.arrays import l2_normalize


def compute_error_row(system, onnx_path):
    if system not in PEER_LOADERS:
        engine = system.split()[1]
        model = load_model(onnx_path if engine == "neural" else None)
        return [system, *trials.compute_equal_error_rates(create_clip_scorer(model, engine))]
    embed_samples = PEER_LOADERS[system](onnx_path)
    enrollment_embeddings = l2_normalize(
        np.array([embed_samples(samples) for samples in trials.get_enrollment_audio().values()])
    )

    def score_clips(clips):
        return (
            l2_normalize(np.array([embed_samples(samples) for _, samples in clips]))
            @ enrollment_embeddings.T
        )

    return [system, *trials.compute_equal_error_rates(score_clips)]


def benchmark_errors(onnx_path, peers):
    systems = ["edgeid ivector", "edgeid fused", "edgeid neural", *peers]
    rows = Parallel(-1)(delayed(compute_error_row)(system, onnx_path) for system in systems)
    trials.print_table("Equal error rate on 2 s clips", ["System", "Near %", "Far %"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("onnx", type=Path)
    parser.add_argument("--peers", nargs="+", choices=PEER_LOADERS, default=list(PEER_LOADERS))
    arguments = parser.parse_args()
    benchmark_errors(arguments.onnx, arguments.peers)

"""Embedders of the peer libraries. As a script, embed standard input in 2 s chunks, for timing.

python -m benchmarks.embedders sherpa-onnx CAMPPLUS.onnx --rate 16000 < PCM
"""

import argparse
import sys

import numpy as np


def load_sherpa_onnx(onnx_path):
    import sherpa_onnx as sherpa

    config = sherpa.SpeakerEmbeddingExtractorConfig(model=str(onnx_path), num_threads=1)
    extractor = sherpa.SpeakerEmbeddingExtractor(config)

    def embed_samples(samples, rate=16_000):
        stream = extractor.create_stream()
        stream.accept_waveform(rate, samples)
        stream.input_finished()
        return np.array(extractor.compute(stream))

    return embed_samples


def load_resemblyzer(_onnx_path):
    import torch
    from resemblyzer import VoiceEncoder, normalize_volume

    torch.set_num_threads(1)
    encoder = VoiceEncoder("cpu", verbose=False)

    def embed_samples(samples, rate=16_000):
        import soxr

        samples = samples if rate == 16_000 else soxr.resample(samples, rate, 16_000)
        return encoder.embed_utterance(normalize_volume(samples, -30, increase_only=True))

    return embed_samples


PEER_LOADERS = {"sherpa-onnx": load_sherpa_onnx, "Resemblyzer": load_resemblyzer}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEER_LOADERS)
    parser.add_argument("onnx")
    parser.add_argument("--rate", type=int, required=True)
    arguments = parser.parse_args()
    embed_samples, chunk_bytes = PEER_LOADERS[arguments.peer](arguments.onnx), 4 * arguments.rate
    while data := sys.stdin.buffer.read(chunk_bytes):
        pcm = np.frombuffer(data.ljust(chunk_bytes, b"\0"), "<i2")
        embed_samples(pcm / np.float32(32768), arguments.rate)

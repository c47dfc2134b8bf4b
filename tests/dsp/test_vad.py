import numpy as np
import pytest

from edgeid.dsp.chunker import extract_chunks
from edgeid.dsp.vad import find_speech_runs
from tests.support.corpus import RATE, generate_silence, read_audio
from tests.support.signals import scale_to_dbfs


def measure_speech_fraction(model, samples):
    return (
        sum(chunk.seconds for chunk in extract_chunks(model.vad, [samples])) * RATE / len(samples)
    )


@pytest.mark.parametrize("level_dbfs", [-45, -10])
def test_vad_detects_speech_at_any_level(model, corpus, level_dbfs):
    samples = scale_to_dbfs(corpus.get_speech("Ada", 10), level_dbfs)
    assert measure_speech_fraction(model, samples) > 0.85


def test_vad_rejects_most_nonspeech(model, corpus):
    sounds = [read_audio(path) for path in (corpus.path / "nonspeech").iterdir()]
    assert measure_speech_fraction(model, np.concatenate(sounds)) < 0.05


def test_vad_detects_single_words_and_shouts(model, corpus):
    words = [read_audio(path) for path in sorted(corpus.path.glob("commands/*/0[01].opus"))]
    shouts = [read_audio(path) for path in sorted(corpus.path.glob("moods/*/a[fn]*-0.opus"))]
    assert words and shouts
    silence = generate_silence(1)
    for clip in words + shouts:
        assert any(extract_chunks(model.vad, [silence, scale_to_dbfs(clip), silence]))


def test_speech_runs_split_only_above_max_gap():
    runs = find_speech_runs(np.array([0, 1, 1, 0, 1, 0, 0, 1], bool), max_gap_frames=2)
    assert [run.tolist() for run in runs] == [[1, 2, 4], [7]]

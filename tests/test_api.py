"""The Python API: input types, errors and pushed audio."""

import array
import io
import os
import sys
import threading

import numpy as np
import pytest
import soxr

from edgeid import EdgeidError, Recognizer
from tests.support.corpus import RATE, encode_pcm, generate_silence


@pytest.fixture(scope="module")
def recognizer(voices_directory, tmp_path_factory):
    recognizer = Recognizer(tmp_path_factory.mktemp("data"))
    recognizer.enroll("Ada", voices_directory / "Ada")
    recognizer.enroll("Ben", (voices_directory / "Ben").glob("*.wav"))
    return recognizer


def open_pipe(data):
    read_descriptor, write_descriptor = os.pipe()

    def write_data():
        with open(write_descriptor, "wb") as pipe:
            pipe.write(data)

    threading.Thread(target=write_data).start()
    return open(read_descriptor, "rb")


def test_identify_gives_same_result_for_every_input_type(recognizer, save_clip):
    path = save_clip("Ben", 3)
    wav = path.read_bytes()
    raw, expected = wav[44:], recognizer.identify(path)
    ints = np.frombuffer(raw, "<i2")
    (raw_path := path.with_suffix(".raw")).write_bytes(raw)
    assert expected.speaker == "Ben"
    with path.open("rb") as file, open_pipe(wav) as pipe, open_pipe(raw) as raw_pipe:
        forms = [
            *((audio,) for audio in (str(path), file, pipe, wav, bytearray(wav), io.BytesIO(wav))),
            *((audio, RATE) for audio in (raw, memoryview(raw), raw_pipe, wav, raw_path)),
            (ints.tolist(),),
            (np.array(ints.tolist()),),
            ((ints / 32768).tolist(),),
            (np.column_stack((ints, ints)).tolist(),),
            (array.array("h", raw),),
            ([part.tolist() for part in np.array_split(ints, 90)],),
            ((raw[start : start + 333] for start in range(0, len(raw), 333)),),
        ]
        assert [recognizer.identify(*form) for form in forms] == [expected] * len(forms)


def create_closed_file():
    with io.BytesIO() as file:
        return file


BAD_AUDIO = [
    *(None, 5, 1.5, {"a": 1}, {1, 2}, object(), "", "a\0b", "missing.wav", os.curdir),
    *(
        b"",
        b"not audio",
        io.StringIO("text"),
        create_closed_file(),
        ["a.wav"],
        [None],
        [[1, 2], [3]],
    ),
    *([0.1, "a"], [2**20] * 9, [2**70], np.zeros(9, "u1"), np.zeros(9, complex), np.zeros(())),
]


@pytest.mark.parametrize("audio", BAD_AUDIO, ids=range(len(BAD_AUDIO)))
def test_invalid_audio_raises_one_line_error(recognizer, audio):
    calls = [recognizer.identify, recognizer.label, recognizer.embed]
    calls += [lambda given: list(recognizer.listen(given))]
    calls += [lambda given: recognizer.enroll("Cat", given)] * (audio is not os.curdir)
    for call in calls:
        with pytest.raises(EdgeidError, match=r"\A.+; .+\Z"):
            call(audio)


def test_invalid_arguments_raise(recognizer, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "no-rate.raw").write_bytes(bytes(100))
    calls = [
        lambda: Recognizer(5),
        lambda: Recognizer(tmp_path / "file").voices(),
        lambda: Recognizer(tmp_path, engine="best"),
        lambda: recognizer.enroll(None, generate_silence(1)),
        lambda: recognizer.enroll("Cat"),
        lambda: recognizer.enroll("Cat", tmp_path),
        lambda: recognizer.enroll("Cat", generate_silence(1), generate_silence(1), range="0-1"),
        lambda: recognizer.enroll("Cat", generate_silence(1), label=1),
        lambda: recognizer.forget(5),
        lambda: recognizer.label(tmp_path / "no-rate.raw"),
        lambda: recognizer.identify(generate_silence(1), "fast"),
        lambda: recognizer.embed(generate_silence(1)),
        lambda: recognizer.stream(rate=0),
        lambda: recognizer.stream(channels=0),
        lambda: recognizer.microphone("long"),
    ]
    for call in calls:
        with pytest.raises(EdgeidError):
            call()
    with pytest.raises(OSError, match=r"missing\.wav"):
        recognizer.identify("missing.wav")


def test_same_speaker_embeddings_have_highest_cosine(recognizer, corpus):
    ada, ben = (recognizer.embed(corpus.get_enrollment(name, 5)) for name in ("Ada", "Ben"))
    again = recognizer.embed(corpus.get_speech("Ada", 5))
    assert again @ again == pytest.approx(1) and again @ ada > again @ ben + 0.2


def test_stream_tracks_current_speaker(recognizer, corpus):
    stream = recognizer.stream()

    def after(samples):
        return [stream.process(frame) for frame in np.array_split(samples, 100)][-1]

    assert after(generate_silence(1)) == {"Ada": 0, "Ben": 0}
    results = after(corpus.get_speech("Ada", 4))
    assert results["Ada"] > 0.8 and results["Ben"] < 0.05 and stream.speaker == "Ada"
    with pytest.raises(EdgeidError, match="NaN"):
        stream.process([float("nan")])
    results = after(corpus.get_speech("Ben", 3))
    assert results["Ben"] > 0.8 and results["Ada"] < 0.05
    assert after(generate_silence(2)) == {"Ada": 0, "Ben": 0} and stream.speaker is None
    assert max(after(corpus.get_speech("stranger", 4)).values()) < 0.3 and stream.speaker is None


def test_stream_result_is_independent_of_block_boundaries(recognizer, corpus, rng):
    data = encode_pcm(np.repeat(soxr.resample(corpus.get_speech("Ben", 3.1), RATE, 44_100), 2))
    whole, cut = recognizer.stream(44_100, channels=2), recognizer.stream(44_100, channels=2)
    expected, ends = whole.process(data), [*sorted(rng.integers(len(data), size=200)), len(data)]
    results = [cut.process(data[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
    assert results[-1] == pytest.approx(expected, abs=0.01) and expected["Ben"] > 0.8
    assert [event.speaker for event in whole.events][-1] == cut.speaker == "Ben"


def test_microphone_uses_daemon_if_running_and_respects_mute(
    enrolled_device, sound_server, voices_directory
):
    script = """if True:
        import edgeid
        recognizer = edgeid.Recognizer()
        try:
            events = recognizer.listen(recognizer.microphone(15))
            print(next(event.speaker for event in events if event.speaker))
        except edgeid.EdgeidError as error:
            print(error)
    """

    def results():
        return enrolled_device(script, prefix=[sys.executable, "-c"]).stdout

    player = sound_server.play(voices_directory / "Ben" / "enrol.wav")
    assert results() == "Ben\n"
    player.terminate()
    enrolled_device.write_settings(microphone={"name": "pulse"})
    daemon = enrolled_device.start()
    daemon.wait_for_log("listening")
    enrolled_device.environment["PULSE_SERVER"] = "unix:/only/the/daemon/has/one"
    sound_server.play(voices_directory / "Ben" / "enrol.wav")
    assert results() == "Ben\n"
    enrolled_device("mute")
    daemon.stop()
    assert "muted" in results()

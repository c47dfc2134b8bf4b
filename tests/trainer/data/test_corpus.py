import numpy as np
import pytest

from edgeid.errors import EdgeidError
from edgeid_trainer.data.corpus import find_speakers, read_session
from tests.support.corpus import RATE


def count_session_files(speakers):
    return {speaker.name: list(map(len, speaker.sessions)) for speaker in speakers}


@pytest.mark.parametrize(
    "pattern",
    [
        "{speaker}/{session}/{index}.WAV",
        "LibriSpeech/train-clean-100/{speaker}/{session}/{speaker}-{session}-000{index}.flac",
        "dev/aac/id{speaker}/video{session}/0000{index}.m4a",
    ],
)
def test_find_speakers_groups_directory_layouts(tmp_path, pattern):
    for speaker, session, index in [(10001, 5, 1), (10001, 5, 2), (10001, 6, 1), (10002, 7, 1)]:
        path = tmp_path / pattern.format(speaker=speaker, session=session, index=index)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        path.with_suffix(".txt").touch()
    assert list(count_session_files(find_speakers(tmp_path)).values()) == [[2, 1], [1]]


@pytest.mark.parametrize(
    "text",
    [
        "path,speaker,session\na.wav,007,x\nb.wav,007,x\nc.wav,no,y\n",
        "sep=;\nMy corpus;;\n\npath;speaker;session\na.wav;007;x\nb.wav;007;x\nc.wav;no;y",
        '\ufeffSpeaker;Path;Session\r\n007;a.wav;x\r\n;;\r\n"007";b.wav;x\r\n\r\nno; c.wav;y\r\n',
        "path,speaker,session\na.wav,007,x\n\ufeffpath,speaker,session\nb.wav,007\u200b,x\nc.wav,no",
    ],
)
def test_find_speakers_parses_manifest_dialects(tmp_path, text):
    (tmp_path / "list.csv").write_text(text, "utf-8")
    assert count_session_files(find_speakers(tmp_path / "list.csv")) == {"007": [2], "no": [1]}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "no header"),
        ("path,speaker\na.wav,", "row 2: column 'speaker'"),
        ("path,speaker,\na.wav,Smith,\nb.wav,Smith, Jane", "row 3: it has 3 cells.* has 2"),
        ("path,speaker,session\na.wav,'Smith, John'", "row 2: quotes span several cells"),
        ("path,speaker,session\na.wav,“Smith, John”", "row 2: quotes span several cells"),
        ('path,speaker,session\na.wav,\t"Smith, John"', "row 2: quotes span several cells"),
        ('path,speaker\na.wav,A\nb.wav,"Smith\nc.wav,B', "row 3: a quoted cell does not end"),
        ("path,speaker,Speaker\na.wav,A,B", "'speaker' twice"),
        ("path,speaker\na.wav\0,A", "row 2: it has a control character"),
    ],
)
def test_find_speakers_rejects_invalid_manifest(tmp_path, text, expected_message):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(EdgeidError, match=expected_message):
        find_speakers(tmp_path / "list.csv")


@pytest.mark.parametrize("row", ['{}.wav, "{}"', '"{}.wav" , "{}" ', '{}.wav,"{}",,'])
def test_find_speakers_keeps_quoted_names_distinct(tmp_path, row):
    rows = ['"path", "speaker"', row.format("a", "Smith, John"), row.format("b", "Smith, Jane")]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    speakers = find_speakers(tmp_path / "list.csv")
    assert {speaker.name: speaker.sessions for speaker in speakers} == {
        "Smith, Jane": [[str(tmp_path / "b.wav")]],
        "Smith, John": [[str(tmp_path / "a.wav")]],
    }


def test_read_session_records_errors_and_stops_at_max_seconds(corpus, tmp_path):
    one_second = str(corpus.save_audio(tmp_path / "a.wav", np.full(RATE, 0.1)))
    missing, errors = str(tmp_path / "missing.wav"), []
    samples = read_session([one_second, missing, one_second, missing], 1.5, errors)
    assert len(samples) == 1.5 * RATE
    assert [missing in error for error in errors] == [True]

import csv
import io
import json
import re
from pathlib import Path

from edgeid.diarization.formats import FORMATS, make_rttm_ids
from edgeid.diarization.pipeline import Labelling, Segment, Speaker

NAMES = ["Ann Lee", "Ann_Lee", '=SUM(1,"2")', "<i>{\\an8} --> x"]


def format_result(format_name):
    speakers = [Speaker(name, name, 0.9, None, 1.5) for name in NAMES]
    segments = [
        Segment(1200 * index, 1200 * index + 1.5, name, name) for index, name in enumerate(NAMES)
    ]
    return FORMATS[format_name](Labelling(4000, speakers, segments), "-my talk")


def test_rttm_escapes_whitespace_without_collisions():
    rows = [line.split() for line in format_result("rttm").splitlines()]
    assert {len(row) for row in rows} == {10} and len({row[7] for row in rows}) == 4
    assert rows[1][:5] == ["SPEAKER", "-my_talk", "1", "1200.000", "1.500"]


def test_rttm_ids_are_distinct_and_change_only_on_collision():
    expected_ids = {
        "my talk.wav": "my_talk",
        "day 1.wav": "day%201",
        "day_1.wav": "day_1",
        "day\t1.wav": "day%091",
        "day\xa01.wav": "day%C2%A01",
        "a/x y.wav": "a/x_y.wav",
        "b/x y.wav": "b/x_y.wav",
        'q".wav': "q%22",
        "q%22.wav": "q%2522",
        "\udce9.wav": "%E9",
    }
    assert make_rttm_ids({file: [Path(file).stem, file] for file in expected_ids}) == expected_ids


def test_csv_escapes_formulas():
    rows = list(csv.reader(io.StringIO(format_result("csv"))))
    assert rows[3] == ["'-my talk", "2400.00", "2401.50", "1.50", "'" + NAMES[2]]


def test_srt_escapes_markup():
    cue_number, times, text = format_result("srt").strip().split("\n\n")[-1].splitlines()
    assert (cue_number, times) == ("4", "01:00:00,000 --> 01:00:01,500")
    assert text.replace("\u2060", "") == NAMES[3] and not re.search(r"<i|\{\\|-->", text)


def test_table_names_the_probable_member():
    speakers = [
        Speaker("stranger-1", None, 0.7, "uncertain", 2, "Eve"),
        Speaker("stranger-2", None, 0.1, "unknown_voice", 1, "Eve"),
    ]
    table = FORMATS["table"](Labelling(3, speakers, [Segment(0, 2, "stranger-1", None)]), "talk")
    assert "stranger-1 (may be Eve)\n" in table and table.endswith("stranger-2\n")


def test_json_and_table_keep_names_verbatim():
    segments = json.loads(format_result("json"))["segments"]
    assert [segment["speaker"] for segment in segments] == NAMES
    assert f"1:00:00.0  1:00:01.5  {NAMES[3]}\n" in format_result("table")

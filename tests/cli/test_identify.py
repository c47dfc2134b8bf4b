import json
import subprocess

from tests.support.corpus import generate_silence


def test_identify_prints_one_result_per_file_in_order(enrolled_device, save_clip, corpus, tmp_path):
    files = [
        save_clip("Ben"),
        save_clip("stranger"),
        corpus.save_audio(tmp_path / "q.wav", generate_silence(2)),
        save_clip("Ada"),
    ]
    results = enrolled_device.read_json("identify", *files)
    assert [result["file"] for result in results] == list(map(str, files))
    assert [result["speaker"] for result in results] == ["Ben", None, None, "Ada"]
    assert [result["reason"] for result in results] == [None, "unknown_voice", "no_speech", None]
    assert [sorted(result["scores"]) for result in results[1:3]] == [["Ada", "Ben"], []]


def test_identify_continues_after_unreadable_file(enrolled_device, save_clip, tmp_path):
    (tmp_path / "empty.wav").touch()
    result = enrolled_device(
        "identify", "--json", tmp_path / "empty.wav", "nowhere", save_clip("Ada"), succeeds=False
    )
    assert [len(text.splitlines()) for text in (result.stdout, result.stderr)] == [3, 2]
    assert '"speaker":"Ada"' in result.stdout.splitlines()[2]


def test_miss_shows_closest_speaker_required_confidence_and_hint(enrolled_device, save_clip):
    named, missed = enrolled_device.read_json("identify", save_clip("Ada"), save_clip("stranger"))
    assert (named["closest"], named["required_confidence"], named["hint"]) == (None, None, None)
    assert missed["closest"] in ("Ada", "Ben") and missed["hint"] == "add_campplus"
    assert missed["confidence"] < missed["required_confidence"] < 1

    for command in (("identify",), ("run", "--input")):
        line = enrolled_device(*command, save_clip("stranger")).stdout.splitlines()[-1]
        assert "closest is" in line and "needs" in line and "`edgeid model add campplus`" in line
        assert "a stranger" not in line

    enrolled_device.write_settings(engine="fused")  # which would ignore CAM++
    line = enrolled_device("identify", file := save_clip("stranger")).stdout
    assert f"`edgeid enroll {missed['closest']} {file}`" in line


def test_dash_reads_standard_input(enrolled_device, save_clip):
    file = save_clip("Ada")
    for command in (("identify", "--json"), ("label", "--format", "json")):
        piped_output = subprocess.check_output(
            [*enrolled_device.prefix, *command, "-"],
            input=file.read_bytes(),
            env=enrolled_device.environment,
        )
        expected = json.loads(enrolled_device(*command, file).stdout)
        assert json.loads(piped_output) == expected | {"file": "-"}
        assert b"Ada" in piped_output
    assert "standard input" in enrolled_device.run_expecting_error("identify", "-")

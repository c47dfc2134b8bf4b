import csv

from edgeid_trainer.data.corpus import read_manifest
from edgeid_trainer.execution.workers import configure_executor
from edgeid_trainer.study.identification import Experiment, run_experiments, select_recordings
from edgeid_trainer.study.liu_guan import BEST_RECIPE


def test_liu_guan_best_system_reaches_96_percent_accuracy(corpus):
    recordings = select_recordings(read_manifest(corpus.path / "recordings.csv"))
    with configure_executor(1):
        [result] = run_experiments(recordings, [Experiment(BEST_RECIPE, "microphone")]).values()
    assert result.scores.shape == (50, 10, 50)
    assert result.compute_accuracy().value >= 96


def test_study_reports_every_table_and_figure(edgeid, corpus, tmp_path):
    header, *lines = (corpus.path / "recordings.csv").read_text().splitlines()
    female_lines = [line for line in lines if "/ls-" in line and ",f," in line]
    dev = [line for line in female_lines if line.startswith("dev")]
    train = [line for line in female_lines if line.startswith("train") and ",210.0," not in line]
    manifest, output_directory = tmp_path / "manifest.csv", tmp_path / "output"
    manifest.write_text("\n".join([header, *dev[:19], *train[:30], "missing.wav,x"]))
    for subset in ("dev", "train"):
        (tmp_path / subset).symlink_to(corpus.path / subset)

    assert "missing.wav" in edgeid.run_trainer("study", manifest, "--out", output_directory).stderr

    rows = list(csv.DictReader((output_directory / "results.csv").read_text().splitlines()))
    assert {row["exhibit"] for row in rows} == {
        *(f"Table {numeral}" for numeral in ("I", "II", "III", "IV")),
        *(f"Figure {index}" for index in (2, 3, 4)),
        *("Summed segments", "Other choices", "Women", "Rankings"),
    }
    [best] = [row for row in rows if row["paper"] == "93.4"]
    assert (best["system"], best["condition"]) == ("Cosine with Z-norm", "LDA+WCCN")
    assert 80 < float(best["low"]) < float(best["value"]) <= float(best["high"])
    assert {row["system"] for row in rows if row["condition"] == "1"} >= {"telephone", "microphone"}
    assert (output_directory / "report.html").read_text().count("<figure>") == 4


def test_study_rejects_manifest_with_too_few_speakers(edgeid, tmp_path):
    (tmp_path / "manifest.csv").write_text("path,speaker\n")
    result = edgeid.run_trainer(
        "study", tmp_path / "manifest.csv", "--out", "output", succeeds=False
    )
    assert "a recording of 210 s" in result.stderr

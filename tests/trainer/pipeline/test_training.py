"""End-to-end tests of `edgeid-train` on a small corpus."""

import json
import sys
from itertools import cycle
from pathlib import Path

import pytest
import soxr
import yaml
from distributed import Client

from tests.support.corpus import RATE, SPEAKER_IDS
from tests.support.processes import TRAINER_COMMAND, find_free_port, kill_process, wait_until

SMALL_RECIPE = {
    "max_seconds_per_speaker": 30,
    "augmentation": {"copies": 2},
    "network": {"epochs": 0},
    "calibration": {"channels": 3},
    "detector": {"hidden": [32], "epochs": 8},
    "ubm": {"gaussians": 16, "em_passes": 4},
    "variability": {"rank": 40, "em_passes": 2},
}
TINY_NETWORK = {
    "epochs": 0.5,
    "voices": 24,
    "channels": 8,
    "width": 32,
    "dimensions": 32,
    "share": 0.2,
}


@pytest.fixture
def training_corpus(corpus, tmp_path):
    return link_speakers(tmp_path / "corpus", sorted((corpus.path / "train").glob("ls-*"))[:120])


def write_recipe(directory, **overrides):
    sections = {name: SMALL_RECIPE.get(name, {}) | values for name, values in overrides.items()}
    (path := directory / "recipe.yaml").write_text(yaml.safe_dump(SMALL_RECIPE | sections))
    return path


def link_speakers(directory, speaker_directories):
    directory.mkdir()
    for speaker_directory in speaker_directories:
        (directory / speaker_directory.name).symlink_to(speaker_directory)
    return directory


def get_top_speaker(edgeid, path):
    scores = edgeid.read_json("identify", path)[0]["scores"]
    return max(scores, key=scores.get)


def test_trained_bundle_identifies_enrolled_speakers(
    edgeid, corpus, training_corpus, voices_directory, save_clip, tmp_path
):
    (training_corpus / "broken").mkdir()
    (training_corpus / "broken" / "a.wav").write_text("not audio")
    log = edgeid.run_trainer(
        *("train", training_corpus, "--recipe", write_recipe(tmp_path, network=TINY_NETWORK)),
        *("--voices", voices_directory, "--out", "bundle"),
        *("--rooms", corpus.path / "rooms/train", "--noises", corpus.path / "noise/train"),
    ).stderr
    assert "broken/a.wav" in log
    assert "1 unreadable" in log
    [info] = edgeid.read_json("info", "bundle")
    assert (info["gaussians"], info["rank"], info["voices"]) == (16, 40, ["Ada", "Ben"])
    assert info["systems"] == ["ivector", "network", "fused"]
    assert not list(tmp_path.rglob("*.stages"))
    edgeid("bundle", "install", "bundle")
    for name in ("Ada", "Ben"):
        # So small a model ranks another session's speech correctly, but below its threshold.
        assert get_top_speaker(edgeid, save_clip(name, 10)) == name
        unenrolled_speech = corpus.get_enrollment(name, 20, skip=20)
        path = corpus.save_audio(tmp_path / "unenrolled.wav", unenrolled_speech)
        events = edgeid.read_json("run", "--input", path)
        assert {event["speaker"] for event in events} - {None} == {name}


def test_resumed_run_and_cluster_with_killed_worker_write_identical_bundles(
    edgeid, training_corpus, tmp_path
):
    recipe_path = write_recipe(tmp_path, augmentation={"speeds": []})
    arguments = "train", training_corpus, "--recipe", recipe_path
    local_bundle, cluster_bundle = tmp_path / "local", tmp_path / "cluster"

    cache_directory = tmp_path / "local.stages"
    process = edgeid.spawn(*arguments, "--out", local_bundle, "--jobs", 1, prefix=TRAINER_COMMAND)
    wait_until(lambda: list(cache_directory.glob("statistics-*")), 120)
    kill_process(process)
    mtimes = {path: path.stat().st_mtime_ns for path in cache_directory.glob("*-*")}
    edgeid.run_trainer(*arguments, "--out", local_bundle, "--cache", cache_directory, "--jobs", 2)
    assert mtimes == {path: path.stat().st_mtime_ns for path in mtimes}

    dask, port = [Path(sys.executable).with_name("dask")], find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    edgeid.environment["OPENBLAS_NUM_THREADS"] = "1"  # as Dask's nanny would
    loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    edgeid.spawn("scheduler", *loopback, "--port", port, prefix=dask)
    workers = [
        edgeid.spawn("worker", address, *loopback, "--no-nanny", "--nthreads", 1, prefix=dask)
        for _ in range(2)
    ]
    with Client(address) as client:
        client.wait_for_workers(2)
        process = edgeid.spawn(
            *arguments, "--out", cluster_bundle, "--scheduler", address, prefix=TRAINER_COMMAND
        )
        wait_until(lambda: len(list(tmp_path.glob("cluster.stages/.*.partial"))) == 2, 120)
        kill_process(workers[0])  # both workers are writing a shard
        assert process.wait(200) == 0
    assert cluster_bundle.read_bytes() == local_bundle.read_bytes()


def test_daemon_runs_bundles_of_every_recipe_variant(
    edgeid, training_corpus, voices_directory, save_clip, tmp_path
):
    rows = [
        f"{file},{speaker_directory.name},{sex}"
        for speaker_directory, sex in zip(sorted(training_corpus.iterdir()), cycle("fm"))
        for file in speaker_directory.iterdir()
    ]
    (tmp_path / "list.csv").write_text("\n".join(["path,speaker,sex", *rows]))
    for ubm, spaces, backend in [
        ({"start": "random"}, ["pca"], {"chain": ["nap", "wccn"], "normalisation": "z"}),
        ({"by_sex": True}, ["pca", "ppca"], {"chain": ["pca", "lda"], "normalisation": "t"}),
        ({"by_sex": True}, ["pca", "ppca"], {"fusion": "scores", "normalisation": "zt"}),
    ]:
        recipe_path = write_recipe(
            tmp_path, ubm=ubm, variability={"spaces": spaces}, backend=backend
        )
        edgeid.run_trainer(
            *("train", tmp_path / "list.csv", "--out", "bundle", "--voices", voices_directory),
            *("--cache", tmp_path / "cache", "--recipe", recipe_path),
        )
        edgeid("bundle", "install", "bundle")
        [info] = edgeid.read_json("info")
        assert info["spaces"] == spaces
        assert info["normalisation"] == backend["normalisation"]
        for name in ("Ada", "Ben"):
            assert get_top_speaker(edgeid, save_clip(name, 10)) == name
        target_score, nontarget_score = (
            edgeid.read_json("run", "--input", save_clip(name, 10))[-1]["score"]
            for name in ("Ada", "stranger")
        )
        assert target_score > nontarget_score


def test_train_rejects_non_cosine_method_and_invalid_scheduler(edgeid, training_corpus, tmp_path):
    arguments = "train", training_corpus, "--out", "bundle"
    svm_recipe = write_recipe(tmp_path, decision={"method": "svm"})
    result = edgeid.run_trainer(*arguments, "--recipe", svm_recipe, succeeds=False)
    assert "study --recipe" in result.stderr
    result = edgeid.run_trainer(*arguments, "--scheduler", "nonsense://127.0.0.1", succeeds=False)
    assert "no Dask scheduler" in result.stderr


def test_train_suggests_bundle_build_for_too_few_speakers(edgeid, voices_directory):
    result = edgeid.run_trainer("train", voices_directory, "--out", "bundle", succeeds=False)
    [line] = result.stderr.splitlines()
    assert "edgeid bundle build" in line


def test_train_suggests_correction_for_misspelled_recipe_key(edgeid, voices_directory, tmp_path):
    (recipe_path := tmp_path / "recipe.yaml").write_text("ubm:\n  gausians: 8")
    result = edgeid.run_trainer(
        "train", voices_directory, "--out", "bundle", "--recipe", recipe_path, succeeds=False
    )
    assert "did you mean 'gaussians'" in result.stderr


def test_evaluate_built_in_model_meets_accuracy_on_unseen_speakers(edgeid, corpus, tmp_path):
    report_path, children = tmp_path / "report.html", corpus.path / "children"
    metrics = json.loads(
        edgeid.run_trainer(
            "evaluate", "built-in", children, "--json", "--report", report_path
        ).stdout
    )
    assert metrics["speakers"] == 20
    assert metrics["eer"] < 7
    assert metrics["named"] > 20
    assert metrics["strangers_named"] < 3
    assert report_path.read_text().count("<figure>") == 4


def test_evaluate_rejects_narrowband_speech_like_daemon(edgeid, corpus, tmp_path):
    for name in SPEAKER_IDS:
        sessions = corpus.get_enrollment(name), corpus.get_speech(name, 12)
        for index, samples in enumerate(sessions):
            path = tmp_path / "calls" / name / f"{index}.wav"
            corpus.save_audio(path, soxr.resample(samples, RATE, 8000), 8000)
    metrics = json.loads(
        edgeid.run_trainer("evaluate", "built-in", tmp_path / "calls", "--json").stdout
    )
    assert metrics["accuracy"] > 50
    assert metrics["named"] == metrics["strangers_named"] == 0


def test_adapt_requires_recordings_and_preserves_enrolled_speakers(
    edgeid, corpus, voices_directory, save_clip, tmp_path
):
    speaker_directories = [corpus.path / "dev" / name for name in SPEAKER_IDS.values()]
    site_corpus = link_speakers(tmp_path / "site", speaker_directories)
    edgeid("bundle", "build", "--voices", voices_directory, "--out", "original")
    arguments = "adapt", "original", site_corpus, "--out", "adapted"
    assert "Ada, Ben" in edgeid.run_trainer(*arguments, succeeds=False).stderr
    edgeid.run_trainer(*arguments, "--voices", voices_directory)
    [original_info], [adapted_info] = (edgeid.read_json("info", b) for b in ("original", "adapted"))
    assert original_info["space"] != adapted_info["space"]
    edgeid("bundle", "install", "adapted")
    predicted = [edgeid.identify_speaker(save_clip(name)) for name in ("Ada", "Ben", "stranger")]
    assert predicted == ["Ada", "Ben", None]

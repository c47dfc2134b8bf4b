"""The network's batches and training loop, with and without a teacher."""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from msgspec.structs import replace

from edgeid.bundle.format import read_bundle
from edgeid.dsp.chunker import extract_chunks
from edgeid.embedding.onnx_import import import_pretrained_embedder
from edgeid.serialization.codec import PackedArray
from edgeid_trainer.augment.acoustics import AugmentationSources, load_acoustic_bank
from edgeid_trainer.data.corpus import find_speakers
from edgeid_trainer.data.crop_pairs import CropPairDataset, extract_speech
from edgeid_trainer.data.examples import make_shards
from edgeid_trainer.execution.cache import CacheEntry
from edgeid_trainer.nnet.architecture import create_network
from edgeid_trainer.pipeline import network_loop
from edgeid_trainer.pipeline.network_batches import BatchGenerator
from edgeid_trainer.pipeline.network_loop import TrainingModel, fit_network
from edgeid_trainer.recipe import AugmentationRecipe, NetworkRecipe, Recipe
from tests.support.networks import WESPEAKER_METADATA, save_tiny_network
from tests.support.processes import TRAINER_COMMAND, find_free_port

TINY_NETWORK = {"voices": 12, "channels": 8, "width": 32, "dimensions": 16}
RECIPE = Recipe(
    max_seconds_per_speaker=10,
    network=NetworkRecipe(epochs=16, learning_rate=0.03, **TINY_NETWORK),
    augmentation=AugmentationRecipe(room_share=0.2),
)
INITIAL_NETWORK = create_network(RECIPE.network, RECIPE.frames.bands, np.random.default_rng(0))


@pytest.fixture(scope="module")
def speech_entry(corpus, tmp_path_factory):
    speakers = find_speakers(corpus.path / "children")[:12]
    [shard] = make_shards(speakers, RECIPE, AugmentationSources())
    entry = CacheEntry(tmp_path_factory.mktemp("speech") / "shard", PackedArray)
    entry.write_values(extract_speech(shard, RECIPE.frames))
    return entry


@pytest.fixture(scope="module")
def teacher_path(tmp_path_factory):
    return save_tiny_network(tmp_path_factory.mktemp("teacher") / "tiny.onnx", WESPEAKER_METADATA)


@pytest.fixture(scope="module")
def teacher(teacher_path):
    return import_pretrained_embedder("tiny", teacher_path.read_bytes())


def create_generator(speech_entry, teacher=None, worker_count=0, **options):
    torch.set_num_threads(1)
    recipe = replace(RECIPE, network=replace(RECIPE.network, **options))
    dataset = CropPairDataset([speech_entry], recipe, teacher)
    bank = load_acoustic_bank(AugmentationSources(), 0)
    return BatchGenerator(dataset, bank, torch.device("cpu"), worker_count)


@pytest.fixture(scope="module")
def generator(speech_entry):
    return create_generator(speech_entry)


@pytest.fixture(scope="module")
def network(generator, tmp_path_factory):
    return fit_network(INITIAL_NETWORK, generator, tmp_path_factory.mktemp("run") / "checkpoint")


@pytest.mark.parametrize("reuse", [1, 3])
def test_batches_are_distinct_and_do_not_depend_on_the_first_step(speech_entry, reuse):
    def generate_frames(start):
        batches = create_generator(speech_entry, reuse=reuse).generate_batches(range(start, 14))
        return [batch.frames.numpy().tobytes() for batch in batches]

    frames = generate_frames(0)
    assert len(set(frames)) == 14
    assert generate_frames(11) == frames[11:]


def test_worker_process_gives_the_same_batch(speech_entry, teacher):
    [expected], [actual] = (
        create_generator(speech_entry, teacher, count).generate_batches(range(1))
        for count in (0, 1)
    )
    torch.testing.assert_close(actual, expected)


def test_teacher_embeds_the_clean_crops(speech_entry, teacher):
    [batch] = create_generator(speech_entry, teacher).generate_batches(range(1))
    crops = batch.pairs.waveforms.flatten(0, 1).float().numpy()
    cosines = batch.pairs.teacher_embeddings.flatten(0, 1).numpy() @ np.transpose(
        list(map(teacher.embed_samples, crops))
    )
    assert np.median(cosines.diagonal()) > 0.98  # the teacher also gets dither
    assert cosines.argmax(axis=1).tolist() == list(range(len(crops)))


def test_trained_network_matches_crop_pairs_above_chance(generator, network):
    def compute_pair_accuracy(batch):
        embeddings = network(batch.frames).detach().numpy()
        nearest_indices = (embeddings @ embeddings.T - 2 * np.eye(len(embeddings))).argmax(axis=1)
        return np.mean(nearest_indices == np.arange(len(embeddings)) ^ 1)

    batches = generator.generate_batches(range(1000, 1010))
    assert np.mean(list(map(compute_pair_accuracy, batches))) > 0.15  # chance is 0.04


def test_distilled_network_learns_the_teachers_similarities(speech_entry, teacher, tmp_path):
    generator = create_generator(speech_entry, teacher, reuse=4)
    [batch] = create_generator(speech_entry, teacher).generate_batches(range(1002, 1003))

    def compute_correlation(network):
        sides = network(batch.frames).detach(), batch.pairs.teacher_embeddings.flatten(0, 1)
        return np.corrcoef([torch.pdist(side) for side in sides])[0, 1]

    initial_correlation = compute_correlation(TrainingModel(INITIAL_NETWORK, generator).network)
    network = fit_network(INITIAL_NETWORK, generator, tmp_path / "checkpoint")
    assert compute_correlation(network) > initial_correlation + 0.15


def test_resumed_run_gives_identical_weights(generator, network, tmp_path, monkeypatch):
    monkeypatch.setattr(network_loop, "_CHECKPOINT_INTERVAL_SECONDS", 0)
    original_forward, call_count = TrainingModel.forward, 0

    def interrupt_15th_call(*arguments):
        nonlocal call_count
        call_count += 1
        if call_count == 15:
            raise KeyboardInterrupt
        return original_forward(*arguments)

    monkeypatch.setattr(TrainingModel, "forward", interrupt_15th_call)
    with pytest.raises(KeyboardInterrupt):
        fit_network(INITIAL_NETWORK, generator, tmp_path / "checkpoint")
    resumed = fit_network(INITIAL_NETWORK, generator, tmp_path / "checkpoint")
    assert call_count == generator.batch_count + 1
    torch.testing.assert_close(resumed.state_dict(), network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("seconds", [0.5, 2.5])
def test_exported_embedding_matches_pytorch(network, model, corpus, seconds):
    chunk = next(extract_chunks(model.vad, [corpus.get_speech("Ada", seconds)]))
    expected = network(torch.tensor(chunk.frames[None]))[0].detach().numpy()
    assert network.export_embedder().embed_chunk(chunk).vector @ expected > 0.9999


@pytest.fixture
def write_training_inputs(corpus, tmp_path):
    """A function that writes a recipe with the given keys, and returns the arguments of `train`."""
    (tmp_path / "corpus").mkdir()
    for speaker in sorted((corpus.path / "train").glob("ls-*"))[:90]:
        (tmp_path / "corpus" / speaker.name).symlink_to(speaker)
    recipe = {
        "max_seconds_per_speaker": 20,
        "augmentation": {"copies": 1, "speeds": []},
        "ubm": {"gaussians": 4, "em_passes": 1},
        "variability": {"rank": 10, "em_passes": 1},
        "calibration": {"channels": 3},
        "network": TINY_NETWORK | {"epochs": 0.3, "max_seconds_per_speaker": 20},
    }

    def write_recipe(**overrides):
        (tmp_path / "recipe").write_text(yaml.safe_dump(recipe | overrides))
        return "train", tmp_path / "corpus", "--recipe", tmp_path / "recipe", "--out", "bundle"

    return write_recipe


def test_torchrun_with_two_processes_writes_one_bundle(edgeid, write_training_inputs):
    torchrun = [Path(sys.executable).with_name("torchrun"), "--nproc-per-node=2", "--no-python"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={find_free_port()}", *TRAINER_COMMAND]
    edgeid.environment["GLOO_SOCKET_IFNAME"] = "lo"
    result = edgeid(*write_training_inputs(), "--jobs", 1, prefix=torchrun)
    assert result.stdout.count("Wrote") == 1
    assert "step 5 of 5," in result.stderr  # each process runs 5 of the 10 batches
    assert edgeid.read_json("info", "bundle")[0]["systems"] == ["ivector", "network", "fused"]


def test_train_fine_tunes_the_built_in_network_and_records_the_run(
    edgeid, write_training_inputs, teacher_path, model, corpus, tmp_path
):
    network_recipe = {"voices": 12, "epochs": 0.2, "learning_rate": 1e-4}
    arguments = write_training_inputs(network=network_recipe | {"max_seconds_per_speaker": 20})
    bundle_path = tmp_path / "tuned.edgeid"
    edgeid.run_trainer(
        *arguments,
        "--init",
        "built-in",
        "--teacher",
        teacher_path,
        "--jobs",
        1,
        "--out",
        bundle_path,
    )
    chunk = next(extract_chunks(model.vad, [corpus.get_speech("Ada", 3)]))
    initial, tuned = (
        source_model.get_system("network").embedder.embed_chunk(chunk).vector
        for source_model in (model, read_bundle(bundle_path).model)
    )
    assert 0.9 < initial @ tuned < 0.99999
    *earlier_runs, run = edgeid.read_json("info", bundle_path)[0]["training_runs"]
    assert earlier_runs == edgeid.read_json("info")[0]["training_runs"]
    assert run["teacher_sha256"] == hashlib.sha256(teacher_path.read_bytes()).hexdigest()
    assert json.loads(run["recipe"])["network"].items() >= network_recipe.items()


def test_train_rejects_unusable_teacher_or_initial_network(
    edgeid, write_training_inputs, teacher_path
):
    format2_bundle = Path(__file__).parents[2] / "formats/2/house.edgeid"
    for overrides, flags, expected in (
        ({}, ["--teacher", format2_bundle], "is not an ONNX file"),
        ({"network": {"epochs": 0}}, ["--teacher", teacher_path], "network.epochs > 0"),
        ({}, ["--init", format2_bundle], "no trainable network"),
        ({"frames": {"high_hz": 3800}}, ["--init", "built-in"], "high_hz"),
    ):
        arguments = *write_training_inputs(**overrides), *flags
        result = edgeid(*arguments, prefix=TRAINER_COMMAND, succeeds=False)
        assert expected in result.stderr.splitlines()[-1]

"""Compare the daemon's CPU time and memory with sherpa-onnx's and an earlier commit's.

python -m benchmarks.cost CAMPPLUS.onnx [--baseline COMMIT] [--engines fused ...]

Every system reads the same 16-bit PCM on standard input, on one thread. edgeid runs as the whole
daemon, with five people enrolled and MQTT. sherpa-onnx only embeds each 2 s.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from msgspec.structs import replace

from benchmarks import trials
from edgeid.bundle import BUILT_IN_PATH
from edgeid.bundle.format import read_bundle, write_bundle
from edgeid.dsp import SAMPLE_RATE
from edgeid.scoring.model import Model
from edgeid.speakers.speaker_model import EmbeddedRecording, SpeakerModel
from tests.support.processes import Broker

RELEASE_COMMIT = "633eebd"
ENGINES = "ivector", "fused", "cascade", "neural"
ROUND_COUNT = 5
CHECKOUT = Path(__file__).parents[1]
EDGEID_COMMAND = sys.executable, "-P", "-m", "edgeid"
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class System(NamedTuple):
    command: list
    environment: dict[str, str]


def measure_command(command, environment, input_path=os.devnull):
    """Return the CPU seconds and peak MiB of `command`.

    GNU time takes the measurements, because a direct child inherits this process's peak RSS.
    """
    with open(input_path, "rb") as input_file:
        result = subprocess.run(
            ["time", "-f", "%U %S %M", *map(str, command)],
            env=os.environ | SINGLE_THREAD_ENVIRONMENT | environment,
            stdin=input_file,
            capture_output=True,
            check=True,
        )
    user_seconds, system_seconds, kibibytes = map(float, result.stderr.splitlines()[-1].split())
    return user_seconds + system_seconds, kibibytes / 1024


def prepare_daemon(directory, source_directory, broker_url, engine, setup_commands):
    directory.mkdir()
    (directory / "settings.yaml").write_text(f"engine: {engine}\nmqtt:\n  url: {broker_url}\n")
    environment = {
        "EDGEID_DATA_DIR": str(directory),
        "EDGEID_CONFIG": str(directory / "settings.yaml"),
        "PYTHONPATH": str(source_directory),
        "PYTHONDONTWRITEBYTECODE": "",  # an installed package has bytecode, and compiling costs RSS
    }
    for arguments in setup_commands:
        measure_command([*EDGEID_COMMAND, *arguments], environment)
    return System([*EDGEID_COMMAND, "run", "--publish", "--json", "--input", "-"], environment)


def generate_random_speakers(model: Model, count):
    rng = np.random.default_rng(0)

    def generate_recording(index):
        embeddings = {
            system.embedding_space_id: rng.normal(size=system.backend.size).astype("f4")
            for system in model.systems
        }
        return EmbeddedRecording(f"{index:016x}", 20, embeddings, 150, rng.bytes(2500))

    return [
        SpeakerModel.from_recordings(str(index), [generate_recording(index)])
        for index in range(count)
    ]


def write_inputs(directory, rate):
    """Write one household's enrollments, its near and far conversations, and a start-up input."""
    conversations = [next(trials.generate_conversations(far=far)) for far in (False, True)]
    enrollments = trials.get_enrollment_audio()
    for name in conversations[0][0]:
        (directory / "voices" / name).mkdir(parents=True, exist_ok=True)
        soundfile.write(directory / "voices" / name / "enroll.wav", enrollments[name], SAMPLE_RATE)
    samples = np.concatenate([samples for _, samples, _ in conversations]).astype(np.float32)
    pcm = (32767 * soxr.resample(samples, SAMPLE_RATE, rate).clip(-1, 1)).astype("<i2")
    pcm.tofile(directory / "conversation.pcm")
    pcm[:rate].tofile(directory / "start.pcm")
    return len(pcm) / rate - 1


def prepare_systems(directory, broker_url, arguments):
    baseline_directory = directory / "baseline"
    baseline_directory.mkdir()
    archive = subprocess.check_output(["git", "archive", arguments.baseline], cwd=CHECKOUT)
    subprocess.run(["tar", "-xC", baseline_directory], input=archive, check=True)

    peer_command = [sys.executable, "-m", "benchmarks.embedders", "sherpa-onnx", arguments.onnx]
    systems = {("sherpa-onnx", ""): System(peer_command, {})}
    for engine in arguments.engines:
        commands = [["enroll", "--folder", directory / "voices"]]
        if engine in ("cascade", "neural"):
            commands.append(["model", "add", arguments.onnx])
        for version, source_directory in (("baseline", baseline_directory), ("", CHECKOUT)):
            systems[engine, version] = prepare_daemon(
                directory / f"{engine}-{version}", source_directory, broker_url, engine, commands
            )
    if arguments.speakers:
        bundle = read_bundle(BUILT_IN_PATH)
        speakers = generate_random_speakers(bundle.model, arguments.speakers)
        write_bundle(replace(bundle, speakers=speakers), directory / "large.edgeid")
        commands = [["bundle", "install", directory / "large.edgeid"]]
        systems["fused", f"{arguments.speakers} voices"] = prepare_daemon(
            directory / "large", CHECKOUT, broker_url, "fused", commands
        )
    return systems


def print_results(measurements, seconds):
    """`measurements` has (rounds, inputs, metrics) for each system."""
    cpu_ms = {
        key: 2000 * (values[:, 1, 0] - values[:, 0, 0]) / seconds
        for key, values in measurements.items()
    }
    rows = [
        [
            " ".join((name, version)),
            float(np.median(values)),
            f"{np.median(values / cpu_ms.get((name, 'baseline'), values)):.2f}",
            f"1/{np.median(cpu_ms['sherpa-onnx', ''] / values):.1f}",
            float(measurements[name, version][..., 1].max()),
        ]
        for (name, version), values in cpu_ms.items()
    ]
    header = ["System", "CPU ms per 2 s", "To the baseline", "To sherpa-onnx", "Peak MiB"]
    trials.print_table(f"Medians of {ROUND_COUNT} interleaved rounds", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("onnx", type=Path)
    parser.add_argument("--baseline", default=RELEASE_COMMIT, metavar="COMMIT")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--rate", type=int, default=SAMPLE_RATE, help="of the PCM")
    parser.add_argument("--speakers", type=int, help="also run fused with this many voices")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Broker(Path(name, "broker")) as broker:
        broker.start()
        directory = Path(name)
        seconds = write_inputs(directory, arguments.rate)
        systems = prepare_systems(directory, broker.url, arguments)
        measurements = {key: [] for key in systems}
        for _ in range(ROUND_COUNT):  # interleaving the systems cancels drift
            for key, (command, environment) in systems.items():
                command = [*command, "--rate", arguments.rate]
                paths = directory / "start.pcm", directory / "conversation.pcm"
                measurements[key].append([measure_command(command, environment, p) for p in paths])
    print_results({key: np.array(values) for key, values in measurements.items()}, seconds)


if __name__ == "__main__":
    main()

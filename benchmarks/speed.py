"""Time every command, the Python API, the page and the proxy, at 1x and 10x the usual size.

python -m benchmarks.speed CAMPPLUS.onnx [--only commands|api|page|proxy]

sherpa-onnx with CAM++ is also timed where it has an equivalent operation. The audio is the training
speakers', concatenated to durations that were not used for tuning.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import soundfile

from benchmarks import trials
from benchmarks.embedders import PEER_LOADERS
from edgeid import Recognizer
from edgeid.audio.files import find_speaker_directories, read_file
from edgeid.dsp import SAMPLE_RATE
from tests.support.corpus import encode_pcm
from tests.support.processes import TRAINER_COMMAND, Broker, Edgeid, find_free_port, post_action
from tests.support.wyoming import FakeSpeechToTextServer, WyomingClient

SPEAKER_COUNT = 10


def measure_best_ms(job, round_count=3):
    def measure_ms():
        start_time = time.perf_counter()
        job()
        return 1000 * (time.perf_counter() - start_time)

    return min(measure_ms() for _ in range(round_count))


class SpeedBenchmark(ExitStack):
    """A device with 10 * `scale` speakers. Each `time_*` yields (job, edgeid ms, peer ms)."""

    def __init__(self, scale, onnx_path):
        super().__init__()
        self.scale, self._onnx_path = scale, onnx_path
        self._directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._edgeid = self.enter_context(Edgeid(self._directory / "device"))
        self._broker = self.enter_context(Broker(self._directory / "broker"))
        self._broker.start()
        self._names = (f"new {index}" for index in itertools.count())
        speakers = find_speaker_directories(trials.get_corpus_directory() / "train")
        audiobook_files = [files[0] for name, files in speakers.items() if name.startswith("ls-")]
        self._speech = 0.9 * np.concatenate([read_file(file) for file in audiobook_files[:100]])
        self._enrollment_audio = read_file(
            max(audiobook_files, key=lambda file: file.stat().st_size)
        )
        self._enrollment_audio = np.resize(self._enrollment_audio, 20 * scale * SAMPLE_RATE)
        for index, file in enumerate(audiobook_files[: SPEAKER_COUNT * scale]):
            self._write_audio(f"people/{index}/a.wav", np.resize(read_file(file), 20 * SAMPLE_RATE))
        self._enrollment_ms = measure_best_ms(
            lambda: self._edgeid("enroll", "--folder", self._speakers_directory), 1
        )

    @property
    def _speakers_directory(self):
        return self._directory / "people"

    def _write_audio(self, name, samples):
        (path := self._directory / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, SAMPLE_RATE)
        return path

    def _get_audio(self, base_seconds):
        return np.resize(self._speech, base_seconds * self.scale * SAMPLE_RATE)

    def _write_clip(self, base_seconds, suffix="wav"):
        return self._write_audio(f"{base_seconds}.{suffix}", self._get_audio(base_seconds))

    def time_commands(self):
        def time_command(*arguments, round_count=3, **options):
            return measure_best_ms(lambda: self._edgeid(*arguments, **options), round_count)

        def time_peer(file):
            arguments = "sherpa-onnx", self._onnx_path, "--rate", str(SAMPLE_RATE)
            command = sys.executable, "-m", "benchmarks.embedders", *arguments
            pcm = encode_pcm(read_file(file))
            return measure_best_ms(lambda: subprocess.run(command, input=pcm, check=True), 1)

        yield "`--help`", time_command("--help"), None
        yield "`edgeid-train --help`", time_command("--help", prefix=TRAINER_COMMAND), None
        yield "`enroll --folder`", self._enrollment_ms, None
        yield (
            "`identify`, 5 s",
            time_command("identify", clip := self._write_clip(5)),
            time_peer(clip),
        )
        segments = self._get_audio(100).reshape(-1, 5 * SAMPLE_RATE)
        files = [
            self._write_audio(f"clips/{index}.wav", segment)
            for index, segment in enumerate(segments)
        ]
        yield "`identify`, 20 files", time_command("identify", *files), None
        yield (
            "`run --input`, 5 min",
            time_command("run", "--input", conversation := self._write_clip(300)),
            time_peer(conversation),
        )
        yield "`label`, 5 min", time_command("label", conversation), None
        sample = self._write_audio("solo.wav", self._enrollment_audio)
        yield (
            "`enroll`, 20 s",
            measure_best_ms(lambda: self._edgeid("enroll", next(self._names), sample)),
            time_peer(sample),
        )
        yield "`rename`", time_command("rename", "new 0", "other", round_count=1), None
        yield "`forget`", time_command("forget", "other", round_count=1), None
        yield "`recordings`", time_command("recordings", "new 1"), None
        yield "`undo`", time_command("undo", "new 1", round_count=1), None
        for command in ("voices", "info", "unmute", "recover", "model list", "export copies"):
            yield f"`{command.removesuffix(' copies')}`", time_command(*command.split()), None
        yield (
            "`bundle build`",
            time_command("bundle", "build", "--voices", self._speakers_directory, "--out", "b"),
            None,
        )
        yield "`bundle install`", time_command("bundle", "install", "b"), None
        yield "`bundle rollback`", time_command("bundle", "rollback"), None
        yield (
            "`model add`, from a file",
            time_command("model", "add", self._onnx_path, round_count=1),
            None,
        )
        yield "`model remove`", time_command("model", "remove", round_count=1), None

        yield "`keys`", time_command("keys", round_count=1), None
        flags = "--yes", "--microphone", "later", "--trust", "device.key", "--model", "none"
        yield "`setup`", time_command("setup", *flags, "--broker", self._broker.url), None
        daemon = self._start_daemon(trusted_key_file="device.key", share_recordings=True)
        for command in ("doctor", "page", "fleet", "push b --all"):
            yield f"`{command.split()[0]}`", time_command(*command.split()), None
        yield "`voices --all`", time_command("voices", "--all"), None
        yield "`export --all`", time_command("export", "collected", "--all", round_count=1), None
        yield "`identify`, beside a daemon", time_command("identify", clip), None
        daemon.stop()

    def time_api(self):
        recognizer = Recognizer(self._edgeid.data)
        embed_samples = PEER_LOADERS["sherpa-onnx"](self._onnx_path)
        clip, sample, conversation = self._get_audio(5), self._enrollment_audio, self._get_audio(60)
        yield (
            "`identify`, 5 s",
            measure_best_ms(lambda: recognizer.identify(clip)),
            measure_best_ms(lambda: embed_samples(clip)),
        )
        enrollment_ms = measure_best_ms(lambda: recognizer.enroll(next(self._names), sample))
        yield "`enroll`, 20 s", enrollment_ms, measure_best_ms(lambda: embed_samples(sample), 1)
        peer_ms = measure_best_ms(
            lambda: list(map(embed_samples, conversation.reshape(-1, 2 * SAMPLE_RATE))), 1
        )
        blocks = conversation.reshape(-1, SAMPLE_RATE // 100)
        yield (
            "`listen`, 1 min in 10 ms blocks",
            measure_best_ms(lambda: list(recognizer.listen(iter(blocks)))),
            peer_ms,
        )
        yield "`voices`", measure_best_ms(recognizer.voices), None

    def time_page(self):
        daemon, address = self._start_daemon(), self._edgeid("page").stdout.strip()

        def time_action(action, body=dict):
            def post_request():
                assert post_action(address, action, body())[0] == 200

            return measure_best_ms(post_request)

        test = {"name": "a.flac", "data": self._write_clip(60, "flac").read_bytes()}
        sample = {
            "name": "a.wav",
            "data": self._write_audio("solo.wav", self._enrollment_audio).read_bytes(),
        }
        yield "Live", time_action("get_live_state"), None
        yield "People", time_action("get_device_state"), None
        yield (
            "Enrol, 20 s",
            time_action("enroll_speaker", lambda: {"name": next(self._names), "files": [sample]}),
            None,
        )
        yield "Test, 1 min", time_action("analyze_recording", lambda: test), None
        daemon.stop()

    def time_proxy(self):
        """Time from end of audio to transcript. The peer is the same server without the proxy."""
        upstream, port = self.enter_context(FakeSpeechToTextServer()), find_free_port()
        daemon = self._start_daemon(
            satellites={"speech_to_text": upstream.url, "ports": {"hall": port}}
        )

        def measure_median_ms(port, real_time_factor, round_count):
            def measure_latency_ms():
                with WyomingClient(port) as client:
                    client.send_audio(
                        encode_pcm(self._get_audio(3)), real_time_factor=real_time_factor
                    )
                    return measure_best_ms(client.request_transcript, 1)

            return statistics.median(measure_latency_ms() for _ in range(round_count))

        for description, real_time_factor, round_count in (
            ("as it is spoken", 1, max(1, 7 // self.scale)),
            ("all at once", 0, 15),
        ):
            yield (
                f"3 s, sent {description}",
                measure_median_ms(port, real_time_factor, round_count),
                measure_median_ms(upstream.port, real_time_factor, round_count),
            )
        daemon.stop()

    def _start_daemon(self, **settings):
        page, mqtt = {"enabled": True, "port": find_free_port()}, {"url": self._broker.url}
        self._edgeid.write_settings(microphone={"enabled": False}, page=page, mqtt=mqtt, **settings)
        daemon = self._edgeid.start()
        daemon.wait_for_log("connected")
        return daemon


def format_cell(edgeid_ms, peer_ms):
    return f"{edgeid_ms:,.{int(edgeid_ms < 20)}f}" + (
        f" (peer {peer_ms:,.{int(peer_ms < 20)}f})" if peer_ms else ""
    )


def main():
    parts = "commands", "api", "page", "proxy"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("onnx", type=Path)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    with SpeedBenchmark(1, arguments.onnx) as baseline, SpeedBenchmark(10, arguments.onnx) as large:
        for part in [arguments.only] if arguments.only else parts:
            columns = [
                list(getattr(benchmark, f"time_{part}")()) for benchmark in (baseline, large)
            ]
            rows = [
                [baseline_row[0], format_cell(*baseline_row[1:]), format_cell(*large_row[1:])]
                for baseline_row, large_row in zip(*columns, strict=True)
            ]
            trials.print_table(f"Milliseconds: {part}", ["Job", "Usual", "Ten times"], rows)


if __name__ == "__main__":
    main()

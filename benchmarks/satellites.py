"""Measure the Wyoming proxy's access control, latency and effect on the word error rate.

python -m benchmarks.satellites {guard,delay} [--model CAMPPLUS.onnx]
python -m benchmarks.satellites words --whisper PORT [--model CAMPPLUS.onnx] [--engines ...]

`words` needs a Wyoming server on loopback, such as wyoming-faster-whisper. The corpus has no
transcripts, so the reference is that server's own transcript of each command as it was recorded.
The speakers are the half of `dev` that was not used to tune `cut_other_voices`.
"""

import argparse
import re
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jiwer
import numpy as np
import soundfile
from scipy.signal import fftconvolve

from benchmarks import scenes, trials
from edgeid.dsp import SAMPLE_RATE
from tests.support.corpus import encode_pcm
from tests.support.processes import Edgeid, find_free_port
from tests.support.wyoming import FakeSpeechToTextServer, WyomingClient, transcribe_audio

HOUSEHOLD_COUNT, HOUSEHOLD_SIZE = 6, 4
TELEVISION_ATTENUATIONS_DB = {"None": None, "12 dB below": 12, "6 dB below": 6}
BEFORE_SECONDS, AFTER_SECONDS = 1, 4  # background speech delays the satellite's endpointing
GUARD, CUT = {"allow": "enrolled"}, {"cut_other_voices": True}


class Command(NamedTuple):
    speaker: str
    dry_samples: np.ndarray
    mixtures: dict[str, np.ndarray]  # keyed like TELEVISION_ATTENUATIONS_DB


def sample_phrase(name, rng):
    """Return a random phrase of 2 to 4 s by speaker `name`, delimited by pauses."""
    samples = scenes.get_test_audio(name)
    levels = samples[: len(samples) // 320 * 320].reshape(-1, 320).std(axis=1)
    is_pause = np.convolve(levels > 0.08 * np.percentile(levels, 95), np.ones(7), "same") == 0
    onsets = 320 * np.flatnonzero(is_pause[:-1] & ~is_pause[1:])
    ends = 320 * np.flatnonzero(~is_pause[:-1] & is_pause[1:])
    spans = [
        (start, end)
        for start in onsets
        for end in ends
        if 2 * SAMPLE_RATE <= end - start <= 4 * SAMPLE_RATE
    ]
    return samples[slice(*spans[rng.integers(len(spans))])]


def simulate_household(index, commands_per_speaker):
    """Return the enrollments and commands of a household and as many unknown speakers.

    All of the audio is in one room, and each speaker has `commands_per_speaker` commands.
    """
    rng, rirs = np.random.default_rng(index), trials.load_sounds("rooms/seats")
    speakers = rng.permutation(list(trials.load_sessions())[1::2]).tolist()
    rir_index = index * len(rirs) // HOUSEHOLD_COUNT

    def apply_rir(samples, offset, dbfs):
        rir = rirs[(rir_index + offset) % len(rirs)]
        return trials.scale_to_dbfs(fftconvolve(samples, rir[np.abs(rir).argmax() :]), dbfs)

    def add_noise_floor(samples):
        return (samples + rng.normal(0, 3e-4, len(samples))).astype("f4")

    def simulate_command(name):
        dry_samples = sample_phrase(name, rng)
        sample_count = len(dry_samples) + (BEFORE_SECONDS + AFTER_SECONDS) * SAMPLE_RATE
        speech = np.pad(
            apply_rir(dry_samples, 0, -26), (BEFORE_SECONDS * SAMPLE_RATE, sample_count)
        )[:sample_count]
        background = trials.remove_pauses(
            scenes.get_test_audio(str(rng.choice(speakers[2 * HOUSEHOLD_SIZE :])))
        )
        background = apply_rir(
            background[rng.integers(len(background) - sample_count) :][:sample_count], 1, -26
        )
        mixtures = {}
        for case, attenuation_db in TELEVISION_ATTENUATIONS_DB.items():
            gain = 10 ** (-attenuation_db / 20) if attenuation_db else 0
            mixtures[case] = add_noise_floor(speech + gain * background[:sample_count])
        return Command(name, dry_samples, mixtures)

    members = scenes.get_enrollment_audio(speakers[:HOUSEHOLD_SIZE])
    enrollments = {
        name: add_noise_floor(apply_rir(samples, 0, -26)) for name, samples in members.items()
    }
    return enrollments, scenes.shuffle_items(
        [simulate_command(name) for name in commands_per_speaker * speakers[: 2 * HOUSEHOLD_SIZE]],
        rng,
    )


@contextmanager
def create_device(enrollments, onnx_path):
    with tempfile.TemporaryDirectory() as temp_directory, Edgeid(Path(temp_directory)) as edgeid:
        for name, samples in enrollments.items():
            Path(temp_directory, "voices", name).mkdir(parents=True)
            soundfile.write(Path(temp_directory, "voices", name, "enrol.wav"), samples, SAMPLE_RATE)
        if onnx_path:
            edgeid("model", "add", onnx_path.absolute())
        edgeid("enroll", "--folder", Path(temp_directory, "voices"))
        yield edgeid


@contextmanager
def run_proxy(edgeid, engine, upstream, rules):
    """Start the daemon with one satellite port per entry of `rules`; yield the ports by key."""
    ports = {key: {"port": find_free_port()} | rule for key, rule in rules.items()}
    named_ports = {f"port-{index}": rule for index, rule in enumerate(ports.values())}
    satellites = {"speech_to_text": f"tcp://127.0.0.1:{upstream}", "ports": named_ports}
    edgeid.write_settings(engine=engine, microphone={"enabled": False}, satellites=satellites)
    daemon = edgeid.start()
    daemon.wait_for_log("satellites on")
    yield {key: rule["port"] for key, rule in ports.items()}
    daemon.stop()


def benchmark_guard(arguments):
    cases = {
        "No television": ("None", GUARD),
        "No television, `when_unsure: pass`": ("None", GUARD | {"when_unsure": "pass"}),
        "Television 12 dB below": ("12 dB below", GUARD),
        "The same, with cutting": ("12 dB below", GUARD | CUT),
    }
    rules, passed = {case: rule for case, (_, rule) in cases.items()}, defaultdict(list)
    for enrollments, commands in (simulate_household(index, 3) for index in range(HOUSEHOLD_COUNT)):
        with (
            create_device(enrollments, arguments.model) as edgeid,
            FakeSpeechToTextServer() as server,
        ):
            for engine in arguments.engines:
                with run_proxy(edgeid, engine, server.port, rules) as ports:
                    for case, (television, _) in cases.items():
                        for speaker, _, mixtures in commands:
                            text = transcribe_audio(ports[case], encode_pcm(mixtures[television]))
                            passed[case, engine, speaker in enrollments].append(bool(text))

    def format_cell(case, engine):
        return "; ".join(
            f"{100 * np.mean(passed[case, engine, is_member]):.0f}" for is_member in (True, False)
        )

    rows = [[case, *(format_cell(case, engine) for engine in arguments.engines)] for case in cases]
    trials.print_table(
        "Members' and visitors' commands that pass, %", ["", *arguments.engines], rows
    )


def benchmark_word_errors(arguments):
    @cache
    def transcribe_directly(audio):
        return transcribe_audio(arguments.whisper, audio)

    WyomingClient.timeout_seconds = 300  # Whisper decodes low-confidence audio several times
    texts, references = defaultdict(list), []
    for enrollments, all_commands in (
        simulate_household(index, 1) for index in range(HOUSEHOLD_COUNT)
    ):
        commands = [command for command in all_commands if command.speaker in enrollments]
        references += [transcribe_directly(encode_pcm(command.dry_samples)) for command in commands]
        for television in TELEVISION_ATTENUATIONS_DB:
            for _, dry_samples, mixtures in commands:
                trimmed = mixtures[television][BEFORE_SECONDS * SAMPLE_RATE :][: len(dry_samples)]
                texts[television, "Uncut"].append(
                    transcribe_directly(encode_pcm(mixtures[television]))
                )
                texts[television, "Cut at the true times"].append(
                    transcribe_directly(encode_pcm(trimmed))
                )
        with create_device(enrollments, arguments.model) as edgeid:
            for engine in arguments.engines:
                rules = dict.fromkeys(TELEVISION_ATTENUATIONS_DB, CUT)
                with run_proxy(edgeid, engine, arguments.whisper, rules) as ports:
                    for television, port in ports.items():
                        audio = (encode_pcm(command.mixtures[television]) for command in commands)
                        texts[television, engine] += [transcribe_audio(port, pcm) for pcm in audio]

    def normalize_text(sentences):
        return [re.sub(r"[^\w']+", " ", sentence.lower()).strip() for sentence in sentences]

    columns = ["Uncut", *arguments.engines, "Cut at the true times"]
    rows = [
        [
            case,
            *(
                100 * jiwer.wer(normalize_text(references), normalize_text(texts[case, column]))
                for column in columns
            ),
        ]
        for case in TELEVISION_ATTENUATIONS_DB
    ]
    count = len(" ".join(normalize_text(references)).split())
    trials.print_table(f"Word error rate over {count} words, %", ["Television", *columns], rows)


def benchmark_latency(arguments):
    """Measure transcript latency with audio sent at 10x real time, which every engine sustains."""
    enrollments, _ = simulate_household(0, 0)
    speech, rows = trials.remove_pauses(scenes.get_test_audio(next(iter(enrollments)))), []
    rules = {
        "Default": {},
        "Guard and template": GUARD | {"template": "{name}: {text}"},
        "Cut": CUT,
    }

    def measure_latency_ms(port, seconds):
        with WyomingClient(port) as client:
            client.send_audio(
                encode_pcm(np.resize(speech, seconds * SAMPLE_RATE)), real_time_factor=0.1
            )
            start_time = time.perf_counter()
            client.request_transcript()
            return 1000 * (time.perf_counter() - start_time)

    with create_device(enrollments, arguments.model) as edgeid, FakeSpeechToTextServer() as server:
        for engine in arguments.engines:
            with run_proxy(edgeid, engine, server.port, rules) as ports:
                times = defaultdict(list)
                for seconds in [3] * 9 + [30] * 3:
                    for case, port in (ports | {"No proxy": server.port}).items():
                        times[case, seconds].append(measure_latency_ms(port, seconds))
            cells = (
                "; ".join(f"{statistics.median(times[case, duration]):.1f}" for duration in (3, 30))
                for case in [*rules, "No proxy"]
            )
            rows.append([engine, *cells])
    title = "From the end of a 3 s and a 30 s command to its transcript, median ms"
    trials.print_table(title, ["Engine", *rules, "No proxy"], rows)


def main():
    benchmarks = {
        "guard": benchmark_guard,
        "words": benchmark_word_errors,
        "delay": benchmark_latency,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--model", type=Path, help="CAM++, for cascade and neural")
    parser.add_argument("--engines", nargs="+")
    parser.add_argument("--whisper", type=int, default=10300, metavar="PORT")
    arguments = parser.parse_args()
    campplus_engines = ["cascade", "neural"] if arguments.model else []
    arguments.engines = arguments.engines or ["ivector", "fused", *campplus_engines]
    benchmarks[arguments.benchmark](arguments)


if __name__ == "__main__":
    main()

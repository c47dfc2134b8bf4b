"""Soak tests of the daemon with Mosquitto. Each asserts its own pass criteria.

python -m benchmarks.endurance [--only week|restarts|stalls|clock|enrolling|hours]

They need Debian's mosquitto, mosquitto-clients, faketime and time.
"""

import argparse
import json
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil
import soundfile

from benchmarks import trials
from edgeid.dsp import SAMPLE_RATE
from tests.support.corpus import encode_pcm
from tests.support.processes import (
    Broker,
    Edgeid,
    find_free_port,
    kill_process,
    post_action,
    wait_until,
)

DAY_SECONDS = 86_400


class Testbed(ExitStack):
    """A device with an enrolled household, its broker, and a few minutes of conversation."""

    def __init__(self):
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.broker = self.enter_context(Broker(self.directory / "broker"))
        self.edgeid = self.enter_context(Edgeid(self.directory / "device"))
        self.broker.start("max_queued_messages 0")
        self.edgeid.write_settings(
            mqtt={"url": self.broker.url}, page={"enabled": True, "port": find_free_port()}
        )
        self.members, conversation, _ = next(trials.generate_conversations(far=False))
        self.conversation_pcm = encode_pcm(conversation.clip(-1, 1))
        for name, samples in trials.get_enrollment_audio().items():
            if name in self.members:
                soundfile.write(self.directory / f"{name}.wav", samples, SAMPLE_RATE)
                self.edgeid("enroll", name, self.directory / f"{name}.wav")

    def start_daemon(self):
        self.daemon = self.edgeid.start("--input", "-")
        self.daemon.wait_for_log("connected")
        return self.daemon

    def get_memory_mb(self):
        """Return RSS less mapped files, whose eviction under load would mask growth."""
        memory = psutil.Process(self.daemon.process.pid).memory_info()
        return (memory.rss - memory.shared) / 1e6

    @contextmanager
    def stream_conversation(self, speed):
        """Loop the conversation into the daemon at `speed` times real time."""
        stop_event, block_bytes = threading.Event(), 2 * SAMPLE_RATE

        def feed_audio():
            position = 0
            while not stop_event.wait(1 / speed):
                end = position + block_bytes
                self.daemon.process.stdin.write(self.conversation_pcm[position:end])
                position = end if end < len(self.conversation_pcm) else 0

        with ThreadPoolExecutor() as pool:
            future = pool.submit(feed_audio)
            try:
                yield
            finally:
                stop_event.set()
        future.result()
        self.daemon.process.stdin.write(bytes(4 * block_bytes))

    def stop_and_verify(self):
        assert self.daemon.stop() == 0 and "Traceback" not in "".join(self.daemon.log)
        assert set(self.members) <= set(self.edgeid.list_names())


def get_delivered_turns(subscriber):
    """Return the ids of the turns whose final event reached `subscriber`, on time or late."""
    events = subscriber.read_json("event") + subscriber.read_json("missed")
    return {event["turn"] for event in events if event["final"]}


def soak_week(testbed):
    """Stream seven days while polling the page; a marker clip at each end measures clock drift."""
    daemon, address = testbed.start_daemon(), testbed.edgeid("page").stdout.strip()
    marker = (
        bytes(8 * SAMPLE_RATE)
        + encode_pcm(trials.get_enrollment_audio(4)[testbed.members[0]])
        + bytes(8 * SAMPLE_RATE)
    )
    conversation_pcm = testbed.conversation_pcm[
        : len(testbed.conversation_pcm) // (2 * SAMPLE_RATE) * 2 * SAMPLE_RATE
    ]
    seconds, memory_samples = 0, []

    def send_audio(data):
        nonlocal seconds
        daemon.process.stdin.write(data)
        seconds += len(data) // (2 * SAMPLE_RATE)

    def measure_marker_offset():
        start_seconds = seconds
        send_audio(marker)
        time.sleep(5)
        return round(daemon.final_events[-1]["end"] - start_seconds, 3)

    initial_offset = measure_marker_offset()
    while seconds < 7 * DAY_SECONDS:
        send_audio(conversation_pcm)
        assert post_action(address, "get_live_state")[0] == 200
        memory_samples.append(testbed.get_memory_mb())
        daemon.lines.clear()
        if (
            seconds - len(conversation_pcm) // (2 * SAMPLE_RATE)
        ) // DAY_SECONDS < seconds // DAY_SECONDS:
            yield f"day {seconds // DAY_SECONDS}: {np.median(memory_samples[-9:]):.1f} MB"
        elif len(memory_samples) == 18:
            yield f"hour 2: {np.median(memory_samples[-9:]):.1f} MB"
    drift = measure_marker_offset() - initial_offset
    samples_per_hour = len(memory_samples) // (7 * 24)
    early_mb = np.median(memory_samples[samples_per_hour : 2 * samples_per_hour])
    late_mb = np.median(memory_samples[-samples_per_hour:])
    testbed.stop_and_verify()
    peak_mb = max(memory_samples)
    yield f"RSS {early_mb:.1f} MB in hour 2, {late_mb:.1f} in the last, at most {peak_mb:.1f}"
    yield f"stream clock drift is {drift} s after {seconds:,} s"
    assert late_mb - early_mb < 2 and drift == 0


def soak_broker_restarts(testbed):
    """Restart the broker 100 times at 10x real time, with a persistent subscriber session."""
    subscriber, daemon = testbed.broker.subscribe(), testbed.start_daemon()
    count_threads = psutil.Process(daemon.process.pid).num_threads
    baseline_mb = testbed.get_memory_mb()
    rng, baseline_thread_count = np.random.default_rng(0), count_threads()

    def count_connections():
        return sum("connected to" in line for line in daemon.log)

    with testbed.stream_conversation(10):
        for count in range(1, 101):
            wait_until(lambda count=count: count_connections() >= count)
            time.sleep(rng.uniform(0, 1))
            testbed.broker.stop()
            time.sleep(rng.uniform(0, 0.5))
            testbed.broker.start("max_queued_messages 0")

    time.sleep(10)
    ended_turns = {event["turn"] for event in daemon.final_events}
    lost_count = len(ended_turns - get_delivered_turns(subscriber))
    yield f"{lost_count} of {len(ended_turns)} turns lost"
    growth_mb = testbed.get_memory_mb() - baseline_mb
    yield f"{count_connections()} connections; RSS grew by {growth_mb:.1f} MB"
    assert ended_turns == get_delivered_turns(subscriber)
    assert count_threads() <= baseline_thread_count + 1
    subscriber.wait_for_availability(b"online")
    testbed.stop_and_verify()


def soak_stalls(testbed):
    """Suspend a subscriber, and then the broker, with SIGSTOP."""
    subscriber_command = f"mosquitto_sub -h 127.0.0.1 -p {testbed.broker.port} -q 1 -t #".split()
    stalled_subscriber = subprocess.Popen(subscriber_command, stdout=subprocess.DEVNULL)
    testbed.callback(kill_process, stalled_subscriber)
    subscriber, daemon = testbed.broker.subscribe(), testbed.start_daemon()
    for name, process in (
        ("a subscriber", stalled_subscriber),
        ("the broker", testbed.broker.process),
    ):
        initial_count = len(daemon.final_events)
        process.send_signal(signal.SIGSTOP)
        with testbed.stream_conversation(100):
            time.sleep(20)
        process.send_signal(signal.SIGCONT)
        time.sleep(8)
        ended_turns = {event["turn"] for event in daemon.final_events[initial_count:]}
        lost_count = len(ended_turns - get_delivered_turns(subscriber))
        yield f"with {name} suspended, {len(ended_turns)} turns ended, and {lost_count} were lost"
        assert len(ended_turns) > 100 and lost_count == 0
    testbed.stop_and_verify()


def soak_clock_jumps(testbed):
    """Step the daemon's wall clock, as time synchronization does after a Pi boots."""
    [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    offset_file = testbed.directory / "offset"
    offset_file.write_text("+0")
    original_environment = testbed.edgeid.environment
    testbed.edgeid.environment = original_environment | {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(offset_file),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }
    subscriber, daemon = testbed.broker.subscribe(), testbed.start_daemon()
    testbed.edgeid.environment = original_environment
    with testbed.stream_conversation(20):
        for jump in ("-20y", "+20y", "-1h", "+0"):
            offset_file.write_text(jump)
            time.sleep(5)
    wait_until(lambda: subscriber.read_json("event") == list(map(json.loads, daemon.lines)))
    years = sorted({datetime.fromisoformat(event["time"]).year for event in daemon.final_events})
    starts = [event["start"] for event in daemon.final_events]
    yield f"all {len(starts)} turns arrived in order, stamped in {years}"
    assert starts == sorted(starts) and years[-1] - years[0] >= 39
    assert subscriber.get_payloads("availability") == [b"online"]
    testbed.stop_and_verify()


def soak_concurrent_enrollment(testbed):
    """Enroll from two processes at once, first directly and then through a busy daemon."""
    file = testbed.directory / f"{testbed.members[0]}.wav"
    names = [f"copy {index}" for index in range(60)]

    def enroll_names(group):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda name: testbed.edgeid("enroll", name, file), group))

    enroll_names(names[:30])
    testbed.start_daemon()
    with testbed.stream_conversation(20):
        enroll_names(names[30:])
    testbed.stop_and_verify()
    stored_names = set(names) & set(testbed.edgeid.list_names())
    yield f"{len(stored_names)} of {len(names)} speakers stored"
    assert len(list(testbed.edgeid.data.rglob("*.flac"))) == len(stored_names) + 5 == len(names) + 5


def soak_long_files(testbed):
    """Compare peak memory on a ten-minute file and a ten-hour file."""
    samples = np.frombuffer(testbed.conversation_pcm, "<i2")
    for minutes in (10, 600):
        with soundfile.SoundFile(
            testbed.directory / f"{minutes}.flac", "w", SAMPLE_RATE, 1
        ) as file:
            while (remaining_count := minutes * 60 * SAMPLE_RATE - file.frames) > 0:
                file.write(samples[:remaining_count])
    time_prefix = "time", "-f", "%M", *testbed.edgeid.prefix
    for command in (("run", "--input"), ("identify",), ("enroll", "--force", "Long")):
        runs = [
            testbed.edgeid(*command, testbed.directory / f"{minutes}.flac", prefix=time_prefix)
            for minutes in (10, 600)
        ]
        short_mib, long_mib = (int(run.stderr.splitlines()[-1]) / 1024 for run in runs)
        yield f"{command[0]} peaks at {short_mib:.1f} MiB for 10 min, and {long_mib:.1f} for 10 h"
        assert long_mib < short_mib + 2  # the heap's high-water mark varies by about 1 MiB


def main():
    soaks = {
        "restarts": soak_broker_restarts,
        "stalls": soak_stalls,
        "clock": soak_clock_jumps,
        "enrolling": soak_concurrent_enrollment,
        "hours": soak_long_files,
        "week": soak_week,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=soaks)
    only = parser.parse_args().only
    for name in [only] if only else soaks:
        with Testbed() as testbed:
            for result in soaks[name](testbed):
                print(f"{name}: {result}", flush=True)


if __name__ == "__main__":
    main()

"""A fake speech-to-text server and a Home Assistant client, built on the wyoming library."""

import hashlib
import socket
import socketserver
import threading
import time
from collections import deque
from typing import Self

from wyoming.asr import Transcribe, Transcript, TranscriptChunk
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import read_event, write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info

_CHUNK_BYTES = 1024
_METADATA = {
    "attribution": Attribution("", ""),
    "installed": True,
    "description": "",
    "version": "1",
}


def compute_transcript(audio):
    return f"Zoë said {hashlib.sha256(audio).hexdigest()}"


class _RequestHandler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        audio = bytearray()
        while event := read_event(self.rfile):
            self.server.recent_events.append(event)
            if Describe.is_type(event.type):
                models = [AsrModel("digest", languages=["en"], **_METADATA)]
                info = Info([AsrProgram("digest", models=models, **_METADATA)])
                write_event(info.event(), self.wfile)
            elif AudioChunk.is_type(event.type):
                audio += event.payload
            elif AudioStop.is_type(event.type):
                self.server.last_audio = bytes(audio)
                self.server.response_gate.wait()
                if self.server.is_streaming:
                    write_event(TranscriptChunk(compute_transcript(audio)).event(), self.wfile)
                write_event(Transcript(compute_transcript(audio)).event(), self.wfile)
                audio.clear()


class FakeSpeechToTextServer(socketserver.ThreadingTCPServer):
    """Its transcript is a digest of the audio, which proves that every byte arrived."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.recent_events, self.last_audio = deque(maxlen=4), None
        self.is_streaming = False
        self.response_gate = threading.Event()  # clear it to delay transcripts
        self.response_gate.set()
        self.port = self.server_address[1]
        self.url = f"tcp://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_):
        """Ignore resets: the proxy closes this connection when its client sends invalid data."""

    def server_close(self):
        self.shutdown()
        super().server_close()


class WyomingClient:
    timeout_seconds = 20

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), self.timeout_seconds)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._file = self.socket.makefile("rwb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_):
        self._file.close()
        self.socket.close()

    def send_message(self, message):
        write_event(message.event(), self._file)

    def receive_event(self):
        return read_event(self._file)

    def send_audio(self, audio, rate=16_000, width=2, channels=1, real_time_factor=0):
        """Send a command, except its `audio-stop`. A `real_time_factor` of 1 is real time."""
        self.send_message(Transcribe(language="en"))
        self.send_message(AudioStart(rate, width, channels))
        for start in range(0, len(audio), _CHUNK_BYTES):
            chunk = AudioChunk(rate, width, channels, audio[start : start + _CHUNK_BYTES])
            self.send_message(chunk)
            time.sleep(real_time_factor * _CHUNK_BYTES / (rate * width * channels))

    def request_transcript(self):
        self.send_message(AudioStop())
        return Transcript.from_event(self.receive_event()).text


def transcribe_audio(port, audio, rate=16_000, width=2, channels=1, real_time_factor=0):
    with WyomingClient(port) as client:
        client.send_audio(audio, rate, width, channels, real_time_factor)
        return client.request_transcript()

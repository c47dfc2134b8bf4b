"""Relays one connection between Home Assistant and the speech-to-text server, and taps its audio.

Bytes are forwarded unchanged unless the satellite's rules require otherwise. Identification runs in
its own thread, so its failure cannot lose a transcript.
"""

import socket
import threading
from contextlib import suppress
from dataclasses import replace

from wyoming.asr import Transcript, TranscriptChunk
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event
from wyoming.info import Info, SelectProgram

from edgeid.config.settings import Satellite
from edgeid.errors import EdgeidError
from edgeid.wyoming.framing import Message, encode_event, read_messages, shut_down_socket
from edgeid.wyoming.rules import render_template
from edgeid.wyoming.utterance import ALL_BYTES, MAX_BYTES, AccessDecision, Host, Utterance

_IDLE_TIMEOUT_SECONDS = 300  # a single-board computer may take minutes to transcribe


class Relay:
    def __init__(
        self,
        client: socket.socket,
        server: socket.socket,
        satellite: str,
        rules: Satellite,
        host: Host,
    ) -> None:
        self._client, self._server, self._host = client, server, host
        self._satellite, self._rules = satellite, rules
        # Without it, Home Assistant would list every port under the server's own name.
        self._name_suffix = f" via edgeid {satellite}"
        self._utterance: Utterance | None = None
        self._is_receiving_audio = False
        self._command_count = self._response_count = 0  # each has one writer thread
        self._buffered_chunks: list[Event] | None = None  # for `cut_other_voices`
        self._buffered_byte_count = 0
        self._client_error: EdgeidError | None = None
        for connection in (client, server):
            connection.settimeout(_IDLE_TIMEOUT_SECONDS)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def run(self) -> None:
        request_thread = threading.Thread(target=self._forward_requests, daemon=True)
        request_thread.start()
        try:
            with suppress(OSError):
                for message in read_messages(self._server):
                    self._client.sendall(self._process_response(message))
        finally:
            shut_down_socket(self._client, socket.SHUT_RD)
            shut_down_socket(self._server)
            request_thread.join()
            if self._utterance:
                self._utterance.close()
        if self._client_error:
            raise self._client_error

    def _forward_requests(self) -> None:
        try:
            for message in read_messages(self._client):
                if data := self._process_request(message):
                    self._server.sendall(data)
            shut_down_socket(self._server, socket.SHUT_WR)  # the client may still read a response
        except (EdgeidError, OSError) as error:
            self._client_error = error if isinstance(error, EdgeidError) else None
            shut_down_socket(self._server, socket.SHUT_RD)

    def _process_request(self, message: Message) -> bytes:
        """Return the bytes to send to the server for the client's `message`."""
        event, raw = message
        is_audio = AudioChunk.is_type(event.type)
        # Servers accept audio without an `audio-start`, and each chunk states its format too.
        if AudioStart.is_type(event.type) or (is_audio and not self._is_receiving_audio):
            self._start_utterance(event.data)
        if is_audio:
            return self._process_audio_chunk(message)
        if AudioStop.is_type(event.type):
            return self._end_utterance() + raw
        if SelectProgram.is_type(event.type) and isinstance(name := event.data.get("name"), str):
            return encode_event(_replace_data(event, name=name.removesuffix(self._name_suffix)))
        return raw

    def _start_utterance(self, audio_format: dict[str, object]) -> None:
        self._command_count += 1
        if self._utterance:
            self._utterance.close()
        self._is_receiving_audio, self._utterance = True, None
        self._buffered_chunks, self._buffered_byte_count = None, 0
        if not self._host.is_muted():
            self._utterance = Utterance(self._host, self._satellite, self._rules, audio_format)
            self._buffered_chunks = [] if self._rules.cut_other_voices else None

    def _process_audio_chunk(self, message: Message) -> bytes:
        if self._utterance:
            self._utterance.add_audio(message.event.payload or b"")
        if self._utterance is None or self._buffered_chunks is None:
            return message.raw
        self._buffered_chunks.append(message.event)
        self._buffered_byte_count += len(message.raw)
        self._utterance.is_truncated |= self._buffered_byte_count > 2 * MAX_BYTES  # with headers
        return self._drain_buffer(ALL_BYTES) if self._utterance.is_truncated else b""

    def _end_utterance(self) -> bytes:
        self._is_receiving_audio = False
        if self._utterance is None:
            return b""
        self._utterance.end_audio()
        if not self._buffered_chunks:
            return b""
        return self._drain_buffer(self._utterance.wait_for_byte_range())

    def _drain_buffer(self, byte_range: range) -> bytes:
        """Encode the buffered audio within `byte_range`, and stop buffering."""
        chunks, self._buffered_chunks = self._buffered_chunks or [], None
        offset, encoded_chunks = 0, []
        for chunk in chunks:
            audio = chunk.payload or b""
            start, stop = max(0, byte_range.start - offset), max(0, byte_range.stop - offset)
            if payload := audio[start:stop]:
                encoded_chunks.append(encode_event(replace(chunk, payload=payload)))
            offset += len(audio)
        return b"".join(encoded_chunks)

    def _process_response(self, message: Message) -> bytes:
        """Return the bytes to send to the client for the server's `message`."""
        event, raw = message
        if Info.is_type(event.type):
            return encode_event(self._rewrite_info(event))
        if Transcript.is_type(event.type):
            return self._apply_rules(message)
        if Error.is_type(event.type):
            self._count_response()
        # A partial transcript would reach the client before the rules are applied.
        is_suppressed = TranscriptChunk.is_type(event.type) and self._rules.changes_transcripts
        return b"" if is_suppressed else raw

    def _count_response(self) -> None:
        self._response_count = min(self._response_count + 1, self._command_count)

    def _apply_rules(self, transcript: Message) -> bytes:
        utterance, rules = self._utterance, self._rules
        self._count_response()
        # While an earlier command has no response, `transcript` may belong to it.
        if utterance and self._response_count == self._command_count:
            access = utterance.decide_access()
        else:
            access = AccessDecision.from_failure(rules)
        if not access.is_allowed:
            return encode_event(Transcript(rules.blocked_text or "").event())
        event = transcript.event
        if rules.template and isinstance(text := event.data.get("text"), str):
            text = render_template(rules, access.speaker, text)
            return encode_event(_replace_data(event, text=text))
        return transcript.raw

    def _rewrite_info(self, info: Event) -> Event:
        """Keep only speech to text, or each port would duplicate the server's other services."""
        info = replace(info, data={"asr": info.data.get("asr", [])})
        with suppress(KeyError, TypeError):
            for program in info.data["asr"]:
                program["name"] += self._name_suffix
                if self._rules.cut_other_voices:  # the server gets no audio until the command ends
                    program["requires_external_vad"] = True
                if self._rules.changes_transcripts:
                    program["supports_transcript_streaming"] = False
        return info


def _replace_data(event: Event, **changes: str) -> Event:
    return replace(event, data=event.data | changes)

"""The Python API. It shares its engine and its speakers with the command."""

import logging
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from edgeid.audio import inputs
from edgeid.audio.excerpts import (
    TimeRange,
    compute_label_ranges,
    extract_ranges,
    find_label_ranges,
    parse_time_ranges,
)
from edgeid.audio.inputs import Audio, Samples
from edgeid.audio.samples import BlockConverter
from edgeid.bundle.format import Bundle
from edgeid.config.annotations import describe_annotation
from edgeid.config.settings import MicrophoneSettings, Settings, get_data_directory
from edgeid.daemon.listener import Listener
from edgeid.diarization.pipeline import Labelling, diarize_audio
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array, l2_normalize
from edgeid.dsp.chunker import extract_chunks
from edgeid.errors import EdgeidError, get_error_details
from edgeid.mqtt.offline import keep_discovery_current
from edgeid.operations.access import is_daemon_running, open_device
from edgeid.operations.device import Device
from edgeid.operations.enrollment_batches import enroll_in_batches, split_into_clips
from edgeid.operations.hardware import should_recommend_campplus
from edgeid.operations.results import EnrollmentResult, SpeakerInfo
from edgeid.serialization.paths import path_exists
from edgeid.speakers.enrollment import Clip, read_clips
from edgeid.speakers.names import clean_name
from edgeid.storage.label_history import AudioHasher, LabelHistory
from edgeid.streaming.clips import identify_clip
from edgeid.streaming.engine import Engine, EngineName, choose_engine
from edgeid.streaming.events import Event, Identity
from edgeid.streaming.sliding_window import SlidingWindowScorer

log = logging.getLogger(__name__)


class FileError(EdgeidError, OSError):
    """A file or directory is missing or inaccessible. It can be caught as either base class."""


@contextmanager
def _convert_os_errors(data_directory: Path | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        code, message, hint = get_error_details(error, data_directory)
        raise FileError(message, hint, code) from error


class Recognizer:
    """Audio is a recording (a path, an open file or bytes), or samples at `rate`.

    Samples are an array or a list, (samples,) or (samples, channels), or an iterable of such
    blocks. Their rate is 16000 by default. Bytes that come with a rate are raw 16-bit PCM.
    """

    def __init__(
        self,
        data_dir: str | os.PathLike[str] | None = None,
        min_confidence: float | None = None,
        engine: EngineName | None = None,
    ) -> None:
        self._settings = _validate_settings(Settings, min_confidence=min_confidence, engine=engine)
        self._directory = inputs.parse_path(data_dir) if data_dir else get_data_directory()
        self._loaded: tuple[object, Bundle, Engine] | None = None
        self._recommends_campplus = False
        self._label_history = LabelHistory(self._directory, {})

    @_convert_os_errors()
    def enroll(
        self,
        name: str,
        *audio: Audio | Iterable[Audio],
        rate: int | None = None,
        range: str | TimeRange | None = None,
        label: str | None = None,
        force: bool = False,
    ) -> EnrollmentResult:
        """Create speaker `name`, or add to them, from recordings and directories of recordings.

        `range` selects a time range of a single recording, and `label` one of its speakers.
        `force` skips the check that the audio is of this speaker alone.
        """
        name = _validate_name(name)
        clips = self.read_clips(*audio, rate=rate, range=range, label=label)

        def enroll_batch(batch: list[Clip]) -> EnrollmentResult:
            with self._open_device() as device:  # not while reading: `microphone` opens it too
                return device.enroll_speaker(name, batch, bool(force))

        return enroll_in_batches(clips, enroll_batch)

    def read_clips(
        self,
        *audio: Audio | Iterable[Audio],
        rate: int | None = None,
        range: str | TimeRange | None = None,
        label: str | None = None,
    ) -> Iterator[Clip]:
        """Select the audio that `enroll` would submit. Iterating reads it."""
        if not (recordings := list(inputs.expand_recordings(audio))):
            raise EdgeidError(
                "audio is empty: expected at least one recording",
                hint="give a recording, a directory or `microphone(25)`",
                code="invalid_argument",
            )
        if range is None and label is None:
            return chain.from_iterable(
                _read_recording(recording, rate, f"recording {number}")
                for number, recording in enumerate(recordings, start=1)
            )
        if len(recordings) > 1 or not (range is None or label is None):
            raise EdgeidError(
                f"expected one recording and either range or label, "
                f"got {len(recordings)} recordings, range={range!r} and label={label!r}",
                hint="enroll each selection in its own call",
                code="invalid_argument",
            )
        recording, source = recordings[0], inputs.get_source_name(recordings[0])
        is_live = not inputs.is_rereadable(recording)
        if range is not None:
            time_ranges = parse_time_ranges(range)
        else:
            label = _validate_name(label)
            if rate is not None or is_live:
                recording, rate = list(inputs.read_blocks(recording, rate)), SAMPLE_RATE
                is_live = False
            time_ranges = find_label_ranges(self._read_labels(recording, rate), label, source)
        read_blocks = inputs.read_blocks if label is None else _reread_blocks
        blocks = extract_ranges(read_blocks(recording, rate), time_ranges, source)
        return _create_clips(source, blocks, is_live=is_live)

    def voices(self) -> list[SpeakerInfo]:
        with self._open_device() as device:
            return device.list_speakers()

    def forget(self, name: str) -> None:
        with self._open_device() as device:
            device.forget_speaker(_validate_name(name), False)

    @_convert_os_errors()
    def identify(self, audio: Audio, rate: int | None = None) -> Identity:
        """Identify the speaker of a recording of one person."""
        bundle, engine = self.load_engine()
        decision = identify_clip(bundle.model.vad, engine, inputs.read_blocks(audio, rate))
        return Identity.from_decision(decision, recommends_campplus=self._recommends_campplus)

    @_convert_os_errors()
    def label(self, audio: Audio, rate: int | None = None) -> Labelling:
        """Diarize a whole recording, and name its speakers."""
        audio_id, diarization = self._diarize_audio(inputs.read_blocks(audio, rate))
        try:
            self._label_history.write_labels(audio_id, diarization)
        except OSError as error:
            cause = error.strerror
            log.warning("cannot store these labels (%s); enrol from them by time range", cause)
        return diarization

    @_convert_os_errors()
    def embed(self, audio: Audio, rate: int | None = None) -> Array:
        """Return a unit vector for one person's speech, comparable only within one `space`."""
        bundle, engine = self.load_engine()
        speech = engine.rescorer.system.pool_chunks(
            extract_chunks(bundle.model.vad, inputs.read_blocks(audio, rate))
        )
        if not speech.seconds:
            raise EdgeidError(
                f"{inputs.get_source_name(audio)} contains no speech",
                hint="give at least 1 s of speech",
                code="no_speech",
            )
        return l2_normalize(speech.vector)

    @property
    def space(self) -> str:
        """The embedding space id. It changes with the model and the engine."""
        return self.load_engine()[1].rescorer.system.embedding_space_id

    def listen(self, audio: Audio, rate: int | None = None) -> Iterator[Event]:
        """Yield the events that the daemon would publish. `audio` may arrive in blocks."""
        events: list[Event] = []
        listener = self._create_listener(events.append)
        with _convert_os_errors():
            for block in inputs.read_blocks(audio, rate):
                listener.process_block(block)
                yield from events
                events.clear()
        listener.flush()
        yield from events

    def stream(self, rate: int = SAMPLE_RATE, channels: int = 1) -> "Stream":
        """Create a `Stream`, to which the caller pushes audio."""
        return Stream(self._create_listener, rate, channels)

    def microphone(
        self, seconds: float | None = None, name: str | None = None, channel: int = 0
    ) -> Iterator[Array]:
        """Yield blocks for any other call: the running daemon's, unless `name` selects a device."""
        settings = _validate_settings(MicrophoneSettings, name=name, channel=channel)
        spans = parse_time_ranges((0, math.inf if seconds is None else seconds))
        return extract_ranges(self._capture_blocks(settings), spans, "the microphone's audio")

    def load_engine(self) -> tuple[Bundle, Engine]:
        """Return the bundle and engine, reloading them if any process has changed the state."""
        state_path = self._directory / "state"
        with _convert_os_errors(self._directory):
            stat = state_path.stat() if path_exists(state_path) else None
        version = stat and (stat.st_ino, stat.st_mtime_ns, stat.st_size)
        if self._loaded is None or self._loaded[0] != version:
            with self._open_device() as device:
                bundle = device.get_active_bundle()
                speaker_ids = {speaker.name: speaker.id for speaker in device.list_speakers()}
            self._label_history = LabelHistory(self._directory, speaker_ids)
            choice = choose_engine(bundle.model, self._settings.engine)
            if choice.fallback_reason and self._settings.engine:
                raise EdgeidError.from_details(choice.fallback_reason)
            engine = choice.create_engine(bundle.speakers, self._settings.min_confidence)
            self._loaded = version, bundle, engine
            self._recommends_campplus = not self._settings.engine and should_recommend_campplus(
                bundle.model
            )
        return self._loaded[1:]

    @contextmanager
    def _open_device(self) -> Iterator[Device]:
        with (
            _convert_os_errors(self._directory),
            keep_discovery_current(self._directory),
            open_device(self._directory) as device,
        ):
            yield device

    def _diarize_audio(self, blocks: Iterable[Array]) -> tuple[str, Labelling]:
        """Return the audio's id, and its diarization."""
        bundle, engine = self.load_engine()
        choice, hasher = choose_engine(bundle.model, engine.name), AudioHasher()
        blocks = hasher.hash_blocks(blocks)
        min_confidence = self._settings.min_confidence
        diarization = diarize_audio(bundle.model, choice, bundle.speakers, blocks, min_confidence)
        return hasher.audio_id, diarization

    def _read_labels(self, audio: Audio, rate: int | None) -> dict[str, list[TimeRange]]:
        """Return the ranges by label that `label` last gave `audio`, or else label it now."""
        self.load_engine()
        hasher = AudioHasher()
        deque(hasher.hash_blocks(inputs.read_blocks(audio, rate)), maxlen=0)
        if (ranges_by_label := self._label_history.read_ranges(hasher.audio_id)) is not None:
            return ranges_by_label
        # If this cannot be stored, an earlier result may have been lost, so the error is raised.
        audio_id, diarization = self._diarize_audio(_reread_blocks(audio, rate))
        with _convert_os_errors(self._directory):
            self._label_history.write_labels(audio_id, diarization)
        return compute_label_ranges(diarization)

    def _create_listener(self, on_event: Callable[[Event], None]) -> Listener:
        # Blocks may be tiny, so the state file is checked at most ten times a second.
        @lru_cache(1)
        def load_bundle(_tick: int) -> Bundle:
            return self.load_engine()[0]

        sinks = [lambda event, _: on_event(event)]
        return Listener(lambda: load_bundle(int(10 * time.monotonic())), self._settings, sinks)

    def _capture_blocks(self, settings: MicrophoneSettings) -> Iterator[Array]:
        from edgeid.audio.microphone import capture_audio

        with self._open_device() as device:
            if device.is_muted():
                raise EdgeidError(
                    "the microphone is muted", hint="run `edgeid unmute`", code="muted"
                )
            if settings.name is None and is_daemon_running(self._directory):
                yield from device.capture_audio()
                return
        yield from capture_audio(settings)  # after releasing the directory's lock


class Stream:
    """Push audio in blocks of any size, and read who is speaking."""

    def __init__(
        self,
        create_listener: Callable[[Callable[[Event], None]], Listener],
        rate: int,
        channels: int,
    ) -> None:
        self._create_listener, self._rate, self._channels = create_listener, rate, channels
        self.reset()

    def reset(self) -> None:
        """Discard the buffered audio and the microphone's history."""
        self._pcm, self._convert = (
            inputs.PcmDecoder(self._channels),
            BlockConverter(self._rate, "the audio"),
        )
        self._events: list[Event] = []
        self._listener, self._meter = self._create_listener(self._on_event), SlidingWindowScorer()
        self._speaker: str | None = None

    def process(self, pcm: Samples) -> dict[str, float]:
        """Return each enrolled speaker's probability of being the current speaker."""
        self._events = []
        for block in self._convert(self._pcm(pcm)):
            self._listener.process_block(block)
            vad, engine = self._listener.get_engine(None)
            probabilities = self._meter.feed_samples(vad, engine.rescorer, block)
        return probabilities

    @property
    def speaker(self) -> str | None:
        """The name that the daemon would give the current turn. Automations should use this."""
        return self._speaker

    @property
    def events(self) -> Sequence[Event]:
        """The events from the last call to `process`."""
        return self._events

    def _on_event(self, event: Event) -> None:
        self._events.append(event)
        self._speaker = None if event.final else event.speaker


def _reread_blocks(audio: Audio, rate: int | None) -> Iterator[Array]:
    """The first read has already warned of any damage."""
    return inputs.read_blocks(audio, rate, warn=lambda _: None)


def _read_recording(audio: Audio, rate: int | None, default_name: str) -> Iterator[Clip]:
    source_name, blocks = (
        inputs.get_source_name(audio, default_name),
        inputs.read_blocks(audio, rate),
    )
    return _create_clips(source_name, blocks, is_live=not inputs.is_rereadable(audio))


def _create_clips(source_name: str, blocks: Iterable[Array], *, is_live: bool) -> Iterator[Clip]:
    """Live audio may never end, so only its start is read."""
    sources = [(source_name, blocks)]
    return iter(read_clips(sources)) if is_live else split_into_clips(sources)


def _validate_name(name: object) -> str:
    if not isinstance(name, str):
        raise EdgeidError(
            f"name must be a str, got {name!r:.80}", hint="give text", code="invalid_name"
        )
    return clean_name(name)


def _validate_settings[T: msgspec.Struct](schema: type[T], **values: Any) -> T:
    annotations = {field.name: field.type for field in msgspec.structs.fields(schema)}
    for name, value in values.items():
        try:
            values[name] = msgspec.convert(value, annotations[name])
        except msgspec.ValidationError:
            raise EdgeidError(
                f"the value of {name} is not valid: {value!r:.80}",
                hint=f"use {describe_annotation(annotations[name])}",
                code="invalid_argument",
            ) from None
    return schema(**values)

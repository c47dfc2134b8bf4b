"""Runs a pipeline on the current bundle, and passes its events to sinks."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Self

from edgeid.bundle.format import Bundle
from edgeid.bundle.mapping import release_mapped_pages
from edgeid.config.settings import Settings
from edgeid.daemon.event_factory import EventFactory
from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.vad import Vad
from edgeid.operations.hardware import should_recommend_campplus
from edgeid.scoring.decision import Decision
from edgeid.scoring.model import Model
from edgeid.scoring.scorer import KnownImpostor
from edgeid.streaming.engine import Engine, EngineName, choose_engine, find_cheaper_engine
from edgeid.streaming.events import Event
from edgeid.streaming.pipeline import Pipeline
from edgeid.streaming.turns import TurnEvent

log = logging.getLogger(__name__)

MAX_LAG_SECONDS = 4  # well below the capacity of the microphone's queue
_ENGINE_RETRY_SAMPLES = (
    3600 * SAMPLE_RATE
)  # the CPU load that forced a fallback may have been temporary
_EXPIRY_INTERVAL_SAMPLES = 60 * SAMPLE_RATE

type Sink = Callable[[Event, Decision], None]


def get_monotonic_samples() -> int:
    """Return the monotonic clock in samples, for satellites, which have no stream position."""
    return int(time.monotonic() * SAMPLE_RATE)


class Listener:
    """Identifies speakers with the requested engine, or else the best one that can run.

    `engine_error` explains a fallback. With `is_live`, a lag of more than `MAX_LAG_SECONDS` also
    causes a fallback to a cheaper engine.
    """

    def __init__(
        self,
        get_bundle: Callable[[], Bundle],
        settings: Settings,
        sinks: Sequence[Sink],
        *,
        is_live: bool = False,
    ) -> None:
        self._get_bundle, self._settings, self._sinks = get_bundle, settings, sinks
        self._is_live = is_live
        self._event_factory = EventFactory()
        self._stream_start_time = time.time()  # extrapolated from the latest block
        self._turn_id, self._turn_start_time = 0, self._stream_start_time
        self._lag_seconds, self._retry_position = 0.0, math.inf
        self._bundle = get_bundle()
        self._engines: dict[str | None, tuple[Vad, Engine]] = {}  # by satellite
        self.known_impostors: dict[str, KnownImpostor] = {}  # by the id of the corrected turn
        self._last_expiry_clock, self._last_expiry_position = get_monotonic_samples(), 0
        self._stalled_samples = 0
        self.engine_error: str | None = None
        self._recommendation = _defer_campplus_check(self._bundle.model)
        self._select_engine(settings.engine)
        self._pipeline = Pipeline(*self.get_engine(None))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()  # the open turn gets its final event, even after an exception

    @property
    def position(self) -> int:
        return self._pipeline.position

    def get_engine(self, satellite: str | None) -> tuple[Vad, Engine]:
        """Return the VAD and engine of `satellite`, or of the microphone if None. Thread-safe."""
        engines, create_engine = self._engines, self._create_engine
        return engines.get(satellite) or engines.setdefault(satellite, create_engine())

    def should_recommend_campplus(self) -> bool:
        """Return whether adding CAM++ would take effect and run in real time. Thread-safe."""
        return self._is_default_engine and self._recommendation()

    def apply_settings(self, settings: Settings) -> None:
        self._settings = settings
        self._switch_engine(settings.engine)

    def process_block(self, block: Array) -> None:
        self._refresh_state()
        start_time = time.monotonic()
        queued_seconds = self._lag_seconds * self._is_live
        self._stream_start_time = (
            time.time() - queued_seconds - (self.position + len(block)) / SAMPLE_RATE
        )
        self._emit_events(self._pipeline.feed_samples(block))
        self._update_lag(time.monotonic() - start_time, len(block) / SAMPLE_RATE)

    def flush(self) -> None:
        """End the open turn, at a gap in the audio or at its end."""
        self.skip_samples(0)

    def skip_samples(self, sample_count: int) -> None:
        self._refresh_state()
        self._emit_events(self._pipeline.skip_samples(sample_count))

    def _refresh_state(self) -> None:
        """Apply a new bundle, retry the requested engine, and expire history, as each is due."""
        bundle = self._get_bundle()
        if bundle is not self._bundle or self.position > self._retry_position:
            if bundle.model is not self._bundle.model:
                self._recommendation = _defer_campplus_check(bundle.model)
            self._bundle, self._retry_position = bundle, math.inf
            self._switch_engine(self._settings.engine)
            self._expire_history()
        elif get_monotonic_samples() - self._last_expiry_clock > _EXPIRY_INTERVAL_SAMPLES:
            self._expire_history()

    def _expire_history(self) -> None:
        """Drop old embeddings, even while no audio arrives and `position` does not advance."""
        clock, is_stalled = get_monotonic_samples(), self.position == self._last_expiry_position
        elapsed_samples = clock - self._last_expiry_clock
        self._stalled_samples = self._stalled_samples + elapsed_samples if is_stalled else 0
        self._last_expiry_clock, self._last_expiry_position = clock, self.position
        for satellite, (_, engine) in self._engines.copy().items():
            engine.expire_history(clock if satellite else self.position + self._stalled_samples)
        for turn_id, impostor in self.known_impostors.copy().items():
            if impostor.expires_at < time.monotonic():
                self.known_impostors.pop(turn_id, None)

    def _update_lag(self, processing_seconds: float, audio_seconds: float) -> None:
        self._lag_seconds = max(0, self._lag_seconds + processing_seconds - audio_seconds)
        is_lagging = self._is_live and self._lag_seconds > MAX_LAG_SECONDS
        if is_lagging and (fallback := find_cheaper_engine(self._bundle.model, self.engine_name)):
            self._lag_seconds, self._retry_position = 0, self.position + _ENGINE_RETRY_SAMPLES
            self._switch_engine(fallback, f"the CPU is too slow for the {self.engine_name} engine")

    def _switch_engine(self, requested: EngineName | None, error: str | None = None) -> None:
        self._select_engine(requested, error)
        self._emit_events(self._pipeline.switch_engine(*self.get_engine(None)))

    def _select_engine(self, requested: EngineName | None, error: str | None = None) -> None:
        bundle, min_confidence = self._bundle, self._settings.min_confidence
        choice = choose_engine(bundle.model, requested)
        release_mapped_pages()
        if error is None and choice.fallback_reason:
            error = str(choice.fallback_reason)
        if error and error != self.engine_error:
            log.warning("%s (falling back to the %s engine)", error, choice.name)
        self.engine_name, self.engine_error = choice.name, error
        self._is_default_engine = requested is None
        self._create_engine: Callable[[], tuple[Vad, Engine]] = lambda: (
            bundle.model.vad,
            choice.create_engine(bundle.speakers, min_confidence, self.known_impostors),
        )
        self._engines = {}

    def _emit_events(self, turn_events: Iterable[TurnEvent]) -> None:
        for turn_event in turn_events:
            if turn_event.turn != self._turn_id:
                self._turn_id = turn_event.turn
                self._turn_start_time = self._stream_start_time + turn_event.start / SAMPLE_RATE
            event = self._event_factory.create_event(
                turn_event,
                recommends_campplus=self.should_recommend_campplus,
                start_time=self._turn_start_time,
            )
            for sink in self._sinks:
                sink(event, turn_event.decision)


def _defer_campplus_check(model: Model) -> Callable[[], bool]:
    """The check loads and times `model`'s network, so run it on first use and cache the result."""
    return cache(partial(should_recommend_campplus, model))

"""The streaming pipeline, which connects the chunker to the turn state machine."""

from collections.abc import Callable

from edgeid.dsp.arrays import Array
from edgeid.dsp.chunk import Chunk
from edgeid.dsp.chunker import Chunker, ChunkerEvent
from edgeid.dsp.segmenter import SegmentKind
from edgeid.dsp.vad import Vad
from edgeid.streaming.engine import Engine
from edgeid.streaming.turns import TurnEvent, TurnMachine


class Pipeline:
    def __init__(
        self, vad: Vad, engine: Engine, on_chunk: Callable[[Chunk], None] = lambda _: None
    ) -> None:
        self._vad, self._on_chunk = vad, on_chunk
        self._chunker = Chunker(vad, conversation=True)
        self._turn_machine = TurnMachine(engine)

    @property
    def position(self) -> int:
        """The number of samples fed or skipped."""
        return self._chunker.position

    def feed_samples(self, samples: Array) -> list[TurnEvent]:
        return self._dispatch_events(self._chunker.feed_samples(samples))

    def skip_samples(self, sample_count: int) -> list[TurnEvent]:
        """End any open turn, and advance `position` by `sample_count` without audio."""
        events = self._dispatch_events(self._chunker.finish_stream())
        self._chunker = Chunker(self._vad, conversation=True, origin=self.position + sample_count)
        return events

    def switch_engine(self, vad: Vad, engine: Engine) -> list[TurnEvent]:
        """Switch to `vad` and `engine`. The open turn ends, since its embeddings are now stale."""
        is_same_vad, self._vad = vad is self._vad, vad
        events = (
            self._turn_machine.handle_pause(self.position) if is_same_vad else self.skip_samples(0)
        )
        self._chunker.discard_preview()
        self._turn_machine.engine = engine
        return events

    def _dispatch_events(self, chunker_events: list[ChunkerEvent]) -> list[TurnEvent]:
        machine, events = self._turn_machine, []
        for kind, chunk, at in chunker_events:
            machine.engine.expire_history(at)
            if chunk is None:
                events += machine.handle_pause(at)
            elif kind is SegmentKind.PREVIEW:
                events += machine.handle_preview(chunk, at)
            else:
                events += machine.handle_chunk(chunk, at)
                self._on_chunk(chunk)
        return events

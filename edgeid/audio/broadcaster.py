"""Broadcasts the daemon's audio to other threads, for enrollment through its microphone."""

import copy
import queue
from collections.abc import Callable, Iterator

from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError

_POLL_SECONDS, _TIMEOUT_SECONDS = 0.5, 5
_MAX_BACKLOG_BLOCKS = 200


class AudioBroadcaster:
    """`get_error` returns the source's current failure, which subscribers raise."""

    def __init__(self, get_error: Callable[[], EdgeidError | None]) -> None:
        self._get_error = get_error
        self._subscriber_queues: list[queue.SimpleQueue[Array]] = []

    def publish_block(self, block: Array) -> None:
        """Queue `block` for every subscriber whose backlog is not full. Never blocks."""
        for block_queue in tuple(self._subscriber_queues):
            if len(block) and block_queue.qsize() < _MAX_BACKLOG_BLOCKS:
                block_queue.put(block)

    def receive_blocks(self) -> Iterator[Array]:
        """Yield the blocks that are published until the caller closes the iterator."""
        block_queue: queue.SimpleQueue[Array] = queue.SimpleQueue()
        self._subscriber_queues.append(block_queue)
        try:
            while True:
                yield self._wait_for_block(block_queue)
        finally:
            self._subscriber_queues.remove(block_queue)

    def _wait_for_block(self, block_queue: queue.SimpleQueue[Array]) -> Array:
        for _ in range(round(_TIMEOUT_SECONDS / _POLL_SECONDS)):
            try:
                return block_queue.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if error := self._get_error():
                    raise copy.copy(error) from None  # a shared one would accumulate tracebacks
        raise EdgeidError(
            f"the daemon received no audio for {_TIMEOUT_SECONDS} s",
            hint="check that its microphone is enabled, and neither muted nor paused",
            code="no_audio",
        )

"""Runs remote commands in a worker thread, so that they never block the audio."""

import logging
import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import msgspec

from edgeid.config.settings import Settings, resolve_secret_path
from edgeid.fleet.protocol import MAX_MESSAGE_BYTES
from edgeid.fleet.receiver import Receiver
from edgeid.mqtt.publisher import Publisher
from edgeid.operations.device import Device

log = logging.getLogger(__name__)

_MAX_QUEUED_MESSAGES = 8  # the workstation retransmits whatever is dropped
_IDLE_TIMEOUT_SECONDS = 600  # then a partial transfer is discarded

type _Inbox = queue.Queue[tuple[str, bytes]]  # subtopic and payload


@contextmanager
def serve_remote_commands(
    device: Device, settings: Settings, publisher: Publisher
) -> Iterator[None]:
    key = None
    if settings.trusted_key_file:
        from edgeid.fleet.keys import read_device_key

        key = read_device_key(resolve_secret_path(settings.trusted_key_file))
    inbox: _Inbox = queue.Queue(_MAX_QUEUED_MESSAGES)

    def enqueue_message(subtopic: str, payload: bytes) -> None:
        if payload:
            with suppress(queue.Full, queue.ShutDown):
                # One byte past the limit is enough for the receiver to reject it.
                inbox.put_nowait((subtopic, payload[: MAX_MESSAGE_BYTES + 1]))

    for subtopic in ("command", "piece"):
        publisher.add_handler(
            publisher.get_topic(subtopic),
            partial(enqueue_message, subtopic),
            accept_retained=subtopic == "command",
        )
    receiver = Receiver(device, settings.device, key, share_recordings=settings.share_recordings)
    threading.Thread(target=_process_inbox, args=(inbox, receiver, publisher), daemon=True).start()
    try:
        yield
    finally:
        inbox.shutdown()


def _process_inbox(inbox: _Inbox, receiver: Receiver, publisher: Publisher) -> None:
    reply_topic, last_logged_error = publisher.get_topic("reply"), None
    while True:
        try:
            subtopic, payload = inbox.get(timeout=_IDLE_TIMEOUT_SECONDS)
        except queue.ShutDown:
            return
        except queue.Empty:
            receiver.release_buffers()
            continue
        receiver.max_reply_bytes = publisher.limits.get_max_payload_bytes(reply_topic)
        for reply in receiver.handle_message(subtopic, payload):
            publisher.publish_message(reply_topic, msgspec.json.encode(reply))
            # A repeated error is logged once, so that invalid traffic cannot fill the journal.
            if reply.rejected_digest and reply.error != last_logged_error:
                last_logged_error = reply.error
                log.warning("rejected a remote message: %s", reply.error)

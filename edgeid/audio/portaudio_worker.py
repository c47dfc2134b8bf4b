"""The child process that runs PortAudio. The only importer of sounddevice.

Any PortAudio call can block forever on a failed device, and only a process can be killed. This
script imports neither numpy nor edgeid, so that it starts quickly and stays small.

Requests on standard input are marshalled tuples: a function's name, then its arguments. Replies on
standard output are marshalled `(kind, payload)` tuples, each after its size.
"""

import marshal
import os
import queue
import sys
import threading
from collections.abc import Iterator
from typing import Any

SIZE_PREFIX_BYTES = 4
_BLOCK_SECONDS = 0.16  # in a quiet room, the wakeup per block is most of the CPU cost
_MAX_BACKLOG_BLOCKS = 100

type Reply = tuple[str, Any]


def list_devices() -> Iterator[Reply]:
    """Yield the input devices, as the fields of `Microphone`."""
    is_first_import = "sounddevice" not in sys.modules
    try:
        import sounddevice
    except OSError:
        yield "missing_library", None
        return
    # PortAudio enumerates devices only at initialization, and sounddevice has no public reset.
    if not is_first_import:
        if sounddevice._initialized:
            sounddevice._terminate()
        sounddevice._initialize()
    devices = [
        (
            device["index"],
            device["name"],
            device["max_input_channels"],
            round(device["default_samplerate"]),
            device["index"] == sounddevice.default.device[0],
        )
        for device in sounddevice.query_devices()
        if device["max_input_channels"]
    ]
    yield "devices", devices


def capture_channel(
    device_index: int, rate: int, channel_count: int, channel_index: int
) -> Iterator[Reply]:
    """Yield 16-bit blocks, and "overflow" where samples were lost, until the process is killed."""
    import sounddevice

    replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()

    def enqueue_block(data: bytes, _frame_count: int, _time: object, status: Any) -> None:
        if replies.qsize() < _MAX_BACKLOG_BLOCKS:
            samples = memoryview(data).cast("h")[channel_index::channel_count]
            replies.put(("audio", samples.tobytes()))
            if status.input_overflow or replies.qsize() >= _MAX_BACKLOG_BLOCKS:
                replies.put(("overflow", None))

    with sounddevice.RawInputStream(
        device=device_index,
        samplerate=rate,
        channels=channel_count,
        dtype="int16",
        blocksize=round(_BLOCK_SECONDS * rate),
        callback=enqueue_block,
    ):
        while True:
            yield replies.get()


def _handle_request(reply_descriptor: int, function_name: str, *arguments: int) -> None:
    def send_reply(reply: Reply) -> None:
        data = marshal.dumps(reply)
        output.write(len(data).to_bytes(SIZE_PREFIX_BYTES) + data)
        output.flush()

    with open(reply_descriptor, "wb", closefd=False) as output:
        try:
            for reply in globals()[function_name](*arguments):
                send_reply(reply)
        except Exception as error:  # PortAudioError, which cannot be named if the import fails
            send_reply(("error", str(error.args[0] if error.args else error)))


def main() -> None:
    # Audio drivers may print, which must not corrupt the replies.
    reply_descriptor = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        while True:  # this thread never calls PortAudio, so it always sees the parent exit
            request = marshal.load(sys.stdin.buffer)
            threading.Thread(target=_handle_request, args=(reply_descriptor, *request)).start()
    finally:
        os._exit(0)  # skips sounddevice's exit handler, which can block


if __name__ == "__main__":
    main()

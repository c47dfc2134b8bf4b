"""Starts, queries and kills the process that runs PortAudio."""

import marshal
import os
import selectors
import subprocess
import sys
from contextlib import suppress

from edgeid.audio import portaudio_worker
from edgeid.audio.portaudio_worker import SIZE_PREFIX_BYTES, Reply

_EXIT_TIMEOUT_SECONDS = 0.5
_READ_BYTES = 1 << 16


class PortAudioProcess:
    """A client of `portaudio_worker`. It starts the worker on demand, and no method can hang."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._killed_process: subprocess.Popen[bytes] | None = None
        self._buffer = bytearray()

    def send_request(self, function_name: str, *arguments: int) -> None:
        """Raise OSError if the worker has exited or cannot be started."""
        self._process = self._process or self._start_worker()
        assert self._process.stdin
        self._process.stdin.write(marshal.dumps((function_name, *arguments)))

    def receive_reply(self, timeout_seconds: float) -> Reply | None:
        """Return None on a timeout. Raise OSError if the worker has exited."""
        assert self._process and self._process.stdout
        while not (reply := self._pop_reply()):
            if not self._selector.select(timeout_seconds):
                return None
            if not (data := self._process.stdout.read(_READ_BYTES)):
                raise ChildProcessError("its process exited")
            self._buffer += data
        return reply

    def close(self) -> None:
        """Kill the worker, which releases the microphone. The next request starts another."""
        if process := self._process:
            self._process, self._killed_process = None, process
            process.kill()
            self._selector.close()
            self._buffer.clear()
            for pipe in filter(None, (process.stdin, process.stdout)):
                pipe.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_TIMEOUT_SECONDS)

    def _start_worker(self) -> subprocess.Popen[bytes]:
        # SIGKILL cannot end a process that is blocked in a driver, and these must not accumulate.
        if self._killed_process and self._killed_process.poll() is None:
            raise ChildProcessError("its process is blocked in the audio driver")
        process = subprocess.Popen(
            [sys.executable, "-P", portaudio_worker.__file__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C goes only to the parent
        )
        assert process.stdout
        self._selector = selectors.DefaultSelector()
        self._selector.register(process.stdout, selectors.EVENT_READ)
        return process

    def _pop_reply(self) -> Reply | None:
        end = SIZE_PREFIX_BYTES + int.from_bytes(self._buffer[:SIZE_PREFIX_BYTES])
        if len(self._buffer) < end:
            return None
        reply: Reply = marshal.loads(self._buffer[SIZE_PREFIX_BYTES:end])
        del self._buffer[:end]
        return reply

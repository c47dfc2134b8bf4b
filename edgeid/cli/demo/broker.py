"""An MQTT broker inside this process, for the demo alone."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from edgeid.errors import EdgeidError


@contextmanager
def start_embedded_broker() -> Iterator[str]:
    """Listen on loopback, and yield the broker's URL."""
    try:
        from amqtt.broker import Broker
    except ImportError:
        raise EdgeidError(
            "the embedded broker requires amqtt, which is not installed",
            hint="run `pip install '.[demo]'` in edgeid's source directory",
            code="missing_dependency",
        ) from None
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    config = {
        "listeners": {"default": {"type": "tcp", "bind": address}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start_broker() -> Any:
        broker = Broker(config)
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    broker = asyncio.run_coroutine_threadsafe(start_broker(), loop).result()
    try:
        yield f"mqtt://{address}"
    finally:
        asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(10)
        loop.call_soon_threadsafe(loop.stop)

"""Runs the page's HTTP server in a background thread."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import uvicorn

from edgeid.config.settings import Settings, get_data_directory
from edgeid.http.actions import Actions
from edgeid.http.app import create_app
from edgeid.http.certificate import create_ssl_context
from edgeid.http.corrections import Corrections
from edgeid.http.monitor import Monitor
from edgeid.net.ports import create_server_socket
from edgeid.operations.device import Device

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 64
_SHUTDOWN_TIMEOUT_SECONDS = 3


@contextmanager
def serve_page(
    device: Device, monitor: Monitor, corrections: Corrections, settings: Settings
) -> Iterator[None]:
    page, get_token = settings.page, partial(device.get_page_token, False)
    get_token()  # fail at startup if the data directory cannot store a token
    config = uvicorn.Config(
        create_app(Actions(device, monitor, corrections, settings), get_token),
        loop="asyncio",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        ssl_context_factory=(lambda *_: create_ssl_context(page, get_data_directory()))
        if page.uses_tls
        else None,
    )
    config.load()  # in this thread, so that a certificate error reaches the caller
    server = uvicorn.Server(config)
    with create_server_socket(page.host, page.port, "page") as server_socket:
        thread = threading.Thread(target=server.run, args=([server_socket],), daemon=True)
        thread.start()
        log.info("the page is on port %d; `edgeid page` prints its address", page.port)
        try:
            yield
        finally:
            server.should_exit = True
            thread.join(_SHUTDOWN_TIMEOUT_SECONDS)

"""A loopback server in place of Hugging Face, which can drop connections and act as a proxy."""

import hashlib
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The published file is unavailable to tests, so the command pins the served one instead.
_LAUNCHER = """\
import os; os.environ["OPENBLAS_NUM_THREADS"] = "1"
from edgeid.operations import campplus
campplus.CAMPPLUS_FILE = campplus.CAMPPLUS_FILE._replace(size_bytes={size}, sha256="{sha256}")
from edgeid.cli.main import main; main()
"""


class ModelServer(ThreadingHTTPServer):
    """Serves `data` at every path. Use it as a context manager."""

    def __init__(self, data):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.data, self.url = data, f"http://127.0.0.1:{self.server_port}"
        self.sha256 = hashlib.sha256(data).hexdigest()
        self.status = 200
        self.drop_after_bytes = None  # of each response
        self.supports_ranges = True
        self.requests = []  # (path, headers)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def attach(self, edgeid):
        """Make the `edgeid` fixture, and any daemon that it starts later, download from here."""
        launcher = _LAUNCHER.format(size=len(self.data), sha256=self.sha256)
        edgeid.prefix = (sys.executable, "-c", launcher)
        edgeid.environment |= {"HF_ENDPOINT": self.url, "no_proxy": "127.0.0.1"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers))
        if server.status != 200:
            return self.send_error(server.status)
        byte_range = self.headers.get("Range") if server.supports_ranges else None
        start = int(byte_range.removeprefix("bytes=").split("-")[0]) if byte_range else 0
        size = len(server.data)
        self.send_response(206 if byte_range else 200)
        self.send_header("Content-Length", size - start)
        if byte_range:
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        self.end_headers()
        self.wfile.write(server.data[start:][: server.drop_after_bytes])
        return None

    def log_message(self, *_):
        pass

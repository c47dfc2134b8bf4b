"""TLS settings for outgoing connections."""

import ssl
from pathlib import Path


def create_client_context(ca_file: Path | None = None) -> ssl.SSLContext:
    """Return a context that verifies servers against `ca_file`, or the system's CA store."""
    context = ssl.create_default_context(cafile=ca_file)
    # Strict mode rejects a CA certificate without a keyUsage extension, which mosquitto-tls(7) and
    # many proxies generate. Signatures, validity dates and host names are still verified.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context

"""Socket and TLS helpers."""

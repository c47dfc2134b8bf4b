"""Maintenance scripts. Run as `python -m tools.NAME` from the repository root."""

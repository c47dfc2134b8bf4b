"""The benchmarks behind docs/figures.md. Run as `python -m benchmarks.NAME` from the root."""

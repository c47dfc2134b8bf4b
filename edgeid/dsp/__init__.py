"""Signal processing, from samples to chunks and features. Pure: no I/O, threads or clocks."""

SAMPLE_RATE = 16_000  # Hz. Every source is resampled to this rate, and time is a sample count.

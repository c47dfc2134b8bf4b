"""Audio sources. Each yields mono float32 blocks at `edgeid.dsp.SAMPLE_RATE`."""

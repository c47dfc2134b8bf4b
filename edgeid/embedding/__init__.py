"""Embedders, which map a chunk of speech to a vector. Pure: no I/O, threads or clocks."""

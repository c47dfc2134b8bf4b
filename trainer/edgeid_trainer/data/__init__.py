"""Corpora, training examples and batches."""

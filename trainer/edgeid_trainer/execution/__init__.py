"""Parallel execution and the stage cache."""

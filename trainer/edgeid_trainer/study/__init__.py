"""Reproduce the experiments of the two papers that define the method."""

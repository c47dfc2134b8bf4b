"""Trials, simulated households, metrics and reports."""

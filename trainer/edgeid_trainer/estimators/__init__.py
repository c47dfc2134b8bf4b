"""Estimators: arrays in, model parameters out."""

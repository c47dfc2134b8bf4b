"""Readers that convert older file formats to the current schema."""

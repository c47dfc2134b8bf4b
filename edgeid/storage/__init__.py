"""A device's data directory: its state file, recordings and installed bundles."""

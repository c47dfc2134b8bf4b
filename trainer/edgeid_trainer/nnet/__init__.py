"""The speaker network in PyTorch: its architecture, losses and optimizer."""

"""The network's augmentation, batched in PyTorch, on a CPU or a GPU."""

"""Data augmentation: reverberation, additive noise, microphone faults and pitch shifts."""

"""MessagePack encoding, versioned file formats and atomic writes."""

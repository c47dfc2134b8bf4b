"""A Wyoming speech-to-text proxy that identifies the speaker of each voice command."""

"""Offline speaker diarization. Pure, like `edgeid.streaming`, but not causal.

    samples -> segments -> clusters -> resegmentation -> linking -> identification -> labels

A segment is up to 2.4 s of speech, enough for a reliable embedding. Its subsegments, of about half
a second, give the time resolution. Each section of the recording is clustered and resegmented
separately, and its clusters are then linked to the earlier ones, so run time is linear and memory
holds one section's embeddings.
"""

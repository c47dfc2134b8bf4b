"""Online identification, from samples to events. Pure: no I/O, threads or clocks.

Time is a sample count. Events do not depend on how the audio is split into blocks.
"""

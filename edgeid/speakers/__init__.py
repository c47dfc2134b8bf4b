"""Speaker names, speaker models and enrollment. Pure: no I/O, threads or clocks."""

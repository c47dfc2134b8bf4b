"""The daemon: its main loop, listener, status, mute state and systemd notifications."""

"""Signed, encrypted commands and bundles, sent from a workstation to devices over MQTT."""

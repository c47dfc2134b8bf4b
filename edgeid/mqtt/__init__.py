"""The MQTT interface: events, status and Home Assistant discovery."""

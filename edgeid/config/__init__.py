"""The settings file: its schema, location and YAML parser."""

"""The `edgeid-train` command: its argument parser and one handler for each subcommand."""
